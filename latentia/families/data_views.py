"""The charts that suit a table, best first."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from latentia.checks import data_charts
from latentia.errors import InputError
from latentia.families.base import Result
from latentia.families.views import with_cautions
from latentia.tables.pictures import is_picture_column

MOST_PICTURE_COLUMNS = 4


@dataclass(frozen=True)
class DataView:
    title: str
    draw: Callable[[pd.DataFrame], data_charts.Drawn]

    def make(self, frame: pd.DataFrame) -> Result:
        table, chart, cautions = self.draw(frame)
        return with_cautions(Result(table, chart=chart), cautions)


def _picture_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    found = [(str(name), cells) for name, cells in frame.items() if is_picture_column(cells)]
    return dict(found[:MOST_PICTURE_COLUMNS])


def _samples(frame: pd.DataFrame) -> data_charts.Drawn:
    if not (columns := _picture_columns(frame)):
        raise InputError("The table holds no pictures. Ask for `distributions` or `profiles`.")
    return frame, data_charts.pictures(columns), []


DATA_VIEWS = {
    "profiles": DataView("Profiles", data_charts.profiles),
    "samples": DataView("Sample pictures", _samples),
    "distributions": DataView("Distributions", lambda frame: data_charts.distributions({"Data": frame})),
}


def suiting(frame: pd.DataFrame) -> list[str]:
    names = ["samples"] if _picture_columns(frame) else []
    with suppress(InputError):
        data_charts.samples_of(frame)
        return ["profiles", *names]
    return names + (["distributions"] if data_charts.countable_columns(frame) else [])
