"""Supervised networks: speed on a plain table beside scikit-learn's MLP, and test AUC on pictures.

python -m benchmarks.supervised [--pictures breastmnist.npz] [--seeds 3]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from latentia.families.options import PredictOptions, ScoreOptions
from latentia.families.specs import SupervisedSpec
from latentia.families.supervised.model import SupervisedModel
from latentia.runtime import Runtime
from latentia.tables.pictures import encode_pictures

ROWS, FEATURES, CLASSES = 20_000, 50, 5
MOST_PEER_EPOCHS = 30
PARTS = (("train", "val"), ("test",))


def plain_table(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and held-out rows, whose classes are drawn from a random network of one hidden layer."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((2 * ROWS, FEATURES))
    logits = np.tanh(x @ rng.standard_normal((FEATURES, 20)) / 4) @ rng.standard_normal((20, CLASSES))
    table = pd.DataFrame(x).add_prefix("x").assign(y=(logits + rng.gumbel(size=logits.shape)).argmax(axis=1))
    return table[:ROWS], table[ROWS:]


def time_peer(training: pd.DataFrame, held_out: pd.DataFrame, seed: int) -> tuple[float, float]:
    """The seconds to its best epoch, and the held-out loss there. It is charged nothing for finding that epoch."""
    x, held_out_x = (table.drop(columns="y").to_numpy() for table in (training, held_out))
    walker, losses = MLPClassifier((100, 100), random_state=np.random.RandomState(seed)), []
    for _ in range(MOST_PEER_EPOCHS):
        walker.partial_fit(x, training["y"], classes=range(CLASSES))
        losses.append(log_loss(held_out["y"], walker.predict_proba(held_out_x)))
    start = time.process_time()
    peer = MLPClassifier((100, 100), random_state=seed, max_iter=1 + int(np.argmin(losses))).fit(x, training["y"])
    return time.process_time() - start, log_loss(held_out["y"], peer.predict_proba(held_out_x))


def time_peer_defaults(training: pd.DataFrame, held_out: pd.DataFrame, seed: int) -> tuple[float, float]:
    start = time.process_time()
    peer = MLPClassifier((100, 100), early_stopping=True, random_state=seed)
    peer.fit(training.drop(columns="y"), training["y"])
    return time.process_time() - start, log_loss(held_out["y"], peer.predict_proba(held_out.drop(columns="y")))


def time_fit(training: pd.DataFrame, held_out: pd.DataFrame, seed: int, epochs: int | None) -> tuple[float, float]:
    spec = SupervisedSpec(family="supervised", targets={"y": "categorical"}, epochs=epochs)
    start = time.process_time()
    model = SupervisedModel.fit(spec, training, seed, Runtime())
    seconds = time.process_time() - start
    return seconds, -model.score(held_out, ScoreOptions(), Runtime()).table["log_likelihood"].mean()


def time_to_reach(loss: float, training: pd.DataFrame, held_out: pd.DataFrame, seed: int) -> tuple[float, float]:
    """The shortest whole fit, with its checks, coding and calibration, that does as well as `loss`."""
    for epochs in range(1, MOST_PEER_EPOCHS):
        seconds, own = time_fit(training, held_out, seed, epochs)
        if own <= loss:
            break
    return seconds, own


def compare_on_a_table(seeds: int) -> None:
    time_fit(*plain_table(0), seed=0, epochs=1)  # a worker has warmed up before its first job
    runs = []
    for seed in range(seeds):
        tables = plain_table(seed)
        best = time_peer(*tables, seed)
        matched = time_to_reach(best[1], *tables, seed)
        runs.append([time_peer_defaults(*tables, seed), time_fit(*tables, seed, None), best, matched])
    names = (
        "scikit-learn, with early stopping",
        "Latentia, with defaults",
        "scikit-learn, up to its best epoch",
        "Latentia, up to that loss",
    )
    print(f"| {ROWS:,} rows, {FEATURES} inputs, {CLASSES} classes | CPU seconds | Held-out log loss |\n|---|---|---|")
    for name, (seconds, loss) in zip(names, np.mean(runs, axis=0), strict=True):
        print(f"| {name} | {seconds:.2f} | {loss:.4f} |")


def compare_on_pictures(path: Path, seeds: int) -> None:
    """`path` is in MedMNIST's layout, with grey pictures and two classes. Fits see its train and val parts."""
    with np.load(path) as arrays:
        pixels = [np.concatenate([arrays[f"{part}_images"] for part in parts]) / 255 for parts in PARTS]
        labels = [np.concatenate([arrays[f"{part}_labels"] for part in parts]).ravel() for parts in PARTS]
    training, test = (
        pd.DataFrame({"image": encode_pictures(own[:, None]), "label": label})
        for own, label in zip(pixels, labels, strict=True)
    )
    print(f"\n| {path.name} | CPU seconds | Test AUC |\n|---|---|---|")
    start = time.process_time()
    peer = HistGradientBoostingClassifier(random_state=0).fit(pixels[0].reshape(len(training), -1), labels[0])
    seconds = time.process_time() - start
    auc = roc_auc_score(labels[1], peer.predict_proba(pixels[1].reshape(len(test), -1))[:, 1])
    print(f"| scikit-learn's boosted trees | {seconds:.1f} | {auc:.3f} |")
    spec = SupervisedSpec(family="supervised", targets={"label": "bernoulli"})
    for seed in range(1, seeds + 1):
        start = time.process_time()
        model = SupervisedModel.fit(spec, training, seed, Runtime())
        seconds = time.process_time() - start
        auc = roc_auc_score(labels[1], model.predict(test, PredictOptions(), Runtime()).table["label_prob_1"])
        print(f"| Latentia, seed {seed} | {seconds:.1f} | {auc:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="an .npz with train_, val_ and test_ images and labels")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        compare_on_a_table(arguments.seeds)
        if arguments.pictures:
            compare_on_pictures(arguments.pictures, arguments.seeds)


if __name__ == "__main__":
    main()
