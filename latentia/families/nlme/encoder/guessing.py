"""The trained `SetNetwork` in NumPy, so that serving loads no torch."""

from collections.abc import Mapping

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.families.nlme.encoder.layout import NOTES, READINGS
from latentia.inference.small_matrices import factorise, solve_lower, solve_upper
from latentia.solver.lanes import entry

ROWS_IN_CACHE = 1024


def guess(weights: Mapping[str, Floats], features: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """[subjects, clusters, latents] and each subject's risk, from features [samples, features]."""
    said = _through(weights, "sample", features)
    size = said.shape[1] - READINGS - NOTES
    summary = np.empty((len(counts), size * (READINGS + 1) + NOTES + 1), np.float32)
    _summarise(said, counts, summary, np.empty((size + READINGS, size)), np.empty(NOTES))
    out = _through(weights, "subject", summary)
    return summary[:, None, : size * READINGS : READINGS] + out[:, :-1].reshape(len(counts), -1, size), out[:, -1]


def _through(weights: Mapping[str, Floats], network: str, rows: Floats) -> Floats:
    names = sorted(name.removesuffix("bias") for name in weights if name.startswith(network) and name.endswith("bias"))
    *hidden, last = ((np.ascontiguousarray(weights[name + "weight"].T), weights[name + "bias"]) for name in names)
    out = np.empty((len(rows), len(last[1])), np.float32)
    for start in range(0, len(rows), ROWS_IN_CACHE):
        block = rows[start : start + ROWS_IN_CACHE]
        for weight, bias in hidden:
            block = block @ weight
            _activate(block, bias)
        out[start : start + ROWS_IN_CACHE] = block @ last[0] + last[1]
    return out


@entry
def _activate(block: Floats, bias: Floats) -> None:
    for i in range(len(block)):
        for j in range(len(bias)):
            block[i, j] = max(block[i, j] + bias[j], np.float32(0))


@entry
def _summarise(said: Floats, counts: Ints, summary: Floats, sums: Floats, notes: Floats) -> None:
    """The first rows of `sums` become the precision of the regression, and the others its right-hand sides."""
    (sites, size), at = sums.shape, 0
    readings = sites - size
    for subject in range(len(counts)):
        out, end = summary[subject], at + counts[subject]
        for i in range(sites):
            for j in range(min(i + 1, size)):
                total = 1.0 * (i == j)
                for sample in range(at, end):
                    total += float(said[sample, i]) * said[sample, j]
                sums[i, j] = total
        for k in range(len(notes)):
            notes[k] = 0
        for sample in range(at, end):
            for k in range(len(notes)):
                notes[k] += said[sample, sites + k]
        for k in range(len(notes)):
            out[size * (readings + 1) + k] = notes[k] / (counts[subject] + 1)
        for j in range(size):
            out[size * readings + j] = np.log(sums[j, j])
        out[-1], at = np.log(counts[subject] + 1.0), end

        factorise(sums[:size])
        for k in range(readings):
            solve_lower(sums[:size], sums[size + k])
            solve_upper(sums[:size], sums[size + k])
            for j in range(size):
                out[j * readings + k] = sums[size + k, j]
