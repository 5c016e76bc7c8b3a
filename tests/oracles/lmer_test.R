# Fits each y column of a CSV file with lmerTest, given the formula's right-hand side. Age and noise are centred here,
# and `between` is each subject's mean age. The contrast is the last column less the one before it.
# Prints for each response a line of estimate, error, df and p for each column and the contrast, and a line of F, df1,
# df2 and p for each term; then a line that is 1 for each fit on or near the boundary; then, for each column, a line of
# q-values and a line of Holm's p-values over the responses.
suppressMessages(library(lmerTest))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
data <- transform(data, age = age - mean(age), noise = noise - mean(noise))
data$between <- ave(data$age, data$subject)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5), calc.derivs = FALSE,
                     check.conv.singular = "ignore")
say <- function(numbers) cat(sprintf("%.15g", numbers), "\n")
p <- boundary <- NULL
for (response in grep("^y[0-9]+$", names(data), value = TRUE)) {
  fit <- suppressWarnings(lmer(as.formula(paste(response, "~", arguments[2])), data, control = tight))
  columns <- coef(summary(fit))
  contrast <- contest1D(fit, c(rep(0, nrow(columns) - 2), -1, 1))
  say(t(rbind(columns, unlist(contrast))[, c(1, 2, 3, 5)]))
  say(t(anova(fit, type = 3)[, c("F value", "NumDF", "DenDF", "Pr(>F)")]))
  p <- cbind(p, columns[, 5])
  boundary <- c(boundary, isSingular(fit, 1e-3))
}
say(as.numeric(boundary))
for (k in seq_len(nrow(p))) for (method in c("BH", "holm")) say(p.adjust(p[k, ], method))
