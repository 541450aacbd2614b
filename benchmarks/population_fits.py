"""Times FOCEI fits over HTTP, on models that the service has not seen, beside nlmixr2.

python -m benchmarks.population_fits [--data DIR] [--rscript COMMAND] [--patience SECONDS] [CASE ...]
"""

import argparse
import shlex
import statistics
import subprocess
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd

from benchmarks.serving import fresh_service, timed_fit, upload

HERE = Path(__file__).parent
BUNDLED = {"theophylline": "theophylline", "warfarin-pkpd": "warfarin"}
CASES = [*BUNDLED, "oral-1cmt", "oral-1cmt-mm", "oral-2cmt"]
REPEATS = 5


def model_text(case: str) -> str:
    if case in BUNDLED:
        return (files("latentia") / "examples" / f"{BUNDLED[case]}.model").read_text()
    return (HERE / "models" / f"{case}.model").read_text()


def simulated_trial(api: httpx.Client, code: str, subjects: int = 120) -> bytes:
    """One dose and then a daily week, at four dose levels, with 58 samples to a subject."""
    profile = np.array([0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 6, 8, 12, 16, 20, 24, 36, 48, 60, 71.9])
    times = np.concatenate([profile, 72 + profile[:14], 72 + 24 * np.arange(1, 7) - 0.1, 216 + profile])
    doses = np.append(0, 72 + 24 * np.arange(7.0))
    one = pd.concat([pd.DataFrame({"TIME": doses, "AMT": 1, "EVID": 1}), pd.DataFrame({"TIME": times, "EVID": 0})])
    one = one.sort_values("TIME", kind="stable")
    design = one.iloc[np.tile(np.arange(len(one)), subjects)].assign(ID=np.repeat(np.arange(subjects) + 1, len(one)))
    design["AMT"] *= 5000 * 2 ** (design["ID"] % 4)
    body = {"model": {"family": "nlme", "code": code}, "values": {"prop_sd": 0.2, "lv": 4.2, "lka": 0}}
    model = api.post("/v1/models", json=body).raise_for_status().json()["id"]
    body = {"dataset": upload(api, design.to_csv(index=False).encode()), "seed": 1}
    drawn = api.post(f"/v1/models/{model}/simulate", json=body).raise_for_status().json()["rows"]
    design.loc[design["EVID"].to_numpy() == 0, "DV"] = [row["DV"] for row in drawn]
    return design.to_csv(index=False).encode()


def table(api: httpx.Client, case: str, folder: Path | None) -> bytes:
    if folder:
        return (folder / case / "data.csv").read_bytes()
    if case in BUNDLED:
        return (files("latentia") / "examples" / f"{BUNDLED[case]}.csv").read_bytes()
    return simulated_trial(api, model_text(case))


def time_latentia(api: httpx.Client, case: str, content: bytes) -> tuple[float, float]:
    dataset = upload(api, content)
    # One more variable makes it a new model each time, to be compiled afresh.
    specs = [{"family": "nlme", "code": f"{model_text(case)}\nunseen = {k}"} for k in range(REPEATS)]
    fits = [timed_fit(api, dataset, spec) for spec in specs]
    summary = fits[0][0]["summary"]
    if not (summary["converged"] and all(parameter["se"] for parameter in summary["parameters"].values())):
        raise RuntimeError(f"The fit of {case} is not complete: {summary['warnings']}")
    return statistics.median(seconds for _, seconds in fits), summary["ofv"]


def time_nlmixr2(rscript: str, case: str, content: bytes, patience: float) -> tuple[float, float | None]:
    """With no objective if it was stopped."""
    with TemporaryDirectory() as folder:
        (Path(folder) / "data.csv").write_bytes(content)
        command = [*shlex.split(rscript), str(HERE / "nlmixr2.R"), str(HERE / "models" / f"{case}.R"), "data.csv"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as peer:
            assert peer.stdout
            if not any(line.startswith("STARTED") for line in peer.stdout):
                raise RuntimeError("R could not load nlmixr2.")
            try:
                output = peer.communicate(timeout=patience)[0]
            except subprocess.TimeoutExpired:
                peer.kill()
                return patience, None
    if "FINISHED" not in output:
        raise RuntimeError(output[-2000:])
    seconds, objective = output.rpartition("FINISHED")[2].split()[:2]
    return float(seconds), float(objective)


def options_of(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--data", type=Path, help="a folder of CASE/data.csv; by default, bundled or simulated tables")
    parser.add_argument("--rscript", default="Rscript", help="a command that runs R with nlmixr2")
    parser.add_argument("--patience", type=float, default=300, help="seconds after which nlmixr2 is stopped")
    return parser.parse_args()


def main() -> None:
    options = options_of(__doc__)
    with fresh_service() as api:
        tables = {case: table(api, case, options.data) for case in options.cases}
        ours = {case: time_latentia(api, case, content) for case, content in tables.items()}
    print("| Case | Latentia | nlmixr2 | Ratio | Objective | nlmixr2's |\n|---|---|---|---|---|---|")
    for case, (seconds, objective) in ours.items():
        peer_seconds, peer_objective = time_nlmixr2(options.rscript, case, tables[case], options.patience)
        over, reached = ("over ", "stopped") if peer_objective is None else ("", f"{peer_objective:.2f}")
        cells = f"{seconds:.2f} s", f"{over}{peer_seconds:.1f} s", f"{over}{peer_seconds / seconds:.0f}"
        print(f"| `{case}` | {' | '.join(cells)} | {objective:.2f} | {reached} |", flush=True)


if __name__ == "__main__":
    main()
