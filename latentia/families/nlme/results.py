"""Lays results out as tables, in the order of the input."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.arrays import Ints
from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.simulation import Simulation
from latentia.language.expressions import names_in
from latentia.solver.design import Design
from latentia.tables.columns import require_column

Columns = dict[str, Any]


def file_order(design: Design) -> Ints:
    """The samples, which are grouped by subject, as they came in the table."""
    return np.argsort(design.events.table.index.to_numpy()[design.observations.row], kind="stable")


def identify(design: Design, rows: Ints) -> Columns:
    events = design.events
    ids = pd.Categorical.from_codes(events.subject[rows], pd.Index(events.ids, dtype="str"), validate=False)
    return {"row": events.table.index.to_numpy()[rows], "ID": ids, "TIME": events.time[rows]}


def copied(design: Design, names: list[str], rows: Ints) -> Columns:
    table = design.events.table
    return {name: table[require_column(table, name, "it is to be copied")].array.take(rows) for name in names}


def copied_by_subject(design: Design, names: list[str]) -> Columns:
    """Each subject's first value."""
    table, subject = design.events.table, design.events.subject
    columns = {name: table[require_column(table, name, "it is to be copied")] for name in names}
    return {name: cells.groupby(subject).first().array for name, cells in columns.items()}


def telling_columns(design: Design) -> list[str]:
    """Those that tell the responses apart, such as DVID."""
    conditions = (response.when for response in design.model.responses if response.when)
    names = dict.fromkeys(name.name for condition in conditions for name in names_in(condition))
    return [
        name for name in names if name.upper() not in ("ID", "TIME", *map(str.upper, design.model.observed_columns))
    ]


def table_of(own: Columns, *asked: Columns) -> pd.DataFrame:
    """`asked` holds the columns that the user named."""
    columns = dict(own)
    for extra in asked:
        for name, values in extra.items():
            if name not in columns:
                columns[name] = values
            elif not pd.Series(columns[name]).astype(object).equals(pd.Series(values).astype(object)):
                raise InputError(f"The result has a column {name} of its own. Rename yours, or leave it out.")
    return pd.DataFrame(columns, copy=False)


def predicted(individuals: Individuals, asked: Columns, keep: list[str]) -> pd.DataFrame:
    """`asked` holds more columns, with a value for each sample."""
    design, seen, order = individuals.design, individuals.design.observations, file_order(individuals.design)
    own: Columns = {
        "DV": seen.value,
        "PRED": individuals.typical_moments[:, 0],
        "IPRED": individuals.moments[:, 0],
        "IWRES": individuals.weighted_residuals,
        "CWRES": individuals.conditional_residuals(),
    }
    if len(design.model.responses) > 1:
        own["response"] = np.array([*design.model.response_labels, None])[seen.response]
    if seen.censored.any():
        own["CENS"] = seen.censored
    own, asked = ({name: values[order] for name, values in columns.items()} for columns in (own, asked))
    return table_of(identify(design, seen.row[order]) | own, asked, copied(design, keep, seen.row[order]))


def simulated(simulation: Simulation, keep: list[str]) -> Result:
    """One row for each replicate and sample row. A value under the model's `lloq` is that limit, with CENS 1."""
    design, seen = simulation.design, simulation.design.observations
    order = file_order(design)
    is_first = np.diff(seen.row[order], prepend=-1) != 0
    firsts, place = order[is_first], np.empty(len(order), np.int64)
    place[order] = np.cumsum(is_first) - 1
    simulation.runtime.require_room_for(simulation.replicates * len(firsts))

    names, has_limit = design.model.observed_columns, not np.isnan(seen.limit).all()
    values = np.full((len(names), simulation.replicates, len(firsts)), np.nan)
    is_under = np.zeros(values.shape, np.int8)
    outputs = np.empty((len(simulation.outputs), simulation.replicates, len(firsts)))
    done = undefined = 0
    for block in simulation.blocks():
        span = slice(done, done := done + len(block.values))
        undefined += int((~np.isfinite(block.values) & (seen.response >= 0)).sum())
        for k in range(len(names)):
            own = slice(None) if len(names) == 1 else seen.column == k
            drawn = block.values[:, own]
            values[k, span][:, place[own]] = (
                np.where(drawn < seen.limit[own], seen.limit[own], drawn) if has_limit else drawn
            )
            if has_limit:
                is_under[k, span][:, place[own]] = drawn < seen.limit[own]
        outputs[:, span] = block.outputs[:, firsts].transpose(2, 0, 1)

    rows = np.tile(seen.row[firsts], simulation.replicates)
    columns = {"replicate": np.repeat(np.arange(1, simulation.replicates + 1), len(firsts))} | identify(design, rows)
    columns |= copied(design, telling_columns(design), rows)
    for k, name in enumerate(names):
        columns[name] = values[k].ravel()
        if has_limit:
            columns["CENS" if len(names) == 1 else f"{name}_CENS"] = is_under[k].ravel()
    asked = dict(zip(simulation.outputs, outputs.reshape(len(outputs), len(rows)), strict=True))
    warning = f"{undefined:,} values are empty, since the model gives no finite number there, as in the log of 0."
    return Result(table_of(columns, asked, copied(design, keep, rows)), {"warnings": [warning]} if undefined else {})
