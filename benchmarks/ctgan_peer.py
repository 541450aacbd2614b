"""Fits the `ctgan` package's TVAE or CTGAN. Runs in a Python of its own, and prints the seconds that the fit took."""

import json
import sys
import time

import ctgan
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

# The package refuses empty numbers, so each such column gets its median and a column that marks the gaps.
EMPTY = "(empty)"


def main(
    name: str, training_path: str, synthetic_path: str, rows: int, seed: int, epochs: int | None, categories: list[str]
) -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    training = pd.read_csv(training_path)
    columns = list(training)
    gapped = [column for column in columns if column not in categories and training[column].isna().any()]
    marks = {column + EMPTY: training[column].isna() for column in gapped}
    filled = training.fillna(training[gapped].median().to_dict()).assign(**marks)
    filled[categories] = filled[categories].astype("string").fillna(EMPTY).astype(object)
    model = getattr(ctgan, name)(**({} if epochs is None else {"epochs": epochs}))
    model.set_random_state(seed)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # its first use loads much of torch
    start = time.perf_counter()
    model.fit(filled, [*categories, *marks])
    print(time.perf_counter() - start)
    synthetic = model.sample(rows)
    for column in gapped:
        synthetic[column] = synthetic[column].mask(synthetic[column + EMPTY].astype(bool))
    synthetic[columns].mask(synthetic[columns].eq(EMPTY)).to_csv(synthetic_path, index=False)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
