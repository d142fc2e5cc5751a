# Log-likelihoods at fixed coefficients, for test_likelihoods.py. Run from the repository's root:
#   Rscript tests/backends/r_likelihoods.R > tests/backends/r_likelihoods.json
library(survival)
gbsg <- read.csv("bayessurv/datasets/data/gbsg.csv")
gbsg$month <- ceiling(gbsg$rfstime / 30)
gbsg$start <- floor(gbsg$month * (gbsg$age %% 3) / 3)
gbsg$w <- 1 + gbsg$nodes %% 3 / 2
gbsg$hi <- ifelse(gbsg$status == 1, ceiling(gbsg$rfstime / 365) * 365, NA)
gbsg$lo <- ifelse(gbsg$status == 1, gbsg$hi - 365, gbsg$rfstime)
gbsg$lo[gbsg$lo == 0] <- NA
beta <- c(0.01, -0.4)

compute_cox_loglik <- function(formula, ties, weights = NULL) {
  environment(formula) <- environment()
  coxph(formula, gbsg, weights, ties = ties, init = beta, iter.max = 0, robust = FALSE)$loglik[1]
}
compute_aft_loglik <- function(formula, dist, weights = NULL) {
  environment(formula) <- environment()
  control <- survreg.control(maxiter = 0)
  survreg(formula, gbsg, weights, dist = dist, init = c(7, beta), scale = 0.8, control = control)$loglik[2]
}
right <- Surv(rfstime, status) ~ size + hormon
interval <- Surv(lo, hi, type = "interval2") ~ size + hormon
counting <- Surv(start, month, status) ~ size + hormon + strata(meno) + offset(nodes / 20)
values <- list()
for (ties in c("efron", "breslow")) {
  values[[paste("tied", ties)]] <- compute_cox_loglik(Surv(month, status) ~ size + hormon, ties)
  values[[paste("counting", ties)]] <- compute_cox_loglik(counting, ties, gbsg$w)
}
for (dist in c("weibull", "lognormal")) {
  values[[paste("right", dist)]] <- compute_aft_loglik(right, dist)
  values[[paste("interval", dist)]] <- compute_aft_loglik(interval, dist, gbsg$w)
}
cat(jsonlite::toJSON(values, auto_unbox = TRUE, digits = NA, pretty = TRUE), "\n")
