"""Whether the memory of the API and the workers levels off over many models and requests. Linux only."""

import argparse
from importlib.resources import files
from itertools import cycle, islice
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from benchmarks.serving import fresh_service, megabytes, timed_fit, upload

EXAMPLES = files("latentia") / "examples"
READINGS = 10
MOST_GROWTH = 0.03  # over the second half of the run
ROWS = [{"ID": 1, "TIME": 0, "AMT": 300}, {"ID": 1, "TIME": 2, "DV": 7.5}]


def exercise(api: httpx.Client, dataset: str, number: int, requests: int) -> None:
    """A constant in the equations makes a model that both the API and a worker must compile anew."""
    code = (EXAMPLES / "theophylline.model").read_text().replace("central / v", f"central / (v + {number}e-6)")
    model, _ = timed_fit(api, dataset, {"family": "nlme", "code": code})
    path = f"/v1/models/{model['id']}"
    calls: list[tuple[str, str, Any, int]] = [
        ("POST", f"{path}/predict", {"rows": ROWS}, 200),
        ("POST", f"{path}/encode", {"rows": ROWS}, 200),
        ("POST", f"{path}/simulate", {"replicates": 2}, 200),
        ("POST", f"{path}/score", {"where": "ID == 1"}, 200),
        ("POST", f"{path}/predict", {"where": f"absent{number} > 0"}, 422),
        ("GET", f"/v1/datasets/{dataset}/rows", None, 200),
        ("GET", f"/v1/models/absent{number}", None, 404),
        ("GET", path, None, 200),
    ]
    for method, url, body, status in islice(cycle(calls), requests):
        if (reply := api.request(method, url, json=body)).status_code != status:
            raise RuntimeError(f"{method} {url} gave {reply.status_code}: {reply.text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2_000)
    parser.add_argument("--requests", type=int, default=100_000)
    asked = parser.parse_args()
    each, readings = asked.requests // asked.models, []
    with TemporaryDirectory() as folder, fresh_service(folder) as api:
        dataset = upload(api, (EXAMPLES / "theophylline.csv").read_bytes())
        for number in range(1, asked.models + 1):
            exercise(api, dataset, number, each)
            if number % (asked.models // READINGS) == 0:
                readings.append(megabytes(folder, "RssAnon"))
                sizes = ", ".join(f"{name}: {size:.0f} MB" for name, size in readings[-1].items())
                print(f"{number:,} models, {number * each:,} requests. {sizes}", flush=True)
    half, end = readings[READINGS // 2 - 1], readings[-1]
    if not end or half.keys() != end.keys():
        raise SystemExit("A process was restarted, which would hide a leak.")
    growth = {name: end[name] / half[name] - 1 for name in end}
    print("Growth over the second half:", ", ".join(f"{name}: {share:+.1%}" for name, share in growth.items()))
    if max(growth.values()) > MOST_GROWTH:
        raise SystemExit("The memory has not levelled off.")


if __name__ == "__main__":
    main()
