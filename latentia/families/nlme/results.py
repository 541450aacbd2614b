"""Lays results out as tables, in the order of the input."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from latentia.arrays import Ints
from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.nlme.individuals import Individuals
from latentia.families.nlme.simulation import Block, Simulation
from latentia.language.expressions import names_in
from latentia.solver.design import Design
from latentia.tables.cells import TEXT
from latentia.tables.column_types import as_text
from latentia.tables.columns import require_column
from latentia.tables.frames import cells_of, frame_of

Columns = dict[str, Any]


def file_order(design: Design) -> Ints:
    """The samples, which are grouped by subject, as they came in the table."""
    return np.argsort(design.events.table.index.to_numpy()[design.observations.row], kind="stable")


def identify(design: Design, rows: Ints) -> Columns:
    events = design.events
    ids = as_text(pa.array(events.ids, TEXT).take(events.subject[rows]))
    return {"row": events.table.index.to_numpy(np.int32)[rows], "ID": ids, "TIME": events.time[rows]}


def copied(design: Design, names: list[str], rows: Ints) -> Columns:
    table = design.events.table
    return {name: cells_of(table, require_column(table, name, "it is to be copied")).take(rows) for name in names}


def copied_by_subject(design: Design, names: list[str]) -> Columns:
    """Each subject's first value."""
    table, subject = design.events.table, design.events.subject
    columns = {name: table[require_column(table, name, "it is to be copied")] for name in names}
    return {name: cells.groupby(subject).first().values for name, cells in columns.items()}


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
    arrays = {name: cells if _is_typed(cells) else pd.Series(cells).values for name, cells in columns.items()}
    return frame_of(arrays, len(next(iter(arrays.values()))))


def _is_typed(cells: Any) -> bool:
    return (
        cells.dtype.kind in "fiub" if isinstance(cells, np.ndarray) else isinstance(cells, pd.arrays.ArrowStringArray)
    )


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
    design, seen, runtime = simulation.design, simulation.design.observations, simulation.runtime
    order = file_order(design)
    is_first = np.diff(seen.row[order], prepend=-1) != 0
    firsts, place = order[is_first], np.empty(len(order), np.int64)
    place[order] = np.cumsum(is_first) - 1
    runtime.require_room_for(simulation.replicates * len(firsts))
    names, has_limit = design.model.observed_columns, not np.isnan(seen.limit).all()
    # For each observed column, the sample on each row, or -1.
    sources = np.full((len(names), len(firsts)), -1)
    sources[seen.column, place] = np.arange(len(place))
    done = undefined = 0

    @cache
    def repeated(replicates: int) -> tuple[Columns, Columns]:
        rows = np.tile(seen.row[firsts], replicates)
        return identify(design, rows) | copied(design, telling_columns(design), rows), copied(design, keep, rows)

    def lay_out(block: Block) -> pd.DataFrame:
        nonlocal done, undefined
        undefined += int(np.count_nonzero(~np.isfinite(block.values) & (seen.response >= 0)))
        numbers = np.arange(done + 1, (done := done + len(block.values)) + 1, dtype=np.int32)
        own, kept = repeated(len(numbers))
        columns = {"replicate": numbers.repeat(len(firsts))} | own
        for name, source in zip(names, sources, strict=True):
            drawn = block.values.take(source, axis=1)
            drawn[:, source < 0] = np.nan
            columns[name] = (np.maximum(drawn, np.fmax(seen.limit[source], -np.inf)) if has_limit else drawn).ravel()
            if has_limit:
                is_under = drawn < seen.limit[source]
                columns["CENS" if len(names) == 1 else f"{name}_CENS"] = is_under.astype(np.int8).ravel()
        asked = {name: block.outputs[:, firsts, k].ravel() for k, name in enumerate(simulation.outputs)}
        return table_of(columns, asked, kept)

    blocks = simulation.blocks()
    table = runtime.last_of(map(lay_out, blocks if runtime.on_rows else [Block.joined(list(blocks), axis=0)]))
    warning = f"{undefined:,} values are empty, since the model gives no finite number there, as in the log of 0."
    return Result(table, {"warnings": [warning]} if undefined else {})
