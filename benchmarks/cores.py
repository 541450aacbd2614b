"""What a second core gives to a large fit and a large simulation, over HTTP. Linux only."""

import os
import statistics
from tempfile import TemporaryDirectory

from benchmarks.population_fits import model_text, simulated_trial
from benchmarks.serving import fresh_service, timed_fit, upload
from benchmarks.simulations import SIMULATED, UNSEEN, measure

SUBJECTS, REPLICATES, REPEATS = 1200, 100, 3


def seconds_on(cores: set[int]) -> dict[str, float]:
    """The client shares the service's cores."""
    os.sched_setaffinity(0, cores)
    found = {}
    with TemporaryDirectory() as folder, fresh_service(folder) as api:
        for case in SIMULATED:
            dataset = upload(api, simulated_trial(api, model_text(case), SUBJECTS))
            specs = ({"family": "nlme", "code": f"{model_text(case)}\nunseen = {next(UNSEEN)}"} for _ in range(REPEATS))
            found[f"Fit of `{case}`"] = statistics.median(timed_fit(api, dataset, spec)[1] for spec in specs)
            body = {"dataset": dataset, "replicates": REPLICATES, "seed": 1}
            for verb, name in (("simulate", "Simulation"), ("vpc", "VPC")):
                found[f"{name} of `{case}`"] = measure(api, folder, case, verb, body)[0]
    return found


def main() -> None:
    first, second = sorted(os.sched_getaffinity(0))[:2]
    one, two = seconds_on({first}), seconds_on({first, second})
    print("| Work | One core | Two | Ratio |\n|---|---|---|---|")
    for name in one:
        print(f"| {name} | {one[name]:.2f} s | {two[name]:.2f} s | {one[name] / two[name]:.2f} |")


if __name__ == "__main__":
    main()
