"""How well synthetic rows pass for real ones, beside the `ctgan` package's TVAE and CTGAN. All on one thread.

Each generator is fitted to three quarters of a table. Boosted trees then try to tell its rows from the last quarter,
in five folds. An AUC of 0.5 is ideal.

    python -m benchmarks.synthetic cohort.csv --peer-python /path/to/venv/bin/python
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from latentia.families import family
from latentia.families.options import SimulateOptions
from latentia.families.specs import Spec
from latentia.features.selection import choose_columns
from latentia.runtime import Runtime
from latentia.tables.reading import read_table

TRAINING_SHARE = 0.75

# From the training rows, how many rows to make and a seed, to those rows and the seconds that the fit took.
Generator = Callable[[pd.DataFrame, int, int], tuple[pd.DataFrame, float]]


def real_rows(training: pd.DataFrame, rows: int, seed: int) -> tuple[pd.DataFrame, float]:
    return training.sample(rows, random_state=seed), 0.0


def columns_alone(training: pd.DataFrame, rows: int, seed: int) -> tuple[pd.DataFrame, float]:
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: cells.sample(rows, random_state=rng).array for name, cells in training.items()}), 0.0


def ours(name: str, epochs: int | None, training: pd.DataFrame, rows: int, seed: int) -> tuple[pd.DataFrame, float]:
    kind, spec = family(name), TypeAdapter(Spec).validate_python({"family": name, "epochs": epochs})
    start = time.perf_counter()
    model = kind.fit(spec, training, seed, Runtime())
    seconds = time.perf_counter() - start
    return model.run("simulate", None, SimulateOptions(n=rows, seed=seed), Runtime()).table, seconds


def peer(
    python: str, name: str, epochs: int | None, training: pd.DataFrame, rows: int, seed: int
) -> tuple[pd.DataFrame, float]:
    columns = [column.with_rounding(training) for column in choose_columns(training, None)[0]]
    categories = [column.name for column in columns if column.has_levels or column.support]
    with TemporaryDirectory() as folder:
        paths = {"training_path": f"{folder}/training.csv", "synthetic_path": f"{folder}/synthetic.csv"}
        training.to_csv(paths["training_path"], index=False)
        request = paths | {"name": name, "rows": rows, "seed": seed, "epochs": epochs, "categories": categories}
        command = [python, "-P", str(Path(__file__).with_name("ctgan_peer.py")), json.dumps(request)]
        seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])
        return pd.read_csv(paths["synthetic_path"]), seconds


def detection_auc(real: pd.DataFrame, synthetic: pd.DataFrame, seed: int) -> float:
    both = pd.concat([real, synthetic], ignore_index=True)
    both = both.astype({name: "category" for name in real if real[name].dtype.kind not in "fiu"})
    is_synthetic = np.arange(len(both)) >= len(real)
    trees = HistGradientBoostingClassifier(random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return roc_auc_score(
        is_synthetic, cross_val_predict(trees, both, is_synthetic, cv=folds, method="predict_proba")[:, 1]
    )


def copied_rows(training: pd.DataFrame, synthetic: pd.DataFrame) -> int:
    is_repeat = pd.concat([training, synthetic.drop_duplicates()]).duplicated()
    return int(is_repeat.iloc[len(training) :].sum())


def measure(generator: Generator, table: pd.DataFrame, seed: int) -> tuple[float, int, float]:
    shuffled = table.sample(frac=1, random_state=seed)
    count = round(TRAINING_SHARE * len(table))
    training, held_out = shuffled.iloc[:count], shuffled.iloc[count:]
    synthetic, seconds = generator(training, len(held_out), seed)
    return detection_auc(held_out, synthetic, seed), copied_rows(training, synthetic), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a table of numbers and categories")
    parser.add_argument("--peer-python", help="a Python that has the ctgan package; without it, the peers are skipped")
    parser.add_argument("--seeds", type=int, default=3, help="each has its own split and its own fits")
    parser.add_argument("--epochs", type=int, help="for every network, in place of its default: a quick trial")
    options = parser.parse_args()
    table = read_table(options.table.read_bytes()).frame
    table = table[[column.name for column in choose_columns(table, None)[0]]]
    generators: dict[str, Generator] = {"Real training rows": real_rows, "Each column drawn alone": columns_alone}
    for name, rival in (("vae", "TVAE"), ("gan", "CTGAN")):
        generators[f"`{name}`"] = partial(ours, name, options.epochs)
        if options.peer_python:
            generators[rival] = partial(peer, options.peer_python, rival, options.epochs)
    # Torch loads its optimisers' machinery on first use, which a warm worker has behind it.
    ours("vae", 1, table.head(200), 1, 0)
    print("| Generator | Mean AUC | Range | Copied rows | Median fit |\n|---|---|---|---|---|")
    for name, generator in generators.items():
        with threadpool_limits(1):
            aucs, copies, times = zip(*(measure(generator, table, seed) for seed in range(options.seeds)), strict=True)
        fit = f"{statistics.median(times):.1f} s" if any(times) else ""
        cells = name, f"{statistics.mean(aucs):.3f}", f"{min(aucs):.3f} to {max(aucs):.3f}", str(sum(copies)), fit
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
