"""Scans improve the prediction of a blood marker.

Each simulated lesion sheds the marker in proportion to its area, and grows or shrinks from scan to scan. Nobody
measures the lesions: a VAE embeds the pictures, and a network inside the population model reads the embedding.
"""

import io
import zipfile

import numpy as np
import pandas as pd
from connection import job, post, show, table, upload
from PIL import Image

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


def picture(radius: float) -> bytes:
    """A bright disc near the middle of a noisy field."""
    distance = np.hypot(*(np.indices((16, 16)) - rng.normal(7.5, 0.3, (2, 1, 1))))
    pixels = 50 + 150 * np.clip(radius - distance + 0.5, 0, 1) + rng.normal(0, 10, distance.shape)
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def join(left: str, right: str, **options: object) -> str:
    return post("/datasets/join", left=left, right=right, on="ID", at="TIME", **options).json()["id"]


# 1. Weekly blood samples. A scan at screening and two more, on days of their own.
people = pd.DataFrame({"ID": range(1, 91), "PART": ["train"] * 60 + ["test"] * 30})
visits = people.merge(pd.DataFrame({"TIME": range(0, 85, 7)}), how="cross")
scans = people.merge(pd.DataFrame({"TIME": [-7, 28, 56]}), how="cross")
scans["TIME"] += rng.uniform(-5, 5, len(scans)).round(1)
scans["RADIUS"] = (rng.uniform(3, 5, len(people)).repeat(3) * rng.lognormal(0, 0.2, len(scans))).clip(1.5, 7)
scans["file"] = [f"{number}.png" for number in scans.index]

true_model = post("/models", model={"family": "nlme", "code": SHARED + TRUTH}).json()["id"]
design = join(*(upload(part.to_csv(index=False).encode()) for part in (visits, scans[["ID", "TIME", "RADIUS"]])))
visits["DV"] = table(f"/models/{true_model}/simulate", dataset=design, seed=1)["DV"]
samples = upload(visits.to_csv(index=False).encode())

archive = io.BytesIO()
with zipfile.ZipFile(archive, "w") as folder:
    folder.writestr("manifest.csv", scans.drop(columns="RADIUS").to_csv(index=False))
    for name, radius in zip(scans["file"], scans["RADIUS"], strict=True):
        folder.writestr(name, picture(radius))
pictures = upload(archive.getvalue())

# 2. Embed every scan, with an encoder that has seen the training subjects alone, and join each at its own time.
spec = {"family": "vae", "columns": ["file"], "latent_dim": 3, "epochs": 30}
encoder = job("/fit", dataset=pictures, where='PART == "train"', model=spec)["model"]
embedding = job(f"/models/{encoder}/encode", dataset=pictures, keep=["ID", "TIME"], save_as="scans")["dataset"]
data = join(samples, embedding, rename={"z": "scan"})

# 3. Forecast the held-out subjects from their first sample, and the scans taken up to each visit.
errors = {}
for name, code in RIVALS.items():
    model = job("/fit", dataset=data, where='PART == "train"', model={"family": "nlme", "code": SHARED + code})["model"]
    forecast = table(f"/models/{model}/predict", dataset=data, where='PART == "test"', given="TIME == 0")
    later = forecast[forecast["TIME"] > 0]
    errors[name] = np.sqrt((np.log(later["IPRED"] / later["DV"]) ** 2).mean())
show("Forecasts of held-out subjects", pd.DataFrame({"model": list(errors), "log_rmse": list(errors.values())}))
