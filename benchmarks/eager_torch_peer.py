"""The model of `neural-ode`, written by hand in eager torch and fitted by Adam on the variational bound.

All subjects are solved at once, by fixed Runge-Kutta steps. `AsWritten` solves the model's three equations. `Decoder`
is tuned further: it has the kinetics in closed form, so that its loop holds the network alone.
"""

import time
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

STEP = 0.5  # of the solver; every sample is on a multiple of it
LATENTS = 5  # eta_ka, eta_v, z0, z[1] and z[2], each divided by its standard deviation
OUTPUT_SCALE = 3.0  # a fast change of the response, per unit of time
LEARNING_RATE = 0.02
HALF_LIFE = 1000  # of the learning rate, in iterations
CHECK_EVERY = 50
STARTS = {"tvka": 0.4, "tvcl": 1, "tvv": 1.1, "baseline": 0.4, "baseline_sd": 0.3, "pk_sd": 0.05, "pd_sd": 0.2}


@dataclass(frozen=True)
class Trial:
    since_dose: Tensor  # [half steps, subjects, doses], 0 before the dose
    given: Tensor  # [subjects, doses]
    amounts: Tensor
    values: Tensor  # [steps, subjects, 2] for pk and pd, NaN where there is no sample
    truth: Tensor

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Trial":
        table = table.assign(subject=pd.factorize(table["ID"])[0])
        doses, samples = table[table["EVID"] == 1], table[table["EVID"] == 0]
        doses = doses.assign(number=doses.groupby("subject").cumcount())
        given, amounts = (doses.pivot_table(name, "subject", "number").fillna(0).to_numpy() for name in ("TIME", "AMT"))
        steps = (samples["TIME"] / STEP).to_numpy()
        if (steps % 1).any():
            raise ValueError(f"The peer needs samples at multiples of {STEP}.")
        values = np.full((int(steps.max()) + 1, len(given), 2, 2), np.nan)
        response = (samples["DVID"] == "pd").astype(int)
        values[steps.astype(int), samples["subject"], response] = samples.reindex(columns=["DV", "TRUTH"])
        since_dose = (np.arange(2 * len(values) - 1)[:, None, None] * STEP / 2 - given).clip(0)
        return cls(*(torch.tensor(array) for array in (since_dose, given, amounts, values[..., 0], values[..., 1])))


class Decoder(nn.Module):
    def __init__(self, training: Trial) -> None:
        super().__init__()
        starts = STARTS | {"ka_sd": 0.1**0.5, "v_sd": 0.1**0.5}
        self.logs = nn.Parameter(torch.tensor(list(starts.values())).log())
        self.first, self.second, self.last = nn.Linear(5, 8), nn.Linear(8, 8), nn.Linear(8, 1)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)
        columns = training.values.flatten(0, 1).numpy()
        self.centre, self.scale = torch.tensor(np.nanmean(columns, 0)), torch.tensor(np.nanstd(columns, 0))
        self.double()

    def forward(self, trial: Trial, latents: Tensor) -> Tensor:
        """From [draws, subjects, LATENTS] to [draws, steps, subjects, 2]."""
        tvka, clearance, tvv, baseline, baseline_sd, _, _, ka_sd, v_sd = self.logs.exp()
        ka, volume = tvka * (ka_sd * latents[..., :1]).exp(), tvv * (v_sd * latents[..., 1:2]).exp()
        ke, since = clearance / volume, trial.since_dose[:, None]
        cp = (trial.amounts * ka / volume / (ka - ke) * ((-ke * since).exp() - (-ka * since).exp())).sum(-1, True)

        # All of the first layer but the state's own part is known before the loop.
        weight = self.first.weight
        of_state = weight[:, 1] / self.scale[1]
        known = (cp - self.centre[0]) / self.scale[0] * weight[:, 0] + latents[..., 2:] @ weight[:, 2:].T
        drives = (known + self.first.bias - self.centre[1] * of_state).unbind()

        last = OUTPUT_SCALE * self.last.weight, OUTPUT_SCALE * self.last.bias

        def change(at: int, state: Tensor) -> Tensor:
            return functional.linear(self.second(torch.addcmul(drives[at], state, of_state).tanh()).tanh(), *last)

        states = [baseline * (baseline_sd * latents[..., 2:3]).exp()]
        for at in range(0, len(drives) - 1, 2):
            state = states[-1]
            k1 = change(at, state)
            k2 = change(at + 1, state.add(k1, alpha=STEP / 2))
            k3 = change(at + 1, state.add(k2, alpha=STEP / 2))
            k4 = change(at + 2, state.add(k3, alpha=STEP))
            states.append(state.add((k1 + k4).add(k2 + k3, alpha=2), alpha=STEP / 6))
        return torch.cat([cp[::2], torch.stack(states)], -1).transpose(0, 1)

    def residuals(self, trial: Trial, latents: Tensor) -> Tensor:
        """Standardised, as [draws, subjects, samples], with 0 where there is no sample."""
        errors = (self(trial, latents) - trial.values.nan_to_num()) * trial.values.isfinite() / self.logs[5:7].exp()
        return errors.transpose(1, 2).flatten(2)

    def negative_bound(self, trial: Trial, means: Tensor, factors: Tensor) -> Tensor:
        """With a full normal posterior for each subject, a pair of opposite draws, and the prior on the weights."""
        log_sds = factors.diagonal(dim1=1, dim2=2) - 1
        lower = factors.tril(-1) + log_sds.exp().diag_embed()
        offsets = (lower @ torch.randn_like(means)[..., None])[..., 0]
        misfit = self.residuals(trial, torch.stack([means + offsets, means - offsets])).square().sum() / 4
        spreads = (trial.values.isfinite().sum((0, 1)) * self.logs[5:7]).sum()
        divergence = (means.square().sum() + lower.square().sum()) / 2 - log_sds.sum()
        prior = sum(layer.weight.square().sum() for layer in (self.first, self.second, self.last)) / 2
        return misfit + spreads + divergence + prior


