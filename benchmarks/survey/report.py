"""The cells as Markdown: a row for each workload, and then the worst gaps."""

import pandas as pd

from benchmarks.survey.cohort import DRAWS, EPOCHS, TRIALS
from benchmarks.survey.trial import REPLICATES, RESAMPLES, VPC_REPLICATES
from benchmarks.survey.workloads import FAMILIES, SIZES

MOST_GROWTH = 12
RANKED = 8
LEGEND = f"""\
Seconds over HTTP; First is the small input when the service first does this work. Client and CLI are what they add at
the usual size. Peak is the service's largest process, with the most that one grew in brackets. Peer is the time of
scikit-learn or pandas in process over ours by HTTP, at the usual and the large size: above 1, Latentia is faster.
Each side fits by its own defaults, and Latentia's fit must be about as good as the peer's, or better.
Each `nlme` fit compiles its model. It simulates {REPLICATES} replicates, {VPC_REPLICATES} for the VPC, and refits \
{RESAMPLES} resamples.
A `vae`, a `gan` and the {TRIALS} trials of the search, each one network, train for at most {EPOCHS} epochs.
`supervised` simulates {DRAWS} replicates."""


def figures(cells: pd.DataFrame) -> pd.DataFrame:
    """A row for each workload. What was not run is empty."""
    cells = cells.assign(name=cells["family"] + " " + cells["work"])
    names = cells["name"].unique()

    def seconds(size: str, interface: str) -> pd.Series:
        return cells.query("size == @size and interface == @interface").set_index("name")["seconds"].reindex(names)

    table = pd.DataFrame({size: seconds(size, "http") for size in ("first", *SIZES)}).astype(float)
    table["growth"] = table["large"] / table["usual"]
    for size in SIZES:
        table[f"peer {size}"] = seconds(size, "peer") / table[size]
        for interface in ("client", "cli"):
            table[f"{interface} {size}"] = seconds(size, interface) - table[size]
    return table.join(cells.query("size != 'first'").groupby("name")[["peak_mb", "rise_mb"]].max())


def shown(value: float, format: str) -> str:
    return "-" if pd.isna(value) else f"{value:{format}}"


def overview(table: pd.DataFrame) -> list[str]:
    lines = [
        "| Work | First | Small | Usual | Large | Large / usual | Client | CLI | Peak MB | Peer |",
        "|---" * 10 + "|",
    ]
    for name, row in table.iterrows():
        times = [shown(row[size], ".3f" if row[size] < 1 else ".1f") for size in ("first", *SIZES)]
        added = [shown(row["client usual"], "+.3f"), shown(row["cli usual"], "+.2f")]
        memory = f"{shown(row['peak_mb'], '.0f')} ({shown(row['rise_mb'], '+.0f')})"
        peer = ", ".join(f"{ratio:.2f}" for ratio in row[["peer usual", "peer large"]].dropna())
        lines.append(f"| {' | '.join([str(name), *times, shown(row['growth'], '.1f'), *added, memory, peer])} |")
    return lines


def gaps(table: pd.DataFrame) -> list[str]:
    def worst_size(prefix: str, sizes: tuple[str, ...] = SIZES) -> pd.DataFrame:
        return table[[f"{prefix} {size}" for size in sizes]].astype(float)

    rankings = {
        "Times the peer's time": ((1 / worst_size("peer", SIZES[1:])).max(axis=1), 1),
        f"Large / usual, over {MOST_GROWTH}": (table["growth"], MOST_GROWTH),
        "Seconds that the client adds": (worst_size("client").max(axis=1), 0),
        "Seconds that the CLI adds": (worst_size("cli").max(axis=1), 0),
        "Seconds that the first time adds": (table["first"] - table["small"], 0),
    }
    lines = ["| Gap, at its worst size | Worst first |", "|---|---|"]
    for title, (values, fine) in rankings.items():
        worst = values[values > fine].nlargest(RANKED)
        lines.append(f"| {title} | {', '.join(f'{name} {value:.3g}' for name, value in worst.items()) or '-'} |")
    return lines


def markdown(cells: pd.DataFrame) -> str:
    is_start = cells["family"] == "start-up"
    parts = [f"`latentia {cell.work}`: {cell.seconds:.2f} s." for cell in cells[is_start].itertuples()]
    parts = [" ".join(parts)]
    if not is_start.all():
        table = figures(cells[~is_start])
        ran = [family for family in FAMILIES if family.name in set(cells["family"])]
        sizes = "; ".join(f"{f.name} {' / '.join(f'{n:,}' for n in f.sizes.values())} {f.unit}" for f in ran)
        parts += ["\n".join(overview(table)), f"{LEGEND}\nSizes: {sizes}.", "\n".join(gaps(table))]
    return "\n\n".join(parts)
