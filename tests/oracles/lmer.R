# Fits each y column of a CSV file afresh, with the formula's right-hand side and REML or ML as arguments.
# Prints a line for each: the criterion, the estimates and their standard errors.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
reml <- arguments[3] == "REML"

# lme4's optimiser stops short when the entries of theta differ much in size, or when a diagonal one is at its bound of
# zero. So it runs again from its own end, with each entry scaled by its size and no bounds.
finish <- function(par, fn, lower, upper, control) {
  for (run in 1:3) {
    scale <- if (run == 1) 1 else pmax(abs(par), 0.01)
    found <- minqa::bobyqa(par / scale, function(scaled) fn(scaled * scale), if (run == 1) lower else -Inf,
                           control = list(rhobeg = 0.2, rhoend = if (run == 1) 1e-4 else 1e-9, maxfun = 1e5))
    par <- found$par * scale
  }
  list(par = par, fval = fn(par), conv = 0)
}
fit_tightly <- function(formula) {
  control <- lmerControl(optimizer = finish, calc.derivs = FALSE, restart_edge = FALSE, boundary.tol = 0,
                         check.conv.singular = "ignore", check.scaleX = "ignore", check.nobs.vs.nRE = "ignore")
  suppressWarnings(lmer(formula, data, REML = reml, control = control))
}

for (response in grep("^y[0-9]+$", names(data), value = TRUE)) {
  formula <- as.formula(paste(response, "~", arguments[2]))
  if (is.null(findbars(formula))) {
    fit <- lm(formula, data)
    criterion <- -2 * logLik(fit, REML = reml)
    # lm's variance is REML's.
    error_scale <- if (reml) 1 else sqrt(df.residual(fit) / nobs(fit))
  } else {
    fit <- fit_tightly(formula)
    criterion <- -2 * logLik(fit)
    error_scale <- 1
  }
  cat(sprintf("%.15g", c(criterion, coef(summary(fit))[, 1], error_scale * coef(summary(fit))[, 2])), "\n")
}
