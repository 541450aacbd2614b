"""Rescales probabilities and spreads so that they hold on rows that the networks were not trained on."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import betaincinv, ndtri, stdtrit
from torch import Tensor

from latentia.arrays import Floats
from latentia.families.supervised.likelihood import Likelihood
from latentia.tables.notes import counted

MOST_ROWS = 50_000
# Priors that centre on no change, so that a few withheld rows cannot undo what many training rows taught.
LOG_GAIN_SD = 0.3
SHIFT_SD = 0.3
# Below this many labels, the coverage of one fit's intervals is too uncertain to go unsaid.
FEW_LABELS = 100


class FairOutputs:
    """Outputs for each half of the withheld rows, from the epoch that was best for the other half.

    The epoch that is best for all of them flatters them, and in a small table would make intervals far too narrow.
    """

    def __init__(self, rows: int, width: int, device: torch.device) -> None:
        self.outputs = torch.zeros(rows, width, device=device)
        self.best = torch.full((2,), torch.inf, device=device)

    def offer(self, outputs: Tensor, losses: Tensor) -> None:
        totals = torch.stack([half.sum() for half in losses.tensor_split(2)])
        for kept, offered, is_better in zip(
            self.outputs.tensor_split(2), outputs.tensor_split(2), (totals < self.best).flip(0), strict=True
        ):
            kept.copy_(torch.where(is_better, offered, kept))
        torch.minimum(self.best, totals, out=self.best)


def calibrate(likelihood: Likelihood, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The `gain` and `shift` for which `gain * outputs + shift` is likeliest. Means stay as they are."""
    stride = 1 + len(outputs) // MOST_ROWS
    outputs, labels = outputs[::stride].double(), labels[::stride].double()
    means, log_sds, factors, _, *level_logits = likelihood.blocks
    is_free = ~likelihood.known()
    is_free[means] = False
    # A categorical target's levels share one gain: its temperature.
    gain_of = torch.arange(likelihood.width)
    for block in level_logits:
        gain_of[block] = block.start
    # Spreads turn about their mean, so that a gain changes only how much they differ between rows.
    pivot = torch.zeros(likelihood.width, dtype=torch.float64)
    spreads = [*log_sds, *factors]
    pivot[spreads] = outputs[:, spreads].mean(dim=0)

    def adjustment(point: Tensor) -> tuple[Tensor, Tensor]:
        log_gain, shift = point.view(2, -1) * is_free
        gain = (LOG_GAIN_SD * log_gain[gain_of]).exp()
        return gain, SHIFT_SD * shift + (1 - gain) * pivot

    def objective(values: Floats) -> tuple[float, Floats]:
        point = torch.tensor(values, requires_grad=True)
        gain, shift = adjustment(point)
        loss = (point.square().sum() / 2 - likelihood.log_density(gain * outputs + shift, labels).sum()) / len(labels)
        return loss.item(), torch.autograd.grad(loss, point)[0].numpy()

    start = torch.zeros(2 * likelihood.width, dtype=torch.float64).numpy()
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-6})
    gain, shift = adjustment(torch.tensor(best.x))
    counts = (labels == labels).sum(dim=0)[likelihood.numeric].numpy()
    shift[log_sds] += torch.from_numpy(np.log(_widening(counts))) * is_free[log_sds]
    return gain.float(), shift.float()


def _widening(counts: NDArray[np.int64]) -> Floats:
    """A spread that few labels estimate needs Student's limits. This gives a normal the same ones at 90%."""
    return stdtrit(np.maximum(counts - 1, 1), 0.95) / ndtri(0.95)


def coverage_doubts(likelihood: Likelihood, labels: Tensor) -> list[str]:
    """Limits set by n labels hold a share of new rows that is Beta(0.9 (n + 1), 0.1 (n + 1)), whatever their law."""
    counts = (labels == labels).sum(dim=0).tolist()
    return [
        f"The limits of {likelihood.targets[at].name} rest on {counted(counts[at], 'withheld label')}, so its 90% "
        f"interval may hold as little as {betaincinv(0.9 * (counts[at] + 1), 0.1 * (counts[at] + 1), 0.025):.0%} of "
        "new rows. More rows would settle it."
        for at in likelihood.numeric
        if counts[at] < FEW_LABELS and not likelihood.targets[at].sd
    ]
