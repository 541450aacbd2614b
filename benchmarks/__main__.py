"""Runs the benchmarks of speed in turn, each on a fresh service. Its options go to those that have an R peer."""

import subprocess
import sys

from benchmarks.population_fits import options_of

WITH_R = ("population_fits", "simulations")
OTHERS = ("latency", "cores", "mixture", "supervised", "survey")

options_of(__doc__)
failed = []
for name in WITH_R + OTHERS:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}", *(sys.argv[1:] if name in WITH_R else [])]
    ).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
