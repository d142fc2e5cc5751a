# Writes r_survival.json, the reference values of test_r_survival.py. From the repository
# root: Rscript tests/backends/r_survival.R
# That test builds the same derived columns.
library(survival)
invisible(Sys.setlocale("LC_COLLATE", "C"))

load_dataset <- function(name) {
  read.csv(sprintf("bayessurv/datasets/data/%s.csv", name), stringsAsFactors = TRUE, na.strings = "")
}

collect_estimates <- function(fit, estimate, se) {
  list(rows = nrow(model.frame(fit)), estimate = as.list(estimate), se = as.list(setNames(se, names(estimate))))
}

make_cox_fitter <- function(ties) function(formula, data) {
  fit <- coxph(formula, data, weights = w, ties = ties, robust = FALSE, model = TRUE)
  collect_estimates(fit, coef(fit), sqrt(diag(vcov(fit))))
}

fit_lognormal <- function(formula, data) {
  fit <- survreg(formula, data, weights = w, dist = "lognormal", model = TRUE)
  se <- sqrt(diag(vcov(fit))) * c(rep(1, length(coef(fit))), fit$scale)
  collect_estimates(fit, c(coef(fit), sigma = fit$scale), se)
}

# As log hazard ratios, -coefficient / scale, with standard errors by the delta method.
fit_weibull <- function(formula, data) {
  fit <- survreg(formula, data, weights = w, dist = "weibull", model = TRUE)
  beta <- -coef(fit)[-1] / fit$scale
  jacobian <- cbind(0, -diag(length(beta)) / fit$scale, -beta)
  collect_estimates(fit, beta, sqrt(diag(jacobian %*% vcov(fit) %*% t(jacobian))))
}

MODELS <- list(efron = make_cox_fitter("efron"), breslow = make_cox_fitter("breslow"), lognormal = fit_lognormal, weibull = fit_weibull)
COX <- c("efron", "breslow")
AFT <- c("lognormal", "weibull")

fit_case <- function(formula, data, models = names(MODELS)) {
  if (is.null(data[["w"]])) data$w <- 1
  lapply(MODELS[models], function(model) model(formula, data))
}

pbc <- load_dataset("pbc")
flchain <- load_dataset("flchain")
gbsg <- load_dataset("gbsg")
mgus2 <- load_dataset("mgus2")

# Progression as a time-varying covariate: subjects with follow-up after it have a second row.
progressed <- subset(mgus2, pstat == 1 & ptime < futime)
progression <- rbind(
  transform(mgus2, start = 0, stop = ptime, death = death * (ptime == futime), pcm = 0),
  transform(progressed, start = ptime, stop = futime, pcm = 1)
)
progression$decade <- pmax(progression$age %/% 10, 5)

age_scale <- transform(mgus2, exit = age + futime / 12)

# Sampling weights for a sampling fraction of 1/4 among patients without a recurrence.
weighted <- transform(gbsg, w = 4 - 3 * status)

# Recurrences are interval censored between visits that are two years apart.
interval_censored <- transform(gbsg, hi = ceiling(rfstime / 730) * 730)
interval_censored <- transform(interval_censored, lo = ifelse(status == 1, hi - 730, rfstime), hi = ifelse(status == 1, hi, NA))
interval_censored$lo[interval_censored$lo == 0] <- NA

# Deaths before a first visit at day 120 are left censored.
left_censored <- transform(subset(load_dataset("leukaemia"), event == 1), observed_time = pmax(time, 120), is_exact = time > 120)

results <- list(
  pbc = fit_case(Surv(time, status == 2) ~ age + sex + edema + log(bili) + albumin + chol + ast, pbc),
  pbc_power = fit_case(Surv(time, status == 2) ~ protime + I(protime^2), pbc),
  lung = fit_case(Surv(time, status == 2) ~ age + sex + ph.ecog + wt.loss + meal.cal, load_dataset("lung")),
  veteran = fit_case(Surv(time, status) ~ trt + celltype + karno + age, load_dataset("veteran")),
  gbsg = fit_case(Surv(rfstime, status) ~ age + meno + size + grade + nodes + pgr + er + hormon, gbsg),
  flchain = fit_case(Surv(futime, death) ~ age + sex + kappa * sample.yr, flchain, COX),
  flchain_positive = fit_case(Surv(futime, death) ~ age + sex + kappa * sample.yr, subset(flchain, futime > 0), AFT),
  heavy_ties = fit_case(Surv(period, death) ~ age + sex + hgb, transform(mgus2, period = ceiling(futime / 60)), COX),

  start_stop = fit_case(Surv(start, stop, death) ~ pcm + sex + hgb + strata(decade), progression, COX),
  start_stop_no_start = fit_case(Surv(stop, death) ~ pcm + sex + hgb + strata(decade), progression, COX),
  start_stop_no_strata = fit_case(Surv(start, stop, death) ~ pcm + sex + hgb, progression, COX),
  recurrent = fit_case(Surv(tstart, tstop, status) ~ treat + height + strata(enum > 1), load_dataset("cgd"), COX),
  recurrent_no_strata = fit_case(Surv(tstart, tstop, status) ~ treat + height, load_dataset("cgd"), COX),
  entry = fit_case(Surv(age, exit, death) ~ sex + hgb + mspike, age_scale, COX),
  entry_ignored = fit_case(Surv(exit, death) ~ sex + hgb + mspike, age_scale, COX),
  weights = fit_case(Surv(rfstime, status) ~ size + grade + log(nodes) + hormon, weighted),
  weights_ignored = fit_case(Surv(rfstime, status) ~ size + grade + log(nodes) + hormon, gbsg),
  offset = fit_case(Surv(rfstime, status) ~ size + grade + hormon + offset(log(nodes)), gbsg),
  offset_ignored = fit_case(Surv(rfstime, status) ~ size + grade + hormon, gbsg),
  interval = fit_case(Surv(lo, hi, type = "interval2") ~ size + grade + log(nodes) + hormon, interval_censored, AFT),
  interval_ignored = fit_case(Surv(ifelse(status == 1, hi, lo), status) ~ size + grade + log(nodes) + hormon, interval_censored, AFT),
  left = fit_case(Surv(observed_time, is_exact, type = "left") ~ age + sex + wbc + tpi, left_censored, AFT),
  left_ignored = fit_case(Surv(observed_time) ~ age + sex + wbc + tpi, left_censored, AFT)
)

# One line per case and model, to seven significant digits.
lines <- unlist(lapply(names(results), function(name) {
  json <- sapply(results[[name]], jsonlite::toJSON, auto_unbox = TRUE, digits = I(7))
  sprintf('"%s/%s": %s', name, names(json), json)
}))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/backends/r_survival.json")
