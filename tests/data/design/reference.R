# Writes a synthetic table, and what R makes of each formula in formulas.txt: run `Rscript reference.R` in this folder.
# Each column is stored as its name and one weighted sum of its rows.
suppressMessages(library(lme4))
set.seed(1)
subjects <- expand.grid(sex = c("F", "M"), group = c("ctrl", "High", "LOW"), site = c(2, 10), copy = 1:4)
subjects$subject <- seq_len(nrow(subjects))
subjects$cag <- sample(36:52, nrow(subjects), TRUE)
subjects$age <- runif(nrow(subjects), 20, 70)
d <- subjects[rep(subjects$subject, sample(2:4, nrow(subjects), TRUE)), -4]
d$visit <- ave(d$subject, d$subject, FUN = seq_along)
d$age <- round(d$age + d$visit + runif(nrow(d)), 2)
d$`dose mg` <- round(rlnorm(nrow(d)), 3)
write.csv(d, "study.csv", row.names = FALSE, quote = FALSE)

# longshape centres numbers after log(), and moves a spline's basis to vanish at the centre.
raw <- d
for (name in c("age", "cag", "dose mg")) d[[name]] <- d[[name]] - mean(d[[name]])
log <- function(x) { x <- base::log(raw[[as.character(substitute(x))]]); x - mean(x) }
ns <- function(x, df) { basis <- splines::ns(x, df); sweep(unclass(basis)[, , drop = FALSE], 2, predict(basis, 0)) }

weights <- sin(seq_len(nrow(d)))
describe <- function(x) paste(colnames(x), sprintf("%.12g", colSums(x * weights)), sep = "\t", collapse = "\t")
lines <- sapply(readLines("formulas.txt"), function(text) {
  formula <- as.formula(paste("visit ~", text))
  fixed <- terms(nobars(formula))
  x <- model.matrix(fixed, d)
  z <- do.call(cbind, lapply(findbars(formula), function(bar) model.matrix(as.formula(call("~", bar[[2]])), d)))
  paste(text, qr(x)$rank == ncol(x), paste(labels(fixed), collapse = "\t"), describe(x),
        if (is.null(z)) "" else describe(z), sep = " ; ")
})
writeLines(c(paste("#", R.version.string, "with lme4", packageVersion("lme4")), lines), "reference.txt")
