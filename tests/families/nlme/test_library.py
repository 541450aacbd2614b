import numpy as np
import pytest

from latentia.errors import InputError
from latentia.families.nlme.library import entries
from latentia.language.model import parse_model
from tests.support import estimates, example, fit, trial

TIMES = (0.1, 0.3, 0.6, 1, 1.5, 2, 3, 5, 8, 12, 18, 24, 36, 48, 72, 120)


def simulated(name):
    code, rate = entries()[name].code, -2 if "zero-order" in name else 0
    if name == "emax":
        return trial(code, "TIME,CONC\n" + "\n".join(f"{k},{c}" for k, c in enumerate((0, 0.3, 1, 2, 5, 12, 40))), 40)
    if name == "tumour-growth":
        return trial(code, "TIME\n" + "\n".join(map(str, range(0, 80, 6))), 40, EXPOSURE=[0, 30, 60, 100] * 10)
    kinds = range(1, len(parse_model(code).responses) + 1)
    samples = "\n".join(f"{time},.,.,{kind}" for time in TIMES for kind in kinds)
    return trial(code, f"TIME,AMT,RATE,DVID\n0,300,{rate},.\n{samples}", 40)


@pytest.mark.parametrize("name", entries())
def test_each_model_finds_its_own_start_in_any_units(name):
    data = simulated(name)
    reference = fit(entries()[name].code, data).summary
    # Time in other units, and values 1,000 times larger, leave the text's own values useless.
    rescaled = data.assign(TIME=data["TIME"] * 60, DV=data["DV"] * 1000)
    if name == "target-mediated":
        rescaled["AMT"] *= 1000
    summary = fit(None, rescaled, library=name).summary
    assert summary["converged"]
    gap = summary["ofv"] - 2 * summary["samples"] * np.log(1000) - reference["ofv"]
    # The end of a zero-order absorption crosses samples, which leaves a cluster of nearby optima.
    assert abs(gap) < (1 if "zero-order" in name else 0.02)


def test_a_library_fit_of_real_data_keeps_its_text():
    model = fit(None, example("theophylline")[1], library="oral-1cmt")
    assert (model.spec.code, model.spec.library) == (entries()["oral-1cmt"].code, None)
    assert estimates(model)["tvcl"] == pytest.approx(2.75, rel=0.05)


def test_an_unknown_name_lists_the_library():
    with pytest.raises(InputError, match="oral-2cmt"):
        fit(None, example("theophylline")[1], library="oral")
