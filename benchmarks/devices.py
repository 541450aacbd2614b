"""Times a fit with default settings on a GPU and on two CPU threads, in one run.

python -m benchmarks.devices FILE SPEC [FILE SPEC ...], where SPEC is JSON such as '{"family": "vae"}'
"""

import sys
import time
from pathlib import Path

from pydantic import TypeAdapter

from latentia.families import family
from latentia.families.specs import Spec
from latentia.runtime import Runtime
from latentia.tables.reading import read_table

RUNTIMES = [Runtime(threads=2, device="cpu"), Runtime(threads=2, device="cuda")]


def main() -> None:
    print("| Family | File | CPU | GPU | Ratio | Validation loss, CPU | GPU |\n|---|---|---|---|---|---|---|")
    for file, text in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        spec, data = TypeAdapter(Spec).validate_json(text), read_table(Path(file).read_bytes()).frame
        seconds, losses = [], []
        for runtime in RUNTIMES:
            # A worker has loaded its libraries before its first job.
            family(spec.family).fit(spec.model_copy(update={"epochs": 1}), data, 0, runtime)
            start = time.perf_counter()
            losses.append(family(spec.family).fit(spec, data, 1, runtime).summary["validation_loss"])
            seconds.append(time.perf_counter() - start)
        cells = [*(f"{x:.1f} s" for x in seconds), f"{seconds[0] / seconds[1]:.1f}", *(f"{x:.4g}" for x in losses)]
        print(f"| `{spec.family}` | {Path(file).name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
