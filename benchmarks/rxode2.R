# Rscript rxode2.R MODEL.R DATA.csv REPLICATES
# Prints the seconds, the rows and the median draw of a simulation in memory. Compilation is not timed.
suppressMessages(library(rxode2))
given <- commandArgs(trailingOnly = TRUE)
setRxThreads(parallel::detectCores())
peer_model <- suppressMessages(rxode2(source(given[1])$value))
events <- read.csv(given[2], na.strings = c(".", ""))
draw <- function(count) {
  suppressWarnings(suppressMessages(rxSolve(peer_model, events, nStud = count, addDosing = FALSE, returnType = "data.frame")))
}

warming <- draw(2)
began <- Sys.time()
drawn <- draw(as.integer(given[3]))
cat("\nFINISHED", as.numeric(Sys.time() - began, units = "secs"), nrow(drawn), median(drawn$sim), "\n")
