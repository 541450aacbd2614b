"""Supervised networks: speed over HTTP on a plain table beside scikit-learn's MLP, and test AUC on pictures.

python -m benchmarks.supervised [--pictures breastmnist.npz] [--seeds 3]
"""

import argparse
import io
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.serving import SETTLING_SECONDS, fresh_service, timed_fit, upload
from latentia.families.options import PredictOptions
from latentia.families.specs import SupervisedSpec
from latentia.families.supervised.model import SupervisedModel
from latentia.runtime import Runtime
from latentia.tables.pictures import encode_pictures

ROWS, FEATURES, CLASSES = 30_000, 40, 4
MOST_EPOCHS = 60
PEER_HIDDEN = (100, 100)
PARTS = (("train", "val"), ("test",))

Run = tuple[float, float]  # seconds, and the held-out loss


def plain_table(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and held-out rows from scikit-learn's own generator. No default was chosen on it."""
    x, y = make_classification(
        2 * ROWS,
        FEATURES,
        n_informative=12,
        n_redundant=6,
        n_classes=CLASSES,
        n_clusters_per_class=3,
        flip_y=0.05,
        random_state=seed,
    )
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    return table[:ROWS], table[ROWS:]


def time_peer(training: pd.DataFrame, held_out: pd.DataFrame, **settings: Any) -> Run:
    """On one thread or on all, whichever is quicker."""
    x, seconds = training.drop(columns="y"), []
    for threads in (1, None):
        with threadpool_limits(threads):
            start = time.perf_counter()
            peer = make_pipeline(StandardScaler(), MLPClassifier(PEER_HIDDEN, **settings)).fit(x, training["y"])
            seconds.append(time.perf_counter() - start)
    return min(seconds), log_loss(held_out["y"], peer.predict_proba(held_out.drop(columns="y")))


def best_peer_epoch(training: pd.DataFrame, held_out: pd.DataFrame, seed: int) -> int:
    """The peer is charged nothing for finding it."""
    scaler = StandardScaler().fit(training.drop(columns="y"))
    x, held_out_x = (scaler.transform(table.drop(columns="y")) for table in (training, held_out))
    walker, losses = MLPClassifier(PEER_HIDDEN, random_state=np.random.RandomState(seed)), []
    for _ in range(MOST_EPOCHS):
        walker.partial_fit(x, training["y"], classes=range(CLASSES))
        losses.append(log_loss(held_out["y"], walker.predict_proba(held_out_x)))
    return 1 + int(np.argmin(losses))


def served_fit(api: httpx.Client, *tables: pd.DataFrame) -> Callable[[int | None], Run]:
    """Uploads the training and held-out rows, and gives a function that fits them for at most so many epochs."""
    datasets = []
    for table in tables:
        table.to_parquet(file := io.BytesIO(), index=False)
        datasets.append(upload(api, file.getvalue()))

    def fit(epochs: int | None) -> Run:
        spec = {"family": "supervised", "targets": {"y": "categorical"}, "epochs": epochs}
        model, seconds = timed_fit(api, datasets[0], spec)
        reply = api.post(f"/v1/models/{model['id']}/score", json={"dataset": datasets[1]}).raise_for_status()
        return seconds, -np.mean([row["log_likelihood"] for row in reply.json()["rows"]])

    # The service loads torch in the background after the first such upload.
    fit(1)
    time.sleep(SETTLING_SECONDS)
    return fit


def time_to_reach(loss: float, fit: Callable[[int | None], Run]) -> Run:
    """The shortest whole fit, with its checks, queueing, coding and calibration, that does as well as `loss`."""
    for epochs in range(1, MOST_EPOCHS):
        if (run := fit(epochs))[1] <= loss:
            return min(run, fit(epochs))
    raise RuntimeError(f"No fit reached a held-out loss of {loss:.4f}.")


def compare_on_a_table(seeds: int) -> None:
    runs = []
    with fresh_service() as api:
        for seed in range(seeds):
            tables = plain_table(seed)
            fit, stopped = served_fit(api, *tables), time_peer(*tables, early_stopping=True, random_state=seed)
            best = time_peer(*tables, max_iter=best_peer_epoch(*tables, seed), random_state=seed)
            runs.append([stopped, fit(None), best, time_to_reach(best[1], fit)])
    names = (
        "scikit-learn, with early stopping",
        "Latentia, with defaults",
        "scikit-learn, up to its best epoch",
        "Latentia, up to that loss",
    )
    print(f"| {ROWS:,} rows, {FEATURES} inputs, {CLASSES} classes | Seconds | Held-out log loss |\n|---|---|---|")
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
    compare_on_a_table(arguments.seeds)
    if arguments.pictures:
        with threadpool_limits(1):
            compare_on_pictures(arguments.pictures, arguments.seeds)


if __name__ == "__main__":
    main()
