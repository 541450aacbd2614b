"""Scans improve the prediction of a blood marker.

Each simulated lesion sheds the marker in proportion to its area, and grows or shrinks from scan to scan. Nobody
measures the lesions: a VAE embeds the pictures, and a network inside the population model reads the embedding.
"""

import io
import zipfile

import numpy as np
import pandas as pd
from PIL import Image

import latentia

SHARED = """
param typical = 10 positive
param kout = 0.2 positive
param sd = 0.1 positive
latent eta ~ Normal(var=0.02)

initial marker = level
marker' = kout * (level - marker)
observe DV ~ LogNormal(log(marker), sd=sd)
"""
TRUTH = "covariate RADIUS locf\nlevel = typical * exp(eta) * (RADIUS / 4)^2"
RIVALS = {
    "without_scans": "level = typical * exp(eta)",
    "with_scans": """
        covariate scan[3] locf
        network shedding(3 -> 6 -> 1, activation=tanh) ~ Normal(0, sd=1)
        level = typical * exp(eta + shedding(scan))
    """,
}
rng = np.random.default_rng(1)
client = latentia.Client()


def picture(radius: float) -> bytes:
    """A bright disc near the middle of a noisy field."""
    distance = np.hypot(*(np.indices((16, 16)) - rng.normal(7.5, 0.3, (2, 1, 1))))
    pixels = 50 + 150 * np.clip(radius - distance + 0.5, 0, 1) + rng.normal(0, 10, distance.shape)
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


# 1. Weekly blood samples. A scan at screening and two more, on days of their own.
people = pd.DataFrame({"ID": range(1, 91), "PART": ["train"] * 60 + ["test"] * 30})
visits = people.merge(pd.DataFrame({"TIME": range(0, 85, 7)}), how="cross")
scans = people.merge(pd.DataFrame({"TIME": [-7, 28, 56]}), how="cross")
scans["TIME"] += rng.uniform(-5, 5, len(scans)).round(1)
scans["RADIUS"] = (rng.uniform(3, 5, len(people)).repeat(3) * rng.lognormal(0, 0.2, len(scans))).clip(1.5, 7)
scans["file"] = [f"{number}.png" for number in scans.index]

design = client.upload(visits).join(client.upload(scans[["ID", "TIME", "RADIUS"]]), on="ID", at="TIME")
visits["DV"] = client.define(SHARED + TRUTH).simulate(design, seed=1)["DV"]

archive = io.BytesIO()
with zipfile.ZipFile(archive, "w") as folder:
    folder.writestr("manifest.csv", scans.drop(columns="RADIUS").to_csv(index=False))
    for name, radius in zip(scans["file"], scans["RADIUS"], strict=True):
        folder.writestr(name, picture(radius))
pictures = client.upload(archive.getvalue())

# 2. Embed every scan, with an encoder that has seen the training subjects alone, and join each at its own time.
spec = {"family": "vae", "columns": ["file"], "latent_dim": 3, "epochs": 30}
encoder = client.fit(pictures, spec, where='PART == "train"', seed=1)
embedding = encoder.save_as("scans", "encode", pictures, keep=["ID", "TIME"], seed=1)
data = client.upload(visits).join(embedding, on="ID", at="TIME", rename={"z": "scan"})

# 3. Forecast the held-out subjects from their first sample, and the scans taken up to each visit.
errors = {}
for name, code in RIVALS.items():
    model = client.fit(data, SHARED + code, where='PART == "train"', seed=1)
    forecast = model.predict(data, where='PART == "test"', given="TIME == 0")
    later = forecast[forecast["TIME"] > 0]
    errors[name] = np.sqrt((np.log(later["IPRED"] / later["DV"]) ** 2).mean())
print("Log RMSE of the forecasts of held-out subjects", pd.Series(errors).round(3).to_string(), sep="\n")
