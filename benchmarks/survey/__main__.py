"""Times every verb of every family through HTTP, the client and the command line, and checks each answer. Linux only.

python -m benchmarks.survey --only nlme "gmm fit" assess --sizes usual --interfaces http --output cells.csv
"""

import argparse
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.serving import fresh_service, megabytes, wait_until_idle
from benchmarks.survey.interfaces import INTERFACES
from benchmarks.survey.report import markdown
from benchmarks.survey.runner import Cell, Runner
from benchmarks.survey.workloads import FAMILIES, SIZES, Family
from latentia.client import LatentiaWarning


def chosen(phrases: list[str]) -> list[Family]:
    """Each family with the workloads whose names have all the words of one of the phrases."""

    def is_asked(name: str) -> bool:
        return any(set(phrase.split()) <= set(name.split()) for phrase in phrases)

    return [replace(f, workloads=[w for w in f.workloads if is_asked(f"{f.name} {w.name}")]) for f in FAMILIES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="families, verbs, both in quotes, or start-up")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--output", type=Path, help="a .csv or .json file for every cell")
    asked = parser.parse_args()
    for phrase in asked.only:
        if phrase != "start-up" and not any(family.workloads for family in chosen([phrase])):
            parser.error(f"No work is called {phrase}. Name a family or a verb.")
    warnings.simplefilter("ignore", LatentiaWarning)
    start = time.perf_counter()
    with TemporaryDirectory() as folder, fresh_service(folder, settles=False) as api:
        seconds, peak = time.perf_counter() - start, max(megabytes(folder, "VmHWM").values())
        wait_until_idle(folder)
        runner = Runner(api, folder)
        cells = [Cell("start-up", "serve", "usual", "cli", seconds, peak_mb=peak), runner.help()]
        for family in chosen(asked.only):
            cells += runner.cells(family, asked.sizes, asked.interfaces)
    table = pd.DataFrame(cells)
    if asked.output:
        is_json = asked.output.suffix == ".json"
        asked.output.write_text(table.to_json(orient="records", indent=1) if is_json else table.to_csv(index=False))
    print(markdown(table))
    if faults := [f"{c.family} {c.work}, {c.size}, {c.interface}: {c.fault}" for c in cells if c.fault]:
        sys.exit("\n".join(["", "Wrong or failed:", *faults]))


if __name__ == "__main__":
    main()
