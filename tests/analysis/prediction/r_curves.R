# Writes r_curves.json. Run from the repository root: Rscript tests/analysis/prediction/r_curves.R
library(survival)
load_dataset <- function(name) read.csv(sprintf("bayessurv/datasets/data/%s.csv", name))

# survfit's curve and limits for each new subject, at event times with 50 or more at risk.
compute_curves <- function(data, formula, newdata, ties = "efron", id = NULL) {
  rows <- load_dataset(data)
  fit <- coxph(as.formula(formula), rows, ties = ties, model = TRUE)
  subjects <- if (is.null(id)) split(newdata, seq_len(nrow(newdata)))
              else split(newdata, newdata$id)
  expected <- lapply(unname(subjects), function(subject) {
    curve <- if (is.null(id)) survfit(fit, subject, conf.type = "log-log")
             else survfit(fit, subject, id = id, conf.type = "log-log")
    indices <- which(curve$n.risk >= 50 & curve$n.event > 0)
    indices <- indices[unique(round(seq(1, length(indices), length.out = 25)))]
    list(time = curve$time[indices], mean = curve$surv[indices], lower = curve$lower[indices],
         upper = curve$upper[indices])
  })
  list(data = data, formula = formula, ties = ties, id = !is.null(id), newdata = newdata,
       expected = expected)
}

# Progression and death by sex, with age in months as the time scale.
mgus <- transform(load_dataset("mgus2"), entry = 12 * age, cause = ifelse(pstat == 1, 1, 2 * death))
mgus$exit <- mgus$entry + mgus$ptime
ages <- 12 * c(70, 75, 80, 85, 90)
aalen_johansen <- lapply(c(F = "F", M = "M"), function(sex) {
  rows <- mgus[mgus$sex == sex & mgus$exit > 780, ]
  curve <- survfit(Surv(pmax(entry, 780), exit, factor(cause)) ~ 1, rows, id = id)
  estimates <- summary(curve, times = ages)
  list(mean = t(estimates$pstate[, 2:3]), sd = t(estimates$std.err[, 2:3]))
})

veteran <- load_dataset("veteran")
restricted_means <- summary(survfit(Surv(time, status) ~ trt, veteran), rmean = 365)$table

jsonlite::write_json(list(
  curves = list(
    pbc = compute_curves("pbc", "Surv(time, status == 2) ~ age + log(bili) + albumin + edema",
                         data.frame(age = c(50, 60), bili = c(1, 3), albumin = c(3.5, 3.2),
                                    edema = 0)),
    lung = compute_curves("lung", "Surv(time, status) ~ age + sex + ph.ecog",
                          data.frame(age = c(60, 70), sex = 2:1, ph.ecog = 0:1), "breslow"),
    veteran = compute_curves("veteran", "Surv(time, status) ~ karno + celltype",
                             data.frame(karno = c(60, 80), celltype = c("adeno", "large")),
                             "breslow"),
    strata = compute_curves("gbsg", "Surv(rfstime, status) ~ size + nodes + strata(meno)",
                            data.frame(size = c(20, 40), nodes = c(2, 8), meno = 0:1)),
    large = compute_curves("flchain", "Surv(futime, death) ~ age + sex",
                           data.frame(age = c(60, 85), sex = c("F", "M"))),
    paths = compute_curves("heart", "Surv(start, stop, event) ~ age + transplant",
                           data.frame(id = c(1, 1, 2), start = c(0, 30, 0), stop = c(30, 400, 400),
                                      event = 0, age = 0, transplant = c(0, 1, 0)), id = TRUE)
  ),
  incidence = c(list(times = ages), aalen_johansen),
  rmst = list(mean = unname(restricted_means[, "rmean"]),
              sd = unname(restricted_means[, "se(rmean)"]))
), "tests/analysis/prediction/r_curves.json", auto_unbox = TRUE, digits = 6, dataframe = "columns")
