# Fits the growth paper's model with nlme, started at the true values, for benches/growth.rs.
#
# Arguments: a table with the columns id, months and the features; then each feature's asymptote, delay and rate.
# The last line printed is the fit's processor time in seconds. nlme can go on for a very long time, so it is stopped
# soon after `limit` seconds, which then understate its time.

limit <- 180

arguments <- commandArgs(trailingOnly = TRUE)
wide <- read.csv(arguments[1])
features <- names(wide)[-(1:2)]
long <- data.frame(
  id = factor(wide$id),
  months = wide$months,
  feature = factor(rep(features, each = nrow(wide)), levels = features),
  value = unlist(wide[features], use.names = FALSE)
)
start <- as.vector(matrix(as.numeric(arguments[-1]), ncol = 3, byrow = TRUE))

warnings <- character()
setTimeLimit(cpu = limit)
seconds <- system.time(
  fit <- try(silent = TRUE, withCallingHandlers(
    nlme::nlme(
      value ~ asymptote / (1 + delay * exp(-rate * months)),
      data = long,
      fixed = asymptote + delay + rate ~ 0 + feature,
      random = asymptote + rate ~ 0 + feature | id,
      start = start,
      control = nlme::nlmeControl(returnObject = TRUE)
    ),
    warning = function(warning) {
      warnings <<- c(warnings, conditionMessage(warning))
      invokeRestart("muffleWarning")
    }
  ))
)

setTimeLimit()
cat(R.version.string, "with nlme", format(packageVersion("nlme")), "\n")
if (inherits(fit, "try-error")) {
  cat("nlme gave no fit:", fit)
} else {
  cat(fit$numIter, "iterations; last warning:", if (length(warnings)) tail(warnings, 1) else "none", "\n")
  print(signif(nlme::fixef(fit), 4))
}
cat(seconds[["user.self"]] + seconds[["sys.self"]], "\n", sep = "")
