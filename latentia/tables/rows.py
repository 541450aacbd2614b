from typing import SupportsIndex

import pandas as pd


def row_at(table: pd.DataFrame | pd.Series, position: SupportsIndex) -> int:
    """The number that the row at this position had in the input."""
    return int(table.index[int(position)])
