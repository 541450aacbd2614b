from dataclasses import replace

from anyio import CapacityLimiter

from tests.fixtures.opening import api, settings_in
from tests.service.harness import SPEC, THEOPHYLLINE


def test_uploads_and_jobs_are_accepted_while_verbs_take_every_thread(tmp_path):
    with api(settings_in(tmp_path)) as client:
        client.app.state.service = replace(client.app.state.service, computations=CapacityLimiter(0))
        dataset = client.post("/v1/datasets", content=THEOPHYLLINE).json()["id"]
        assert client.post("/v1/fit", json={"dataset": dataset, "model": SPEC}).status_code == 202
