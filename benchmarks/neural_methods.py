"""Which method's networks predict new subjects best? Each law is simulated, learned, and tested on 200 more subjects.

python -m benchmarks.neural_methods
"""

import numpy as np
import pandas as pd

from latentia.families.nlme.model import NlmeModel
from latentia.families.options import PredictOptions, ScoreOptions, SimulateOptions
from latentia.families.specs import NlmeSpec
from latentia.runtime import Runtime

METHODS = ("variational", "focei")
TRAINING_SUBJECTS, NEW_SUBJECTS = 80, 200
NOISE = "param sigma = 8 positive\nobserve DV ~ Normal(y, sd=sigma)\n"
FREE_LATENTS = "latent z[2] ~ Normal(var=1) fixed\nnetwork f(3 -> 8 -> 8 -> 1)\n"
FIRST_SIZE = "param y0 = 20 positive\nlatent b ~ Normal(var=0.06)\ninitial y = y0 * exp(b)\n"
DECAY = "param k = 0.05 positive\nlatent eta ~ Normal(var=0.05)\ncovariate WT, AGE\ny = 300 * exp(-rate * t)\n"
# The true law, and the model that is to learn it.
LAWS = {
    "Gompertz growth, as a curve": (
        "latent a, k ~ Normal(var=0.06)\ny = 300 * exp(a - 3 * exp(-0.1 * exp(k) * t))",
        FREE_LATENTS + "y = f(t, z)",
    ),
    "Logistic growth, as an ODE": (
        FIRST_SIZE + "latent a, k ~ Normal(var=0.06)\ny' = 0.15 * exp(k) * y * (1 - y / (300 * exp(a)))",
        FIRST_SIZE + FREE_LATENTS + "y' = f(y, z)",
    ),
    "Weight and age on a rate": (
        DECAY + "rate = k * exp(eta - ((AGE - 40) / 35)^2) * (WT / 70)^0.75",
        DECAY + "network f(2 -> 8 -> 8 -> 1)\nrate = k * exp(eta + f(WT, AGE))",
    ),
}
RUNTIME = Runtime(threads=2)


def simulated(law: NlmeModel, subjects: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    people = {"ID": np.arange(subjects), "WT": rng.uniform(40, 120, subjects), "AGE": rng.uniform(5, 85, subjects)}
    design = pd.DataFrame(people).merge(pd.DataFrame({"TIME": np.arange(0.0, 61, 6)}), how="cross")
    design.index += 1
    drawn = law.simulate(design, SimulateOptions(seed=seed, outputs=["y"]), RUNTIME).table.set_index("row")
    return design.assign(DV=drawn["DV"], truth=drawn["y"])


def judged(model: NlmeModel, new: pd.DataFrame) -> str:
    errors = model.predict(new, PredictOptions(), RUNTIME).table["IPRED"].to_numpy() - new["truth"]
    scores = model.score(new, ScoreOptions(method="importance", draws=512, seed=1), RUNTIME).table
    return f"{np.sqrt(np.mean(errors**2)):.2f} / {-scores['log_likelihood'].mean():.2f}"


def main() -> None:
    print("| Law | True model |", " | ".join(f"`{method}`" for method in METHODS), "|\n|---|---|---|---|")
    for name, (true, learned) in LAWS.items():
        law = NlmeModel.define(NlmeSpec(family="nlme", code=NOISE + true), {})
        training, new = simulated(law, TRAINING_SUBJECTS, seed=1), simulated(law, NEW_SUBJECTS, seed=2)
        specs = (NlmeSpec(family="nlme", code=NOISE + learned, method=method) for method in METHODS)
        models = [law, *(NlmeModel.fit(spec, training, 1, RUNTIME) for spec in specs)]
        print(f"| {name} |", " | ".join(judged(model, new) for model in models), "|", flush=True)


if __name__ == "__main__":
    main()
