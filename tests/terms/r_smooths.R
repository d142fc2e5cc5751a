# Reference smooths from mgcv, for test_smooth_terms.py. Run from the repository root:
#   Rscript tests/terms/r_smooths.R > tests/terms/r_smooths.json
suppressMessages(library(mgcv))
gbsg <- read.csv("bayessurv/datasets/data/gbsg.csv")
fit <- gam(rfstime ~ s(age, bs = "ps", k = 20) + s(nodes, bs = "ps", k = 20) + grade + hormon,
           cox.ph(), gbsg, weights = status, method = "REML")
grid <- data.frame(age = seq(32, 72, 5), nodes = c(1, 2, 3, 5, 7, 10, 13, 16, 20),
                   grade = 1, hormon = 0)
terms <- predict(fit, grid, type = "terms", se.fit = TRUE)
extract_curve <- function(x) {
  label <- paste0("s(", x, ")")
  list(at = grid[[x]], estimate = unname(terms$fit[, label]), se = unname(terms$se.fit[, label]))
}
curves <- list(age = extract_curve("age"), nodes = extract_curve("nodes"))
cat(jsonlite::toJSON(curves, pretty = TRUE), "\n")
