"""From a raw file to a dose: which daily dose of warfarin keeps prothrombin complex activity between 25 and 45%?

The target is for illustration, and the data are single doses in 32 volunteers. This is not clinical advice.
"""

from pathlib import Path

import pandas as pd

import latentia

EXAMPLES = Path(latentia.__file__).parent / "examples"
pd.set_option("display.float_format", "{:.3g}".format)

client = latentia.Client()
data = client.upload(EXAMPLES / "warfarin.csv")

# 1. How is it absorbed? Library models find their own start values.
rivals = ["oral-1cmt", "transit-1cmt"]
kinetics = [client.fit(data, {"family": "nlme", "library": name}, where='DVID == "cp"', seed=1) for name in rivals]
print("Absorption", client.compare(kinetics).set_axis(rivals)[["ofv", "delta_aic"]], sep="\n")

# 2. Concentration and effect together. Does age change clearance?
code = (EXAMPLES / "warfarin.model").read_text()
model = client.fit(data, code, seed=1)
with_age = code.replace("* exp(eta_cl)", "* exp(eta_cl) * (AGE / 30)^age_cl") + "covariate AGE\nparam age_cl = 0"
rival = client.fit(data, with_age, start_from=model, seed=1)
p_value = client.compare([model, rival])["p_value"][1]
print(f"\nAge on clearance: p = {p_value:.2g}")
if p_value < 0.01:
    model = rival

# 3. Check the model, and its standard errors.
for check in ("gof", "vpc", "npde"):
    model.chart(check, seed=1).save(f"warfarin-{check}.png")
print("\nBootstrap", model.bootstrap(samples=40, seed=1).parameters.head(6), sep="\n")

# 4. New people, from a generative model of the volunteers, on each daily dose at steady state.
people = client.fit(data, {"family": "gmm", "columns": ["WT", "AGE"]}, where="EVID == 1", seed=1)
regimens = {f"{mg} mg": {"amount": mg, "interval": 24, "steady_state": True} for mg in (2, 4, 6, 8, 10, 14)}
metrics = {"variable": "effect", "window": [0, 24], "target": "trough > 25 and peak < 45"}
attained = model.simulate(
    n=100, replicates=10, covariates={"model": people}, regimens=regimens, metrics=metrics, uncertainty=True, seed=1
).set_index("regimen")
print("\nTarget attainment", attained[["trough_median", "attainment", "attainment_p05", "attainment_p95"]], sep="\n")
best = attained["attainment"].idxmax()
print(f"\nRecommended start: {best} daily, on target in {attained['attainment'][best]:.0%} of people.")

# 5. No one dose suits everybody, so forecast each patient from a few samples.
patient = pd.DataFrame(
    [
        {"TIME": 0, "AMT": regimens[best]["amount"], "II": 24, "ADDL": 20},
        {"TIME": 72, "DV": 1.9, "DVID": "cp"},
        {"TIME": 72, "DV": 50, "DVID": "pca"},
        {"TIME": 480, "DVID": "pca"},
    ]
).assign(ID="patient", WT=80, AGE=45)
last = model.predict(patient, interval=0.9, seed=1).iloc[-1]
print(
    f"On day 20 this patient's activity will be {last.IPRED:.0f}% ({last.IPRED_lower:.0f} to {last.IPRED_upper:.0f})."
)
