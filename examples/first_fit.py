"""Fit theophylline through a running service, print the estimates, and save the visual predictive check."""

from pathlib import Path

import latentia

EXAMPLES = Path(latentia.__file__).parent / "examples"

client = latentia.Client()
data = client.upload(EXAMPLES / "theophylline.csv")
model = client.fit(data, EXAMPLES / "theophylline.model")
print(model)
model.chart("vpc", seed=1).save("vpc.png")
