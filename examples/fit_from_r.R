# Fit theophylline from R, print the estimates, and save the visual predictive check.
# LATENTIA_API_KEY=... Rscript examples/fit_from_r.R    (needs httr2 and jsonlite)
library(httr2)

api <- function(...) {
  request(Sys.getenv("LATENTIA_URL", "http://127.0.0.1:8000")) |>
    req_url_path_append("v1", ...) |>
    req_auth_bearer_token(Sys.getenv("LATENTIA_API_KEY")) |>
    req_headers(Prefer = "wait=60") |>
    req_error(body = function(reply) resp_body_json(reply)$detail)
}
json <- function(request) resp_body_json(req_perform(request), simplifyVector = TRUE)

# R's own copy of the study gives the dose in mg/kg, and has no dose rows.
samples <- with(Theoph, data.frame(ID = as.integer(as.character(Subject)), TIME = Time, AMT = NA, DV = conc))
doses <- transform(samples, AMT = Theoph$Dose * Theoph$Wt, DV = NA)[samples$TIME == 0, ]
events <- rbind(doses, samples)
events <- events[order(events$ID, events$TIME), ]

code <- "
param tvka = 1 positive
param tvke = 0.1 positive
param tvv = 30 positive
param sigma = 0.7 positive
latent eta_a, eta_e, eta_v ~ Normal(var=0.1)

ka = tvka * exp(eta_a)
depot' = -ka * depot
central' = ka * depot - tvke * exp(eta_e) * central
observe DV ~ Normal(central / (tvv * exp(eta_v)), sd=sigma)
"

file <- tempfile(fileext = ".csv")
write.csv(events, file, row.names = FALSE)
dataset <- api("datasets") |> req_body_file(file, "text/csv") |> json()

job <- api("fit") |> req_body_json(list(dataset = dataset$id, model = list(family = "nlme", code = code))) |> json()
while (job$status %in% c("queued", "running")) job <- json(api("jobs", job$id))
if (job$status != "succeeded") stop("The fit ended as ", job$status, ". ", job$error$detail)

fit <- json(api("models", job$model))$summary
cat(sprintf("objective %.2f, converged: %s\n", fit$ofv, fit$converged))
for (text in fit$warnings) warning(text)
print(json(api("models", job$model, "tables", "parameters.json"))$rows, digits = 3)

invisible(req_perform(api("models", job$model, "charts", "vpc.png"), path = "vpc.png"))
