"""Fit theophylline through a running service, print the estimates, and save the visual predictive check."""

import os
from importlib.resources import files
from pathlib import Path

import httpx

EXAMPLES = files("latentia") / "examples"
api = httpx.Client(
    base_url=os.environ.get("LATENTIA_URL", "http://127.0.0.1:8000"),
    headers={"Authorization": f"Bearer {os.environ['LATENTIA_API_KEY']}", "Prefer": "wait=60"},
    timeout=60,
)

dataset = api.post("/v1/datasets", content=(EXAMPLES / "theophylline.csv").read_bytes()).raise_for_status().json()
spec = {"family": "nlme", "code": (EXAMPLES / "theophylline.model").read_text()}
job = api.post("/v1/fit", json={"dataset": dataset["id"], "model": spec}).raise_for_status().json()
model = f"/v1/models/{job['model']}"

summary = api.get(model).json()["summary"]
print(f"objective {summary['ofv']:.2f}, converged: {summary['converged']}")
for name, parameter in summary["parameters"].items():
    print(f"{name:10} {parameter['estimate']:7.3g}  (se {parameter['se']:.2g})")

picture = api.post(f"{model}/vpc", json={"seed": 1}, headers={"Accept": "image/png"}).raise_for_status()
Path("vpc.png").write_bytes(picture.content)
