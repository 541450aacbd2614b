"""How much more a subject's rows say together than one of them says alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from latentia.arrays import Floats
from latentia.families.supervised.likelihood import Likelihood


@dataclass(frozen=True)
class Evidence:
    """Bayes' rule for k rows that are worth k / (1 + (k - 1) overlap) independent ones.

    An overlap of 1 leaves the mean of their outputs as it is, and 0 adds up what each says beyond the `baseline`.
    """

    baseline: Tensor  # the outputs that ignore the inputs
    overlap: Tensor  # for each target

    @classmethod
    def learn(cls, likelihood: Likelihood, baseline: Tensor, means: Tensor, sizes: Tensor, labels: Tensor) -> Self:
        """From withheld subjects. If each has one row, nothing can be learned and the overlap stays at 1."""
        start = cls(baseline.double(), torch.ones(len(likelihood.targets), dtype=torch.float64))

        def objective(values: Floats) -> tuple[float, Floats]:
            overlap = torch.tensor(values, requires_grad=True)
            outputs = replace(start, overlap=overlap).combined(likelihood, means.double(), sizes)
            loss = -likelihood.log_density(outputs, labels.double(), reweighted=False).mean()
            return loss.item(), torch.autograd.grad(loss, overlap)[0].numpy()

        bounds = [(0, 1)] * len(start.overlap)
        best = minimize(objective, np.ones(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds)
        return replace(start, overlap=torch.tensor(best.x))

    def combined(self, likelihood: Likelihood, outputs: Tensor, sizes: Tensor) -> Tensor:
        """`outputs` is the mean over each subject's rows, and `sizes` counts them."""
        sizes = sizes.clamp(min=1)[:, None]
        worth = sizes / (1 + (sizes - 1) * self.overlap)
        means, log_sds, factors, *logits = outputs.split(likelihood.sizes, dim=1)
        priors = self.baseline.split(likelihood.sizes)[3:]
        owners = [likelihood.binary, *([at] for at in likelihood.categorical)]
        logits = [prior + worth[:, at] * (own - prior) for own, prior, at in zip(logits, priors, owners, strict=True)]

        # Labels are standardised, so a number's prior is N(0, 1). A given `sd` or a softplus mean is only averaged.
        numeric = [likelihood.targets[at] for at in likelihood.numeric]
        is_averaged = torch.tensor([bool(target.sd or target.softplus) for target in numeric], dtype=torch.bool)
        worth = worth[:, likelihood.numeric].masked_fill(is_averaged, 1)
        sharpening = 1 + (worth - 1) * (1 - (2 * log_sds).exp()).clamp(min=0)
        return torch.cat([means * worth / sharpening, log_sds - sharpening.log() / 2, factors, *logits], dim=1)
