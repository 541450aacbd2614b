"""A network finds a drug effect that the usual equation misses.

The simulated drug raises a biomarker at low concentrations and lowers it at high ones. An Emax model and a neural one
are fitted to 60 subjects. Each then forecasts 30 others from their first day, after a second dose of another size.
"""

import numpy as np
import pandas as pd

import latentia

SHARED = """
param tvbase = 10 positive
param sd = 0.5 positive
latent eta ~ Normal(var=0.04)

central' = -0.15 * central  # known kinetics
cp = central / 20
base = tvbase * exp(eta)
initial marker = base
observe DV ~ Normal(marker, sd=sd)
"""
TRUTH = "marker' = 0.3 * (base * (1 + 1.5 * cp / (1 + cp) - 2 * cp^3 / (5^3 + cp^3)) - marker)"
RIVALS = {
    "emax": """
        param kout = 0.2 positive
        param emax = 0.5
        param ec50 = 1 positive
        marker' = kout * (base * (1 + emax * cp / (ec50 + cp)) - marker)
    """,
    "neural": """
        param kout = 0.2 positive
        network effect(1 -> 6 -> 1, activation=tanh) ~ Normal(0, sd=1)
        marker' = kout * (base * (1 + effect(cp)) - marker)
    """,
}

client = latentia.Client()

# 1. A trial with two doses a day apart, simulated from the true model.
rng = np.random.default_rng(1)
rows = []
for subject in range(1, 91):
    doses = [{"TIME": time, "AMT": rng.choice([10, 30, 100, 200]), "EVID": 1} for time in (0, 24)]
    samples = [{"TIME": day + hour, "EVID": 0} for day in (0, 24) for hour in (1, 2, 4, 8, 12, 18, 23)]
    person = {"ID": subject, "PART": "train" if subject <= 60 else "test"}
    rows += [person | row for row in sorted(doses + samples, key=lambda row: row["TIME"])]
trial = pd.DataFrame(rows, index=range(1, len(rows) + 1))
drawn = client.define(SHARED + TRUTH).simulate(trial, outputs=["marker"], seed=1).set_index("row")
data = client.upload(trial.join(drawn["DV"]))

# 2. Fit each rival, and compare its forecasts with the true curves, which no fit has seen.
errors = {}
for name, code in RIVALS.items():
    model = client.fit(data, SHARED + code, where='PART == "train"', seed=1)
    forecast = model.predict(data, where='PART == "test"', given="TIME < 24")
    second_day = forecast[forecast["TIME"] > 24].set_index("row")
    errors[name] = np.sqrt(((second_day["IPRED"] - drawn["marker"][second_day.index]) ** 2).mean())
print("RMSE of the forecasts of held-out subjects", pd.Series(errors).round(3).to_string(), sep="\n")
