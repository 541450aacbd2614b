"""Runs a kernel over rows of data, one run to a lane. A run is a subject at one set of inputs."""

from typing import NamedTuple

import numpy as np

from latentia.arrays import Floats, Ints
from latentia.solver.lanes import LANES, NO_WEIGHTS, call, entry, workspace
from latentia.solver.machine_code import MachineCode

NO_ROWS = np.empty((0, 0))


class Spans(NamedTuple):
    """For each run: where its rows lie in the data, how many they are, and where their results go."""

    first: Ints
    length: Ints
    at: Ints


def map_rows(
    code: MachineCode,
    runs: Ints,
    spans: Spans,
    inputs: Floats,
    data: Floats,
    given: Floats,
    out: Floats,
    sums: Floats,
    weights: Floats = NO_WEIGHTS,
) -> None:
    """The kernel reads a run's `inputs` and a row of `data` and of `given`. It fills `out` and adds to `sums`."""
    work = workspace(sum(table.shape[1] for table in (inputs, data, given, out, sums)), weights)
    _map_rows(code.addresses[0], runs, spans, inputs, data, given, out, sums, work, np.full((2, LANES), -1))


@entry
def _map_rows(
    address: int,
    runs: Ints,
    spans: Spans,
    inputs: Floats,
    data: Floats,
    given: Floats,
    out: Floats,
    sums: Floats,
    work: Floats,
    cursors: Ints,
) -> None:
    data_row = inputs.shape[1]
    given_row = data_row + data.shape[1]
    out_row = given_row + given.shape[1]
    sums_row = out_row + out.shape[1]
    waiting = 0
    while True:
        busy = False
        for lane in range(LANES):
            while cursors[0, lane] < 0 and waiting < len(runs):
                run = runs[waiting]
                waiting += 1
                if spans.length[run] > 0:
                    cursors[0, lane], cursors[1, lane] = run, 0
                    for k in range(inputs.shape[1]):
                        work[k, lane] = inputs[run, k]
                    for k in range(sums.shape[1]):
                        work[sums_row + k, lane] = sums[run, k]
            run, row = cursors[0, lane], cursors[1, lane]
            if run >= 0:
                busy = True
                first, at = spans.first[run] + row, spans.at[run] + row
                for k in range(data.shape[1]):
                    work[data_row + k, lane] = data[first, k]
                for k in range(given.shape[1]):
                    work[given_row + k, lane] = given[at, k]
        if not busy:
            return
        call(address, work, (0, data_row, given_row, out_row, sums_row))
        for lane in range(LANES):
            run, row = cursors[0, lane], cursors[1, lane]
            if run < 0:
                continue
            at = spans.at[run] + row
            for k in range(out.shape[1]):
                out[at, k] = work[out_row + k, lane]
            cursors[1, lane] = row + 1
            if row + 1 == spans.length[run]:
                cursors[0, lane] = -1
                for k in range(sums.shape[1]):
                    sums[run, k] = work[sums_row + k, lane]
