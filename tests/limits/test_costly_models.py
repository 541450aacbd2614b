import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
from anyio import CapacityLimiter
from scipy.linalg import expm

from app.computing import compute
from latentia.errors import CancelledError, LimitError
from latentia.families.nlme import model as nlme
from latentia.families.nlme.estimation import Estimation
from latentia.families.specs import NlmeSpec
from latentia.runtime import Runtime
from latentia.solver import readouts, steps
from latentia.solver.solution import Solution
from latentia.store.settings import Settings
from tests.limits.models import DOSED, OBSERVE, latents, lines, total
from tests.support import batch_and_inputs, table

# Each subject needs tens of thousands of steps.
OSCILLATING = "x' = 3e3 * y\ny' = -3e3 * x * (1 + 1e-9 * y)\n" + OBSERVE.format("x")


def test_a_stiff_pbpk_model_of_30_states_and_10_latents_is_solved():
    """Blood comes first, which is the worst order for a factorisation."""
    flows = 1e5 / np.arange(1, 30) ** 2
    code = latents(10) + f"blood' = {total('back{k}', 29)} - ({total('q{k}', 29)} + 1) * blood\n"
    for k, flow in enumerate(flows):
        code += f"q{k} = {flow} * exp(e{k % 10})\nback{k} = q{k} * x{k}\nx{k}' = q{k} * blood - back{k}\n"
    batch, inputs = batch_and_inputs(code + OBSERVE.format("blood"), DOSED)
    solution = Solution(batch, inputs)
    rates = np.diag([-1 - flows.sum(), *-flows])
    rates[0, 1:] = rates[1:, 0] = flows
    assert solution._journey.legs[-1].step == steps.IMPLICIT
    assert solution.read(readouts.moments)[:, 0] == pytest.approx([expm(rates * t)[0, 0] for t in (1, 4)], rel=1e-5)


def test_a_dense_stiff_system_is_refused_before_its_step_is_built():
    code = f"all = {total('x{k}', 100)}\n" + lines("x{k}' = 1e6 * (tanh(all / 200) - x{k})", 100) + OBSERVE.format("x0")
    with pytest.raises(LimitError, match="steps or more to build"):
        Solution(*batch_and_inputs(code, DOSED))


def test_a_deadline_stops_compiled_code():
    data = table("ID,TIME,AMT,DV\n" + lines("{k},0,1,.\n{k},1,.,1", 5000))
    batch, inputs = batch_and_inputs(OSCILLATING, data, runtime=(runtime := Runtime()))
    with pytest.raises(CancelledError), runtime.cancelled_after(0.01):
        Solution(batch, inputs)


def test_a_check_that_takes_too_long_is_left_to_the_job(monkeypatch):
    tried = []

    def endless(estimation, start):
        tried.append(start)
        while True:
            estimation.runtime.raise_if_cancelled()

    monkeypatch.setattr(Estimation, "require_feasible", endless)
    monkeypatch.setattr(nlme, "MAX_CHECK_SECONDS", 0.01)
    nlme.NlmeModel.check(NlmeSpec(family="nlme", code=OSCILLATING), DOSED)
    assert tried == [{"s": 1}]


def test_a_direct_answer_that_takes_too_long_names_save_as():
    def endless(runtime):
        while True:
            runtime.raise_if_cancelled()

    async def ask():
        service = SimpleNamespace(settings=Settings(max_direct_seconds=0.01), computations=CapacityLimiter(1))
        client = SimpleNamespace(body=lambda: asyncio.sleep(0), receive=asyncio.Event().wait)
        await compute(service, client, "json", "", endless)

    with pytest.raises(LimitError, match="save_as"):
        asyncio.run(ask())
