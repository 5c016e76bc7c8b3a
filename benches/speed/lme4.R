# Times fresh lmer fits of each y column of a CSV file, with the formula's right-hand side as the second argument.
# Prints the seconds for all fits, and then each fit's criterion.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
criterion <- function(response) {
  REMLcrit(suppressMessages(suppressWarnings(lmer(as.formula(paste(response, "~", arguments[2])), data))))
}
invisible(criterion("y0"))
seconds <- system.time(criteria <- sapply(grep("^y", names(data), value = TRUE), criterion))[["elapsed"]]
cat(sprintf("%.15g\n", c(seconds, criteria)), sep = "")
