# Rscript nlmixr2.R MODEL.R DATA.csv
# Prints the seconds and the objective of one FOCEI fit, compilation and standard errors included.
suppressMessages(library(nlmixr2))
paths <- commandArgs(trailingOnly = TRUE)
rxode2::setRxThreads(parallel::detectCores())
peer_model <- source(paths[1])$value
events <- read.csv(paths[2], na.strings = c(".", ""))

cat("STARTED\n")
began <- Sys.time()
fitted <- suppressMessages(nlmixr2(peer_model, events, est = "focei", control = foceiControl(print = 0)))
cat("\nFINISHED", as.numeric(Sys.time() - began, units = "secs"), format(fitted$objf, digits = 10), "\n")