class AsWritten(Decoder):
    def forward(self, trial: Trial, latents: Tensor) -> Tensor:
        tvka, clearance, tvv, baseline, baseline_sd, _, _, ka_sd, v_sd = self.logs.exp()
        ka, volume = tvka * (ka_sd * latents[..., 0]).exp(), tvv * (v_sd * latents[..., 1]).exp()

        def rates(states: Tensor) -> Tensor:
            depot, central, response = states.unbind(-1)
            seen = torch.stack([cp := central / volume, response], -1)
            inputs = torch.cat([(seen - self.centre) / self.scale, latents[..., 2:]], -1)
            change = OUTPUT_SCALE * self.last(self.second(self.first(inputs).tanh()).tanh())[..., 0]
            return torch.stack([-(absorbed := ka * depot), absorbed - clearance * cp, change], -1)

        sampled = STEP * np.arange(len(trial.values))
        times, into_depot = np.union1d(sampled, trial.given), torch.eye(3, dtype=torch.float64)[0]
        states = functional.pad(baseline * (baseline_sd * latents[..., 2:3]).exp(), (2, 0))
        path = [states]
        for start, end in pairwise(times):
            states = states + (trial.amounts * (trial.given == start)).sum(1, keepdim=True) * into_depot
            k1 = rates(states)
            k2 = rates(states.add(k1, alpha=(end - start) / 2))
            k3 = rates(states.add(k2, alpha=(end - start) / 2))
            k4 = rates(states.add(k3, alpha=end - start))
            states = states.add((k1 + k4).add(k2 + k3, alpha=2), alpha=(end - start) / 6)
            path += [states] * bool(end in sampled)
        _, central, response = torch.stack(path, 1).unbind(-1)
        return torch.stack([central / volume[:, None], response], -1)


@torch.no_grad()
def held_out_rmse(decoder: Decoder, test: Trial) -> float:
    """At each subject's mode, found by Gauss-Newton steps with a line search."""
    subjects, identity = torch.arange(len(test.amounts)), torch.eye(LATENTS, dtype=torch.float64)
    modes = torch.zeros(len(subjects), LATENTS, dtype=torch.float64)
    shifts, shares = 1e-6 * torch.cat([0 * identity[:1], identity]), torch.tensor([0, 0.03, 0.1, 0.3, 1])
    for _ in range(12):
        residuals = decoder.residuals(test, modes + shifts[:, None])
        slopes = (residuals[1:] - residuals[0]).transpose(0, 1) / 1e-6
        gradient = (slopes @ residuals[0, ..., None])[..., 0] + modes
        tried = modes - shares[:, None, None] * torch.linalg.solve(slopes @ slopes.mT + identity, gradient)
        losses = decoder.residuals(test, tried).square().sum(-1) + tried.square().sum(-1)
        modes = tried[losses.argmin(0), subjects]
    return float((decoder(test, modes[None])[0] - test.truth).square().nanmean().sqrt())


def fit(
    kind: type[Decoder], training: pd.DataFrame, test: pd.DataFrame, target: float, patience: float
) -> tuple[float, float]:
    """The seconds until the held-out RMSE first meets the target, or patience ends, and the best RMSE by then.

    Measuring the RMSE is not timed.
    """
    torch.set_num_threads(1)  # more are slower on tensors this small
    torch.manual_seed(1)
    trial, held_out = Trial.of(training), Trial.of(test)
    decoder = kind(trial)
    means = nn.Parameter(torch.zeros(len(trial.amounts), LATENTS, dtype=torch.float64))
    factors = nn.Parameter(torch.zeros(len(trial.amounts), LATENTS, LATENTS, dtype=torch.float64))
    optimiser = torch.optim.Adam([*decoder.parameters(), means, factors], LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5 ** (1 / HALF_LIFE))
    seconds, best = 0.0, np.inf
    while seconds < patience and best > target:
        start = time.perf_counter()
        for _ in range(CHECK_EVERY):
            optimiser.zero_grad()
            decoder.negative_bound(trial, means, factors).backward()
            optimiser.step()
            schedule.step()
        seconds += time.perf_counter() - start
        best = min(best, held_out_rmse(decoder, held_out))
    return seconds, best
