"""The gmm family."""

from typing import cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from latentia.errors import DataError, InputError, LimitError
from latentia.families.gaussian.density import search_sizes
from latentia.families.gaussian.layout import Layout, Rows
from latentia.families.gaussian.model import Estimate, GaussianModel
from latentia.families.gaussian.summary import listed
from latentia.families.generative_charts import CLUSTERS
from latentia.families.gmm.fitting import MixtureFitter
from latentia.families.gmm.guards import LEAST_DEVIATION
from latentia.families.gmm.mixture import Mixture
from latentia.families.gmm.normals import Normals
from latentia.families.specs import GmmSpec
from latentia.families.views import View
from latentia.features.column import Column
from latentia.runtime import Runtime

MOST_FULL_COLUMNS = 300
MOST_CHOSEN_COMPONENTS = 30
MOST_INFLATION = 1e6
SKEW_SAMPLE = 2_000


class GmmModel(GaussianModel):
    @classmethod
    def check_size(cls, spec: GmmSpec, numeric: list[Column], rows: int) -> None:
        width, components = len(numeric), spec.components or 1
        if spec.covariance == "full" and width > MOST_FULL_COLUMNS:
            raise LimitError(
                f"A full covariance is limited to {MOST_FULL_COLUMNS} numeric columns, and there are {width:,}. "
                'Use `covariance: "diagonal"`, fewer `columns`, or the embedding of a ppca model.'
            )
        if components > _most_components(spec, width, rows):
            remedy = ', or use `covariance: "diagonal"`' if spec.covariance == "full" and width > 1 else ""
            raise DataError(
                f"There are too few rows: {rows:,}, for {components} components over {width:,} numeric columns. "
                f"Add rows, ask for fewer `components` or `columns`{remedy}."
            )

    @classmethod
    def estimate(
        cls, spec: GmmSpec, layout: Layout, rows: Rows, rng: np.random.Generator, runtime: Runtime
    ) -> Estimate:
        fitter = MixtureFitter(spec, rows, layout.level_counts, rng, runtime)
        bics: dict[int, float] = {}
        if spec.components:
            fit = fitter.fit(spec.components)
        else:
            # BIC misleads when the components have few rows each.
            supported = max(1, int(fitter.novelty.sum()) // fitter.enough_rows)
            sizes = range(1, min(MOST_CHOSEN_COMPONENTS, supported) + 1)
            rough, bics = search_sizes(sizes, fitter.fit_roughly, len(rows))
            fit = fitter.finish(rough.density)
            bics[len(fit.density.weights)] = fit.bic(len(rows))
        return Estimate(fit, bics, _warnings(fit.density, fitter, layout, was_chosen=bool(bics)))

    @classmethod
    def density_from(cls, tensors: dict[str, Tensor], layout: Layout) -> Mixture:
        levels = [tensors[f"levels.{position}"] for position in range(len(layout.categories))]
        return Mixture(tensors["weights"], Normals(tensors["means"], tensors["covariances"]), levels)

    @property
    def charts(self) -> dict[str, View]:
        return super().charts | CLUSTERS

    @property
    def embedding(self) -> list[str]:
        return cast(Mixture, self.density).probability_names

    def check_latents(self, latents: dict[str, float]) -> None:
        count = len(self.embedding)
        if any(name != "cluster" or value not in range(1, count + 1) for name, value in latents.items()):
            raise InputError(f"This mixture's only latent is `cluster`, a whole number from 1 to {count}.")


def _most_components(spec: GmmSpec, width: int, rows: int) -> int:
    """Each needs two rows, and the pooled covariance needs a row for each column besides one for each mean."""
    return min(rows // 2, rows - width * (spec.covariance == "full"))


def _warnings(mixture: Mixture, fitter: MixtureFitter, layout: Layout, was_chosen: bool) -> list[str]:
    warnings, sizes = [], (mixture.weights * len(fitter.rows)).tolist()
    small = [str(number) for number, size in enumerate(sizes, 1) if size < fitter.enough_rows]
    if small and len(sizes) > 1 and layout.numeric:
        warnings.append(
            f"These clusters have under {fitter.enough_rows} rows, so they borrow their spread from the others: "
            f"{listed(small)}. They may be outliers."
        )
    warnings += _column_warnings(mixture, fitter, layout)
    if len(sizes) > 1 and (skewed := _log_normal_columns(layout, fitter.rows)):
        warnings.append(
            f"These columns are skewed, and their logarithms are not: {listed(skewed)}. Some clusters may only trace "
            "their tails. To look for real groups, fit the logarithms."
        )
    if was_chosen and len(sizes) == MOST_CHOSEN_COMPONENTS:
        warnings.append(f"BIC still fell at {len(sizes)} components, where the search ends. `components` can be more.")
    return warnings


def _log_normal_columns(layout: Layout, rows: Rows) -> list[str]:
    values = pd.DataFrame(layout.in_units(rows[:: 1 + len(rows) // SKEW_SAMPLE].numbers))
    is_skewed = (values.skew() > 1.5) & (pd.DataFrame(np.log(values.where(values > 0))).skew().abs() < 0.5)
    return [column.name for column, has in zip(layout.numeric, is_skewed, strict=True) if has and column.low > 0]


def _column_warnings(mixture: Mixture, fitter: MixtureFitter, layout: Layout) -> list[str]:
    normals, least = mixture.normals, fitter.least_for(len(mixture.weights))
    is_narrow = (normals.variances.sqrt() < 1.01 * least).any(0)
    faults = {
        "Some clusters are defined by tied values of {}. Their spread is held at the column's resolution. "
        "If such a column is not what should group the rows, leave it out with `columns`.": (
            is_narrow & (least > LEAST_DEVIATION)
        ),
        "Extreme values of {} drown the spread of the others. Correct them, or leave their rows out with `where`.": (
            is_narrow & (least <= LEAST_DEVIATION)
        ),
    }
    if normals.is_full:
        filled = torch.from_numpy((~np.isnan(fitter.rows.numbers.numpy())).sum(axis=0))
        inflation = (normals.precisions.diagonal(dim1=1, dim2=2) * normals.variances).amin(0)
        faults |= {
            "Too few cells of {} are filled to learn their covariances, so their limits will be too narrow. "
            'Leave them out with `columns`, or use `covariance: "diagonal"`.': (
                filled < min(fitter.enough_rows, len(fitter.rows) // 2)
            ),
            "Each of {} follows almost exactly from other columns, which inflates the likelihood. "
            "Leave the computed ones out with `columns`.": inflation > MOST_INFLATION,
        }
    names = np.array([column.name for column in layout.numeric])
    return [text.format(listed(names[has.numpy()].tolist())) for text, has in faults.items() if has.any()]
