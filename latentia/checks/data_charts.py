"""Charts of a table with no model: subjects' profiles, the distribution of each column, and pictures."""

from base64 import b64encode
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from latentia.checks.charts import (
    MAX_POINTS,
    OUTER_BAND,
    OUTSIDE,
    SMALL,
    Spec,
    axis,
    axis_of_levels,
    colours,
    inline,
    labels,
    page,
    printable,
)
from latentia.checks.scatter_chart import finite_points
from latentia.errors import DataError
from latentia.features.kinds import FEW_VALUES, kind_of
from latentia.tables.columns import find_column, numbers, require_column
from latentia.tables.events import read_events
from latentia.tables.pictures import decode_pictures, encode_pictures, picture_shapes

MOST_PANELS, BINS = 24, 20
SHOWN_PICTURES, PICTURES_A_ROW, PICTURE_SIDE = 24, 8, 80
SHOWN_PAIRS, PAIRED_POINTS = 3, 400
OTHER_LEVELS = "(others)"
# A table, its chart, and what the chart leaves out.
Drawn = tuple[pd.DataFrame, Spec, list[str]]


def samples_of(frame: pd.DataFrame) -> pd.DataFrame:
    """The values that a fit would use. A `line` is a subject's record up to a reset."""
    events = read_events(frame)
    require_column(frame, "TIME", "a profile is drawn against it")
    values = numbers(events.table, require_column(frame, "DV", "a profile shows it"))
    lines = np.cumsum(events.is_reset | (np.diff(events.subject, prepend=-1) != 0))
    own = {"subject": events.subject, "line": lines, "x": events.time, "y": values, "censored": events.censored != 0}
    is_used = events.is_sample & ~events.is_ignored & np.isfinite(values)
    if not is_used.any():
        raise DataError("No sample has a value in DV, so there is no profile to draw. Add samples.")
    samples, rows = pd.DataFrame(own)[is_used].assign(response=""), events.table[is_used]
    for name in filter(None, (find_column(frame, name) for name in ("DVID", "CMT"))):
        if rows[name].nunique() > 1:
            return samples.assign(response=(printable(f"{name}: ") + labels(rows[name])).to_numpy())
    return samples


def profiles(frame: pd.DataFrame) -> Drawn:
    samples, cautions = samples_of(frame), []
    sizes = samples["subject"].value_counts(sort=False).sample(frac=1, random_state=0)
    if len(shown := sizes.index[sizes.cumsum() - sizes < 2 * MAX_POINTS]) < len(sizes):
        cautions.append(f"{len(shown):,} of {len(sizes):,} subjects are shown, chosen at random.")
    responses = list(samples[samples["subject"].isin(shown)].groupby("response", sort=False))
    if len(responses) > MOST_PANELS:
        cautions.append(f"Only the first {MOST_PANELS} of {len(responses):,} responses are shown.")
    faint = {"color": OUTER_BAND, "opacity": 0.6 if len(shown) < 50 else 0.25}
    panels = []
    for title, rows in responses[:MOST_PANELS]:
        layers: list[Spec] = [
            {"mark": {"type": "line", "strokeWidth": 1, **faint}, "encoding": {"detail": {"field": "line"}}},
            {"mark": {"type": "circle", "size": 16, **faint}},
        ]
        if rows["censored"].any():
            legend = {"symbolFillColor": OUTSIDE, "symbolStrokeWidth": 0}
            layers.append(
                {
                    "transform": [{"filter": "datum.censored"}],
                    "mark": {"type": "point", "filled": True, "color": OUTSIDE},
                    "encoding": {"shape": {"datum": "Censored, drawn at its limit", "legend": legend}},
                }
            )
        size = {"width": 680, "height": 360} if len(responses) == 1 else {"width": 380, "height": 250}
        data, encoding = inline(rows[["x", "y", "line", "censored"]]), {"x": axis("x", "TIME"), "y": axis("y", "DV")}
        panels.append(size | {"title": str(title), "data": data, "encoding": encoding, "layer": layers})
    return samples, page("Profiles", panels, columns=2), cautions


def countable_columns(frame: pd.DataFrame) -> list[str]:
    kinds = {str(name): kind_of(str(name), cells) for name, cells in frame.items() if cells.notna().any()}
    return [name for name, kind in kinds.items() if kind not in ("identifier", "text", "picture")]


def distributions(sources: dict[str, pd.DataFrame]) -> Drawn:
    """The sources have the same columns, and share their bins. A share is of a source's filled cells."""
    if not (names := countable_columns(next(iter(sources.values())))):
        raise DataError("Every column is empty, or holds identifiers, text or pictures. Add numbers or levels.")
    tables, panels = [], []
    for name in names[:MOST_PANELS]:
        shares = _shares({source: frame[name].dropna() for source, frame in sources.items()})
        tables.append(shares.assign(column=name))
        panels.append(_histogram(name, shares, list(sources)))
    if len(sources) > 1:
        panels += closest_pairs(sources)
    table = pd.concat(tables, ignore_index=True).reindex(columns=["column", "source", "level", "from", "to", "share"])
    cut = [f"Only the first {MOST_PANELS} of {len(names):,} columns are shown."] * (len(names) > MOST_PANELS)
    chart = page("Distributions", panels, columns=2 if len(panels) == 4 else 3)
    chart["resolve"]["scale"]["xOffset"] = "independent"
    return table, chart, cut


