# Fits y0 of a CSV file by ML on every subset of the columns of age * sex + noise, with the random part as an argument.
# Prints a line for each: AIC and BIC. Bit k of the line's number, counted from 0, says whether column k + 1 is in.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
data <- transform(data, age = age - mean(age), noise = noise - mean(noise))
all <- model.matrix(~ age * sex + noise, data)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5), calc.derivs = FALSE,
                     check.conv.singular = "ignore")
for (subset in 0:15) {
  data$x <- all[, c(TRUE, bitwAnd(subset, 2^(0:3)) > 0), drop = FALSE]
  formula <- as.formula(paste("y0 ~ 0 + x", arguments[2]))
  fit <- if (arguments[2] == "") lm(formula, data) else lmer(formula, data, REML = FALSE, control = tight)
  cat(sprintf("%.15g", c(AIC(fit), BIC(fit))), "\n")
}
