import re
import subprocess
import sys
from pathlib import Path

from tests.service.harness import environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def errors_of(script, service, folder):
    settings = environment(url=str(service.base_url).rstrip("/"), api_key=service.settings.key())
    ran = subprocess.run([sys.executable, EXAMPLES / script], cwd=folder, env=settings, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return {name: float(error) for name, error in re.findall(r"(\w+) +([\d.]+)$", ran.stdout, re.MULTILINE)}


def test_a_network_forecasts_better_than_the_wrong_equation(service, tmp_path):
    errors = errors_of("neural_pd.py", service, tmp_path)
    # The noise of one sample has a standard deviation of 0.5.
    assert errors["neural"] < min(0.5, errors["emax"] / 3)


def test_scans_improve_a_forecast(service, tmp_path):
    errors = errors_of("scan_covariate.py", service, tmp_path)
    # The noise alone gives 0.1.
    assert 0.1 < errors["with_scans"] < errors["without_scans"] / 2
