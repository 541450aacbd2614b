"""From a raw file to a dose: which daily dose of warfarin keeps prothrombin complex activity between 25 and 45%?

The target is for illustration, and the data are single doses in 32 volunteers. This is not clinical advice.
"""

from importlib.resources import files
from pathlib import Path

import pandas as pd
from connection import api, job, post, show, table

EXAMPLES = files("latentia") / "examples"

upload = api.post("/datasets", content=(EXAMPLES / "warfarin.csv").read_bytes()).raise_for_status().json()
data = upload["id"]
print(*upload["notes"], sep="\n")

# 1. How is it absorbed? Library models find their own start values.
rivals = ["oral-1cmt", "transit-1cmt"]
kinetics = [
    job("/fit", dataset=data, where='DVID == "cp"', model={"family": "nlme", "library": name})["model"]
    for name in rivals
]
show("Absorption", table("/models/compare", models=kinetics).assign(model=rivals)[["model", "ofv", "delta_aic"]])

# 2. Concentration and effect together. Does age change clearance?
code = (EXAMPLES / "warfarin.model").read_text()
model = job("/fit", dataset=data, model={"family": "nlme", "code": code})["model"]
with_age = code.replace("* exp(eta_cl)", "* exp(eta_cl) * (AGE / 30)^age_cl") + "covariate AGE\nparam age_cl = 0"
rival = job("/fit", dataset=data, model={"family": "nlme", "code": with_age}, start_from=model)["model"]
age_test = table("/models/compare", models=[model, rival]).iloc[1]
print(f"\nAge on clearance: p = {age_test['p_value']:.2g}")
if age_test["p_value"] < 0.01:
    model = rival

# 3. Check the model, and its standard errors.
for check in ("gof", "vpc", "npde"):
    Path(f"warfarin-{check}.png").write_bytes(post(f"/models/{model}/{check}", "image/png", seed=1).content)
report = job(f"/models/{model}/bootstrap", samples=40)["report"]
show("Bootstrap", pd.DataFrame(report["parameters"]).T.rename_axis("parameter").reset_index().head(6))

# 4. New people, from a generative model of the volunteers, on each daily dose at steady state.
spec = {"family": "gmm", "columns": ["WT", "AGE"]}
people = job("/fit", dataset=data, where="EVID == 1", model=spec)["model"]
regimens = {f"{mg} mg": {"amount": mg, "interval": 24, "steady_state": True} for mg in (2, 4, 6, 8, 10, 14)}
metrics = {"variable": "effect", "window": [0, 24], "target": "trough > 25 and peak < 45"}
trial = {"n": 100, "replicates": 10, "covariates": {"model": people}, "uncertainty": True, "seed": 1}
attained = table(f"/models/{model}/simulate", regimens=regimens, metrics=metrics, **trial)
show("Target attainment", attained[["regimen", "trough_median", "attainment", "attainment_p05", "attainment_p95"]])
best = attained.loc[attained["attainment"].idxmax()]
print(f"\nRecommended start: {best['regimen']} daily, on target in {best['attainment']:.0%} of people.")

# 5. No one dose suits everybody, so forecast each patient from a few samples.
patient = [
    {"TIME": 0, "AMT": regimens[best["regimen"]]["amount"], "II": 24, "ADDL": 20},
    {"TIME": 72, "DV": 1.9, "DVID": "cp"},
    {"TIME": 72, "DV": 50, "DVID": "pca"},
    {"TIME": 480, "DVID": "pca"},
]
rows = [{"ID": "patient", "WT": 80, "AGE": 45} | row for row in patient]
forecast = table(f"/models/{model}/predict", rows=rows, interval=0.9, seed=1).iloc[-1]
print(
    "On day 20 this patient's activity will be {IPRED:.0f}% ({IPRED_lower:.0f} to {IPRED_upper:.0f}).".format(
        **forecast
    )
)
