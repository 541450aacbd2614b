"""A network's outputs as the joint distribution of the targets."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from latentia.arrays import Floats
from latentia.distributions.categorical import Bernoulli, Categorical
from latentia.distributions.normal import Normal
from latentia.families.supervised.targets import TargetCoding
from latentia.networks.arithmetic import TENSORS

NORMAL, BERNOULLI, CATEGORICAL = Normal(), Bernoulli(), Categorical()
LEAST_LOG_SD = -9.0
# Keeps the correlation matrix of targets that are copies of each other invertible in float32.
RIDGE = 1e-4
MOST_PULL = 1e3


class Likelihood:
    """The outputs are, in order: means, log standard deviations, correlation factors, binary logits, and then each
    categorical target's logits. Labels are [rows, targets], with NaN where empty.
    """

    def __init__(self, targets: Sequence[TargetCoding], device: torch.device | str = "cpu") -> None:
        def positions(*distributions: str) -> list[int]:
            return [at for at, target in enumerate(targets) if target.distribution in distributions]

        self.targets = targets
        # Correlated targets come first, so that they are a slice.
        self.numeric = sorted(positions("normal", "lognormal"), key=lambda at: targets[at].covariance != "full")
        self.binary, self.categorical = positions("bernoulli"), positions("categorical")
        self.correlated = sum(target.covariance == "full" for target in targets)
        self.pairs = torch.tril_indices(self.correlated, self.correlated, -1, device=device)
        levels = [len(targets[at].column.levels) for at in self.categorical]
        self.sizes = [len(self.numeric), len(self.numeric), self.pairs.shape[1], len(self.binary), *levels]
        self.width = sum(self.sizes)
        self.numeric_at, self.binary_at = (
            torch.tensor(at, dtype=torch.long, device=device) for at in (self.numeric, self.binary)
        )
        softplus = [targets[at].softplus for at in self.numeric]
        self.softplus = torch.tensor(softplus, device=device) if any(softplus) else None

    @property
    def blocks(self) -> list[range]:
        """Where each part lies among the outputs."""
        return [range(end - size, end) for size, end in zip(self.sizes, accumulate(self.sizes), strict=True)]

    def log_density(self, outputs: Tensor, labels: Tensor, *, reweighted: bool = True) -> Tensor:
        """Of each row's filled labels together."""
        means, log_sds, factors, logits, *level_logits = outputs.split_with_sizes(self.sizes, dim=1)
        filled, labels = labels == labels, labels.nan_to_num()
        terms = []
        if self.numeric:
            seen = filled[:, self.numeric_at]
            residuals, variances = labels[:, self.numeric_at] - self._means(means), self._variances(log_sds)
            if reweighted and residuals.requires_grad:
                # Same loss, but every row pulls its mean as if all had the batch's variance. Otherwise the rows that
                # are fitted worst are given a wide variance, lose their pull, and are never fitted.
                weights = (variances / variances.log().mean(dim=0).exp()).detach().clamp(max=MOST_PULL)
                residuals = residuals.detach().lerp(residuals, weights)
            if self.correlated > 1:
                residuals, variances = self._conditioned(residuals, variances, factors, seen)
            terms.append(NORMAL.log_density(TENSORS, residuals, (0.0, variances)) * seen)
        if self.binary:
            log_p = BERNOULLI.parameters(TENSORS, logit=logits)
            terms.append(torch.where(labels[:, self.binary_at] == 1, log_p[1], log_p[0]) * filled[:, self.binary_at])
        for at, own in zip(self.categorical, level_logits, strict=True):
            terms.append(own.log_softmax(dim=1).gather(1, labels[:, at, None].long()) * filled[:, at, None])
        return torch.cat(terms, dim=1).sum(dim=1)

    def normals(self, outputs: Tensor) -> dict[int, tuple[Floats, Floats]]:
        """Each numeric target's means and standard deviations."""
        means, log_sds, *_ = outputs.split_with_sizes(self.sizes, dim=1)
        moments = zip(self._means(means).T.numpy(), self._variances(log_sds).sqrt().T.numpy(), strict=True)
        return dict(zip(self.numeric, moments, strict=True))

    def probabilities(self, outputs: Tensor) -> dict[int, Floats]:
        """Each other target's probabilities, [rows, levels]."""
        _, _, _, logits, *level_logits = outputs.split_with_sizes(self.sizes, dim=1)
        binary = torch.stack(list(BERNOULLI.parameters(TENSORS, logit=logits.T)), dim=2).exp()
        own = [*binary, *(block.softmax(dim=1) for block in level_logits)]
        return {at: block.numpy() for at, block in zip(self.binary + self.categorical, own, strict=True)}

    def correlations(self, outputs: Tensor) -> Tensor:
        """[rows, correlated, correlated]"""
        return self._correlations(outputs.split_with_sizes(self.sizes, dim=1)[2])

    def draw(self, outputs: Tensor, replicates: int, rng: np.random.Generator) -> Floats:
        """Labels, [replicates, rows, targets]."""
        labels = np.empty((replicates, len(outputs), len(self.targets)))
        noise = rng.standard_normal((replicates, len(outputs), len(self.numeric)))
        if self.correlated > 1:
            roots = torch.linalg.cholesky(self.correlations(outputs)).numpy()
            noise[..., : self.correlated] = np.einsum("nij,rnj->rni", roots, noise[..., : self.correlated])
        for place, (at, (mean, sd)) in enumerate(self.normals(outputs).items()):
            labels[..., at] = mean + sd * noise[..., place]
        for at, probabilities in self.probabilities(outputs).items():
            log_p = list(np.log(np.maximum(probabilities.T, np.finfo(float).tiny)))
            for replicate in labels:
                replicate[:, at] = CATEGORICAL.draw(rng, log_p) - CATEGORICAL.first_level
        return labels

    def start(self, labels: Floats) -> tuple[Tensor, Tensor]:
        """The outputs that fit these labels without any input, and which of them may depend on the inputs."""
        outputs, varies = np.zeros(self.width), np.ones(self.width, bool)
        means, log_sds, _, logits, *level_logits = self.blocks
        for at, mean, log_sd in zip(self.numeric, means, log_sds, strict=True):
            target = self.targets[at]
            if target.softplus:
                level = max(float(np.nanmean(labels[:, at])), 0.1)
                outputs[mean] = level + np.log(-np.expm1(-level))
            outputs[log_sd] = np.log(target.sd / target.scale) if target.sd else 0.0
            varies[log_sd] = target.covariance != "fixed"
        for at, logit in zip(self.binary, logits, strict=True):
            outputs[logit] = np.log((1 + np.sum(labels[:, at] == 1)) / (1 + np.sum(labels[:, at] == 0)))
        for at, block in zip(self.categorical, level_logits, strict=True):
            counts = np.bincount(labels[~np.isnan(labels[:, at]), at].astype(np.intp), minlength=len(block))
            outputs[block] = np.log((1 + counts) / (1 + counts.max()))
        return torch.tensor(outputs, dtype=torch.float32), torch.tensor(varies)

    def known(self) -> Tensor:
        """Which outputs the user has given."""
        known = torch.zeros(self.width, dtype=torch.bool)
        known[self.blocks[1]] = torch.tensor([self.targets[at].sd is not None for at in self.numeric], dtype=torch.bool)
        return known

    def _means(self, outputs: Tensor) -> Tensor:
        return outputs if self.softplus is None else torch.where(self.softplus, functional.softplus(outputs), outputs)

    def _variances(self, log_sds: Tensor) -> Tensor:
        return (2 * log_sds.clamp(min=LEAST_LOG_SD)).exp()

    def _correlations(self, factors: Tensor) -> Tensor:
        identity = torch.eye(self.correlated, dtype=factors.dtype, device=factors.device)
        root = identity.repeat(len(factors), 1, 1)
        root[:, self.pairs[0], self.pairs[1]] = factors.clamp(-5, 5).sinh()
        root = functional.normalize(root, dim=2)
        return (1 - RIDGE) * root @ root.mT + RIDGE * identity

    def _conditioned(
        self, residuals: Tensor, variances: Tensor, factors: Tensor, seen: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each correlated residual and variance given the filled ones before it, which makes them independent."""
        count = self.correlated
        seen, sds = seen[:, :count], variances[:, :count].sqrt()
        identity = torch.eye(count, dtype=factors.dtype, device=factors.device)
        # Cutting an empty label's ties to the others leaves them their marginal distribution.
        root = torch.linalg.cholesky_ex(
            torch.where(seen[:, None] & seen[..., None], self._correlations(factors), identity)
        ).L
        white = torch.linalg.solve_triangular(root, (residuals[:, :count] / sds)[..., None], upper=False)[..., 0]
        sds = sds * root.diagonal(dim1=1, dim2=2)
        return torch.cat([white * sds, residuals[:, count:]], dim=1), torch.cat([sds**2, variances[:, count:]], dim=1)
