# Writes r_robust.json and the CSV files that test_r_robust.py reads. From the repository root:
# Rscript tests/inference/sandwich/r_robust.R
# The CSV files hold columns of data sets of the R package survival (GNU LGPL version 2 or later).
library(survival)
directory <- "tests/inference/sandwich"

propensity <- fitted(glm(hormon ~ age + meno + size + grade + log1p(nodes) + chemo, binomial, rotterdam))
rotterdam$w <- signif(ifelse(rotterdam$hormon == 1, 1 / propensity, 1 / (1 - propensity)), 4)
datasets <- list(
  bladder2 = bladder2[c("id", "start", "stop", "event", "rx", "number", "size")],
  cgd = with(cgd, data.frame(id, tstart, tstop, status, treat = as.integer(treat) - 1, age)),
  diabetic = diabetic[c("id", "time", "status", "trt", "risk", "age")],
  rats = with(rats, data.frame(litter, time, status, rx)),
  rotterdam = rotterdam[c("dtime", "death", "hormon", "w")]
)
for (name in names(datasets)) {
  write.csv(datasets[[name]], sprintf("%s/%s.csv", directory, name), row.names = FALSE, quote = FALSE)
}

collect_estimates <- function(estimate, se) list(estimate = unname(estimate), se = unname(se))

# The infinitesimal jackknife of the cumulative hazards of a Cox model, by refitting with each
# cluster's weights perturbed. survfit omits the dependence within clusters from a Cox baseline.
compute_cox_curves <- function(formula, data, newdata, times) {
  compute_hazards <- function(weights) {
    data$perturbed <- weights
    environment(formula) <- environment()
    fit <- coxph(formula, data, weights = perturbed, robust = FALSE, model = TRUE, eps = 1e-11)
    c(summary(survfit(fit, newdata, se.fit = FALSE), times)$cumhaz)
  }
  estimate <- compute_hazards(data$w)
  influence <- sapply(unique(data$g), function(g) {
    (compute_hazards(data$w * (1 + 1e-4 * (data$g == g))) - estimate) / 1e-4
  })
  collect_estimates(estimate, sqrt(rowSums(influence^2)))
}

# survreg(cluster =) of survival 3.5 omits the weights from the scores, so they are applied here.
fit_robust_aft <- function(formula, data, dist) {
  fit <- survreg(formula, data, weights = w, dist = dist, model = TRUE, x = TRUE)
  fit$var <- crossprod(rowsum(data$w * residuals(fit, "dfbeta"), data$g))
  if (all(data$w == 1)) {
    expected <- survreg(formula, data, cluster = g, dist = dist)$var
    stopifnot(isTRUE(all.equal(fit$var, expected, check.attributes = FALSE)))
  }
  fit
}

fit_case <- function(name, formula, cluster, times) {
  data <- datasets[[name]]
  data$g <- if (is.null(cluster)) seq_len(nrow(data)) else data[[cluster]]
  if (is.null(data$w)) data$w <- 1
  arm <- all.vars(formula[[3]])[1]
  cox <- coxph(formula, data, weights = w, cluster = g)
  result <- list(times = times, cox = collect_estimates(coef(cox), sqrt(diag(vcov(cox)))))
  by_arm <- update(formula, paste("~", arm))
  curves <- if (ncol(cox$y) == 3) {
    survfit(by_arm, data, weights = w, id = g, robust = TRUE)
  } else {
    survfit(by_arm, data, weights = w, cluster = g, robust = TRUE)
  }
  curves <- summary(curves, times)
  result$survfit <- collect_estimates(curves$cumhaz, curves$std.chaz)
  if (ncol(cox$y) == 2) {
    aft <- fit_robust_aft(formula, data, "lognormal")
    se <- sqrt(diag(vcov(aft))) * c(rep(1, length(coef(aft))), aft$scale)
    result$lognormal <- collect_estimates(c(coef(aft), aft$scale), se)
    naive <- survreg(formula, data, weights = w, dist = "lognormal")
    result$lognormal$se_ratio <- unname(sqrt(diag(vcov(aft)) / diag(vcov(naive))))
    # As log hazard ratios, -coefficient / scale, with standard errors by the delta method.
    aft <- fit_robust_aft(formula, data, "weibull")
    beta <- -coef(aft)[-1] / aft$scale
    jacobian <- cbind(0, -diag(length(beta)) / aft$scale, -beta)
    result$weibull <- collect_estimates(beta, sqrt(diag(jacobian %*% vcov(aft) %*% t(jacobian))))
  }
  if (!is.null(cluster)) {
    newdata <- data[c(1, 1), ]
    newdata[[arm]] <- range(data[[arm]])
    result$cox_curves <- compute_cox_curves(formula, data, newdata, times)
  }
  result
}

results <- list(
  bladder2 = fit_case("bladder2", Surv(start, stop, event) ~ rx + number + size, "id", c(10, 20, 35)),
  cgd = fit_case("cgd", Surv(tstart, tstop, status) ~ treat + age, "id", c(150, 250, 300)),
  diabetic = fit_case("diabetic", Surv(time, status) ~ trt + risk + age, "id", c(10, 30, 55)),
  rats = fit_case("rats", Surv(time, status) ~ rx, "litter", c(80, 90, 100)),
  rotterdam = fit_case("rotterdam", Surv(dtime, death) ~ hormon, NULL, c(700, 1800, 3200))
)
json <- sapply(results, jsonlite::toJSON, digits = I(6))
lines <- sprintf('"%s": %s', names(results), json)
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), sprintf("%s/r_robust.json", directory))
