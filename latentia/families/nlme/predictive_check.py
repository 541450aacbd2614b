"""The visual predictive check of a model on a table."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.arrays import Floats, Ints
from latentia.checks.vpc import visual_predictive_check
from latentia.checks.vpc_chart import vpc_chart
from latentia.distributions.categorical import Categorical
from latentia.errors import DataError, InputError
from latentia.families.base import Result
from latentia.families.nlme.individuals import cluster_shares, read_samples
from latentia.families.nlme.simulation import Simulation
from latentia.families.options import VpcOptions
from latentia.inference.parameters import Population
from latentia.runtime import Runtime
from latentia.solver import readouts
from latentia.solver.batch import Batch
from latentia.solver.design import Design
from latentia.solver.timeline import counting
from latentia.tables.columns import find_column, require_column
from latentia.tables.rows import row_at

MAX_SIMULATED_SAMPLES = 2_000_000_000


def predictive_check(design: Design, population: Population, options: VpcOptions, runtime: Runtime) -> Result:
    model, seen = design.model, design.observations
    if options.replicates * len(seen.row) > MAX_SIMULATED_SAMPLES:
        raise InputError(f"The check would simulate more than {MAX_SIMULATED_SAMPLES:,} samples. Use fewer replicates.")
    x = _per_sample(design, options.x, population, runtime)
    strata = pd.DataFrame(
        {name: _per_sample(design, name, population, runtime) for name in options.stratify}, index=range(len(x))
    )
    observed = np.where(
        seen.is_fitted, np.where(seen.censored == 0, seen.value, np.copysign(np.inf, -seen.censored)), np.nan
    )
    if (lost := pd.isna(x) & seen.is_fitted).any():
        message = "it has no value, so the sample has no bin. Fill it in, or leave the row out with `where`."
        raise DataError(message, row_at(design.events.table, seen.row[lost.argmax()]), options.x)

    source, level = _expand_levels(design)
    is_indicator = ~np.isnan(level)
    x, strata = x[source], strata.iloc[source].reset_index(drop=True)
    if len(model.responses) > 1 or is_indicator.any():
        labels = pd.Series(model.response_labels).iloc[seen.response[source]].reset_index(drop=True)
        strata.insert(
            0, "response", labels.mask(is_indicator, labels + ", level " + np.nan_to_num(level).astype(int).astype(str))
        )

    def expanded(values: Floats) -> Floats:
        if not is_indicator.any():
            return values
        return np.where(
            is_indicator & ~np.isnan(values[..., source]), values[..., source] == level, values[..., source]
        )

    typical = typical_values(design, population, readouts.moments, runtime) if options.prediction_corrected else None
    simulation, limit = (
        Simulation(design, [population], options.replicates, options.drawn_seed, runtime),
        _limits(design),
    )
    observed = expanded(observed)
    table = visual_predictive_check(
        x=x,
        observed=observed,
        strata=strata,
        simulated=(expanded(block.values) for block in simulation.blocks()),
        quantiles=options.quantiles,
        bins=options.bins,
        typical=None if typical is None else typical[source],
        limit=None if limit is None else limit[source],
        is_indicator=is_indicator,
    )
    y_title = " / ".join(model.observed_columns) + (", prediction-corrected" if options.prediction_corrected else "")
    # Corrected points would need the bins' own factors, and raw ones would mislead.
    points = None if options.prediction_corrected else strata.assign(x=x, y=observed)[~is_indicator]
    chart = vpc_chart(table, points=points, x_title=options.x, y_title=y_title, strata=list(strata.columns))
    return Result(table, {"replicates": options.replicates}, chart)


def _expand_levels(design: Design) -> tuple[Ints, Floats]:
    """The quantiles of a category say nothing, so each sample of one is repeated as an indicator of each level.

    Gives the sample behind each entry, and its level or NaN.
    """
    draws = [response.draw for response in design.model.responses]
    counts = np.array([draw.list_length or 1 for draw in draws])[design.observations.response]
    source, place = counting(counts)
    is_choice = np.array([isinstance(draw.distribution, Categorical) for draw in draws])
    return source, np.where(is_choice[design.observations.response[source]], place + 1.0, np.nan)


def typical_values(design: Design, population: Population, readout: Any, runtime: Runtime) -> Floats:
    """The first output at every sample, with the latents at 0, in each subject's likeliest cluster."""
    count = design.subject_count
    inputs = population.typical_inputs(count)
    if design.model.cluster:
        inputs[:, -1] += cluster_shares(
            Batch(design, np.arange(count), runtime, with_tangents=False), inputs, population.weights
        ).argmax(axis=1)
    return read_samples(design, inputs, readout, runtime, with_tangents=False, weights=population.weights)[:, 0]


def _per_sample(design: Design, name: str, population: Population, runtime: Runtime) -> Any:
    table, rows = design.events.table, design.observations.row
    variables = design.model.names - {covariate.name for covariate in design.model.covariates}
    if name not in table.columns and name in variables:
        return typical_values(design, population, readouts.Variables((name,)), runtime)
    if not find_column(table, name):
        if name.upper() in ("TIME", "TAD"):
            return _per_sample(design, "t" if name.upper() == "TIME" else "tad", population, runtime)
        if name.upper() == "PRED":
            return typical_values(design, population, readouts.moments, runtime)
    cells = table[require_column(table, name, "the check is binned or stratified by it")]
    # A baseline covariate is often written on a subject's first row alone.
    by_subject = cells.groupby(design.events.subject)
    if cells.hasnans and (by_subject.nunique() <= 1).all():
        cells = by_subject.transform("first")
    return cells.to_numpy()[rows]


def _limits(design: Design) -> Floats | None:
    """The model's limits; or, for a response whose censored samples all have one limit, that."""
    seen = design.observations
    is_below = seen.is_fitted & (seen.censored == 1)
    limits = np.where(is_below, seen.value, seen.limit)
    for response in np.unique(seen.response[is_below]):
        own = seen.response == response
        if len(found := np.unique(seen.value[own & is_below])) == 1:
            limits[own & np.isnan(limits)] = found[0]
        elif np.isnan(limits[own & seen.is_fitted]).any():
            raise InputError(
                "The censored samples have several limits. Give every sample's limit with `lloq=` in the model."
            )
    return None if np.isnan(limits).all() else limits
