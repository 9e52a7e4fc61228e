# Reads the CSV files in the given folder with posterior and loo, and compares with Tercet's results.
suppressPackageStartupMessages({
  library(posterior)
  library(loo)
})
setwd(commandArgs(trailingOnly = TRUE)[1])
expected <- jsonlite::fromJSON("expected.json")
read_draws <- function(file) as_draws_df(read.csv(file, check.names = FALSE, encoding = "UTF-8"))
assert_close <- function(found, wanted, bound) {
  stopifnot(length(found) == length(wanted), max(abs(found - wanted) / bound) <= 1)
}

for (file in c("draws.csv", "streamed.csv")) {
  draws <- read_draws(file)
  stopifnot(identical(variables(draws), expected$names))
  table <- summarise_draws(draws, mean, sd, quantile2, mcse_mean, ess_bulk, ess_tail, rhat)
  assert_close(as.matrix(table[-1]), expected$summary, 1e-5 * abs(expected$summary))
}
matrix <- mean(as_draws_rvars(subset_draws(draws, variable = "m"))$m)
assert_close(matrix, rbind(11:13, 21:23), 0.01)
stopifnot(identical(read_draws("numbers.csv")$x, c(1 / 3, 1000000000.25, 2^-1074)))

# Tercet gives every observation the values' mean efficiency.
efficiency <- mean(summarise_draws(draws, ess_mean)$ess_mean) / ndraws(draws)
score <- function(file) loo(unclass(as_draws_array(read_draws(file))), r_eff = efficiency)
fit <- score("fit-log-likelihood.csv")
assert_close(fit$pointwise[, c("elpd_loo", "influence_pareto_k")], expected$pointwise, 1e-8)
assert_close(c(fit$estimates["elpd_loo", ], fit$estimates["p_loo", 1]), expected$loo, 1e-8)
ranking <- as.data.frame(loo_compare(fit, score("other-log-likelihood.csv")))
assert_close(unlist(ranking[2, c("elpd_diff", "se_diff")]), expected$difference, 2e-3)
cat("posterior", format(packageVersion("posterior")), "and loo", format(packageVersion("loo")), "agree\n")
