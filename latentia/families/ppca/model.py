"""The ppca family."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from latentia.errors import DataError, InputError, LimitError
from latentia.families.gaussian.density import Fit, search_sizes
from latentia.families.gaussian.layout import Layout, Rows
from latentia.families.gaussian.model import CELLS_AT_ONCE, Estimate, GaussianModel
from latentia.families.gaussian.summary import listed
from latentia.families.ppca.complete import LEAST_DIAGONAL_NOISE, CompleteFitter, Scatter
from latentia.families.ppca.density import FactorDensity, fit_logits
from latentia.families.ppca.factors import Factors
from latentia.families.ppca.incomplete import IncompleteFitter
from latentia.families.specs import PpcaSpec
from latentia.features.column import Column
from latentia.runtime import Runtime

MOST_SHORTER_SIDE = 5_000
MOST_CHOSEN_LATENTS = 50
MOST_MOMENTS = 50_000_000
# Standard deviations further apart than this are taken to be in different units.
LIKE_SPREADS = 10
LARGEST_LATENT = 1e6


class PpcaModel(GaussianModel):
    @classmethod
    def check_size(cls, spec: PpcaSpec, numeric: list[Column], rows: int) -> None:
        width, size = len(numeric), spec.latent_dim or 1
        if width < 2:
            raise DataError(
                f"A ppca model needs two or more columns of numbers or dates that vary, and there are {width}. "
                "Add some, or use the gmm or vae family, which also model categories alone."
            )
        if min(rows, width) > MOST_SHORTER_SIDE:
            raise LimitError(f"Rows and numeric columns may not both pass {MOST_SHORTER_SIDE:,}. Use fewer of either.")
        if size >= width:
            raise InputError(
                f"`latent_dim` must be less than the {width:,} numeric columns. Lower it, or leave it out."
            )
        if size > rows - 2:
            raise DataError(f"There are too few rows: {rows:,}, for `latent_dim` {size}. Add rows, or lower it.")
        if width * size**2 > MOST_MOMENTS and any(column.missing_share for column in numeric):
            most = int((MOST_MOMENTS / width) ** 0.5)
            raise LimitError(f"With {width:,} columns and empty cells, `latent_dim` is limited to {most}. Lower it.")

    @classmethod
    def estimate(
        cls, spec: PpcaSpec, layout: Layout, rows: Rows, rng: np.random.Generator, runtime: Runtime
    ) -> Estimate:
        shape, warnings = _noise_shape(spec, layout)
        fitter = (
            IncompleteFitter(rows.numbers, shape, spec, runtime)
            if any(column.missing_share for column in layout.numeric) and rows.numbers.isnan().any()
            else CompleteFitter(Scatter.of_rows(rows.numbers, runtime), shape, spec.max_iterations, runtime)
        )
        bics: dict[int, float] = {}
        if spec.latent_dim:
            fit = fitter.fit(spec.latent_dim)
        else:
            fit, bics = search_sizes(range(1, _most_chosen(spec, layout, len(rows)) + 1), fitter.fit, len(rows))
        factors = fit.density.on_principal_axes()
        whole = _with_categories(replace(fit, density=factors), rows, rng, runtime)
        # Categories have no say in the size, and shift every size's figure alike.
        shift = whole.bic(len(rows)) - fit.bic(len(rows))
        bics = {size: bic + shift for size, bic in bics.items()}
        return Estimate(whole, bics, warnings + _warnings(factors, layout, was_chosen=bool(bics)))

    @classmethod
    def density_from(cls, tensors: dict[str, Tensor], layout: Layout) -> FactorDensity:
        factors = Factors(tensors["mean"], tensors["loadings"], tensors["noise"], bool(tensors["is_isotropic"]))
        return FactorDensity(factors, [tensors[f"logits.{position}"] for position in range(len(layout.categories))])

    @property
    def embedding(self) -> list[str]:
        return cast(FactorDensity, self.density).latent_names

    def check_latents(self, latents: dict[str, float]) -> None:
        for name, value in latents.items():
            if name not in self.embedding:
                raise InputError(f"The model has no latent `{name}`. It has {listed(self.embedding)}.")
            if abs(value) > LARGEST_LATENT:
                raise InputError(f"`{name}` is standard normal, so {value:g} is out of reach. Give a value nearer 0.")

    def score_method(self, rows: Rows) -> str:
        return "plug-in" if (rows.numbers.isnan().any(1) & (rows.codes >= 0).any(1)).any() else "exact"


def _noise_shape(spec: PpcaSpec, layout: Layout) -> tuple[Tensor | None, list[str]]:
    """The ratios of the noise variances of standardised columns, or None if they are free; and warnings."""
    if spec.noise == "diagonal":
        return None, []
    scale = torch.from_numpy(layout.scale)
    # Among many columns in one unit, a few hardly vary.
    widest, narrow = int(scale.argmax()), int(scale.argsort()[len(scale) // 10])
    if spec.standardize is False or (spec.standardize is None and scale[widest] <= LIKE_SPREADS * scale[narrow]):
        return (scale.min() / scale).square(), []
    warning = (
        f"Column {layout.numeric[widest].name} spreads over {LIKE_SPREADS} times as far as "
        f"{layout.numeric[narrow].name}, so the noise is isotropic in standard deviations. "
        "If the columns share a unit, set `standardize` to false."
    )
    return torch.ones_like(scale), [] if spec.standardize else [warning]


def _most_chosen(spec: PpcaSpec, layout: Layout, rows: int) -> int:
    width = len(layout.numeric)
    # With a noise for each column, more factors than this would have more parameters than a covariance has.
    identified = int((2 * width + 1 - (8 * width + 1) ** 0.5) / 2) if spec.noise == "diagonal" else width - 1
    # Near one latent for each row, the likelihood runs away faster than BIC's penalty.
    return max(1, min(MOST_CHOSEN_LATENTS, identified, rows // 2))


def _with_categories(fit: Fit, rows: Rows, rng: np.random.Generator, runtime: Runtime) -> Fit:
    factors = fit.density
    if not rows.codes.shape[1]:
        return replace(fit, density=FactorDensity(factors, []))
    step = max(1, CELLS_AT_ONCE // FactorDensity(factors, []).cells_a_row)
    embedding = torch.cat([factors.posterior(numbers).means for numbers in rows.numbers.split(step)])
    density = FactorDensity(factors, [fit_logits(embedding, codes, rng, runtime) for codes in rows.codes.T])
    step = max(1, CELLS_AT_ONCE // density.cells_a_row)
    total = sum(float(density.log_density(rows[start : start + step]).sum()) for start in range(0, len(rows), step))
    return replace(fit, density=density, log_likelihood=total)


def _warnings(factors: Factors, layout: Layout, was_chosen: bool) -> list[str]:
    warnings = []
    if layout.categories:
        warnings.append(
            f"These categories follow the embedding but do not shape it, and are otherwise independent of one another: "
            f"{listed([column.name for column in layout.categories])}. The gmm and vae families model them jointly."
        )
    is_exact = (factors.noise < 10 * LEAST_DIAGONAL_NOISE).tolist()
    if all(is_exact) if factors.is_isotropic else any(is_exact):
        names = [column.name for column, exact in zip(layout.numeric, is_exact, strict=True) if exact]
        warnings.append(
            f"The latents explain {listed(names)} almost exactly. If some columns are computed from others, leave "
            "them out: they inflate the likelihood and the chosen size."
        )
    if was_chosen and factors.size == MOST_CHOSEN_LATENTS:
        warnings.append(f"BIC still fell at {factors.size} latents, where the search ends. `latent_dim` can be more.")
    return warnings
