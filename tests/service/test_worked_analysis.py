import re
import subprocess
import sys
from pathlib import Path

from tests.service.harness import environment

SCRIPT = Path(__file__).parents[2] / "examples" / "warfarin_dose.py"


def test_the_warfarin_analysis_ends_in_a_dose_that_its_estimates_bear_out(service, tmp_path):
    settings = environment(url=str(service.base_url).rstrip("/"), api_key=service.settings.key())
    ran = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    typical = {name: float(value) for name, value in re.findall(r"(tv\w+) +([\d.]+)", ran.stdout)}
    dose = int(re.search(r"Recommended start: (\d+) mg", ran.stdout)[1])
    # At steady state the mean concentration is the dose rate over the clearance.
    activity = typical["tve0"] / (1 + dose / 24 / typical["tvcl"] / typical["tvec50"])
    assert 25 < activity < 45
    forecast, lower, upper = map(int, re.search(r"will be (\d+)% \((\d+) to (\d+)\)", ran.stdout).groups())
    assert 0 < lower < forecast < upper < 100
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [f"warfarin-{c}.png" for c in ("gof", "npde", "vpc")]