def closest_pairs(sources: dict[str, pd.DataFrame]) -> list[Spec]:
    """Panels of the measurements that are most correlated in the first source. Each column alone cannot show this."""
    measured = next(iter(sources.values())).iloc[:MAX_POINTS, :MOST_PANELS].select_dtypes("number")
    strengths = measured.loc[:, measured.nunique() > FEW_VALUES].corr("spearman").abs().fillna(0)
    pairs = sorted(combinations(strengths.columns, 2), key=lambda pair: -strengths[pair[0]][pair[1]])
    count, panels = min(PAIRED_POINTS, *map(len, sources.values())), []
    for x, y in pairs[:SHOWN_PAIRS]:
        points = pd.concat(
            finite_points(frame.sample(count, random_state=0), x, y).assign(group=name)
            for name, frame in sources.items()
        ).sample(frac=1, random_state=0)  # or the last source would hide the others
        encoding = {"x": axis("x", x), "y": axis("y", y), "color": colours(sources)}
        mark = {"type": "circle", "size": 12, "opacity": 0.55}
        panels.append(SMALL | {"data": inline(points), "mark": mark, "encoding": encoding})
    return panels


def pictures(sources: dict[str, pd.Series]) -> Spec:
    """Each is drawn anew as a thumbnail, so that no user's file reaches a browser or the renderer."""
    panels = []
    for source, cells in sources.items():
        filled = cells.dropna()
        if (chosen := filled.sample(min(len(filled), SHOWN_PICTURES), random_state=0)).empty:
            continue
        channels, *sides = picture_shapes(chosen).max(axis=0)
        height, width = (max(1, round(side * PICTURE_SIDE / max(sides))) for side in sides)
        files = encode_pictures(decode_pictures(chosen, channels=int(channels), height=height, width=width))
        row, place = np.divmod(np.arange(len(files)), PICTURES_A_ROW)
        urls = [f"data:image/png;base64,{b64encode(file).decode()}" for file in files]
        grid = pd.DataFrame({"x": place * (width + 4), "y": row * (height + 4), "url": urls})
        pixels: Spec = {name: {"field": name, "type": "quantitative", "scale": None, "axis": None} for name in "xy"}
        panels.append(
            {
                "title": printable(source),
                "width": PICTURES_A_ROW * (width + 4),
                "height": int(row[-1] + 1) * (height + 4),
                "data": inline(grid),
                "mark": {"type": "image", "width": width, "height": height, "align": "left", "baseline": "top"}
                | {"aria": False},
                "encoding": pixels | {"url": {"field": "url"}},
            }
        )
    return page("Sample pictures", panels, columns=1)


def _shares(sources: dict[str, pd.Series]) -> pd.DataFrame:
    sources = {name: _years(cells) if cells.dtype.kind == "M" else cells for name, cells in sources.items()}
    first, parts = next(iter(sources.values())), []
    if all(cells.dtype.kind in "fiu" for cells in sources.values()) and first.nunique() > 2:
        values = {name: cells.to_numpy(float)[np.isfinite(cells)] for name, cells in sources.items()}
        edges = _edges(np.concatenate(list(values.values())))
        for name, own in values.items():
            share = np.histogram(own, edges)[0] / max(len(own), 1)
            parts.append(pd.DataFrame({"source": name, "from": edges[:-1], "to": edges[1:], "share": share}))
        return pd.concat(parts)
    common = labels(first).value_counts().index[:FEW_VALUES]
    for name, cells in sources.items():
        levels = labels(cells)
        counts = levels.where(levels.isin(common), OTHER_LEVELS).value_counts(normalize=True)
        parts.append(pd.DataFrame({"source": name, "level": counts.index, "share": counts.to_numpy()}))
    return pd.concat(parts)


def _years(dates: pd.Series) -> pd.Series:
    return dates.dt.year + (dates.dt.day_of_year - 1) / (365 + dates.dt.is_leap_year)


def _edges(values: Any) -> Any:
    """Each bin of whole numbers holds equally many of them, or a flat distribution would look like a comb."""
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    if (values != np.rint(values)).any() or max(-low, high) >= 2**52:
        # Halved, since the range itself may be too large for a float.
        return 2 * np.linspace(low / 2, high / 2, BINS + 1)
    step = np.ceil((high - low + 1) / BINS)
    return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)


def _histogram(name: str, shares: pd.DataFrame, sources: list[str]) -> Spec:
    rows = shares.rename(columns={"source": "group", "level": "x", "from": "x", "share": "y"})
    y = {"field": "y", "type": "quantitative", "title": None, "stack": None, "axis": {"format": "%", "tickCount": 4}}
    encoding: Spec = {"y": y, "color": colours(sources) | ({"legend": None} if len(sources) == 1 else {})}
    if "to" in rows:
        encoding |= {"x": axis("x", name), "x2": {"field": "to"}, "y2": {"datum": 0}}
        if (rows["to"] % 1 == 0.5).all():
            encoding["x"]["axis"]["tickMinStep"] = 1
        if rows["x"].abs().between(1000, 9999).all():
            encoding["x"]["axis"] |= {"format": "~f", "labelOverlap": "greedy", "labelSeparation": 4}  # as for years
        mark = {"type": "rect", "opacity": 0.9 if len(sources) == 1 else 0.55}
    else:
        slant = 0 if rows["x"].drop_duplicates().str.len().sum() < 24 else -40
        encoding["x"] = axis_of_levels(name, labelAngle=slant, labelLimit=80)
        encoding["xOffset"] = {"field": "group"}
        mark = {"type": "bar", "opacity": 0.9 if len(sources) == 1 else 0.55}
    return SMALL | {"data": inline(rows), "mark": mark, "encoding": encoding}
