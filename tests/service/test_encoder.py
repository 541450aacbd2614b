"""Training an amortized encoder as a job, and encoding with the model that it makes."""

from latentia.families.specs import NlmeSpec
from latentia.runtime import Runtime
from tests.service.harness import SPEC, problem
from worker import devices


def test_an_encoder_makes_a_new_model_that_keeps_the_first_ones_data(service, dataset):
    first = service.fit(dataset=dataset, where='ID != "12"', seed=1)
    second = service.run(f"/v1/models/{first}/encoder", seed=2)["model"]
    before, after = service.model(first), service.model(second)
    report, origin = after["summary"].pop("encoder"), after["provenance"].pop("encoder")
    assert all(after[field] == before[field] for field in ("dataset", "spec", "summary", "provenance"))
    assert (origin["model"], origin["seed"], report["observed"]["subjects"]) == (first, 2, 11)
    assert report["held_out"]["error"]["median"] < 0.1

    quick, exact = service.table(second, "encode", method="amortized"), service.table(first, "encode")
    assert list(quick["ID"]) == list(exact["ID"])
    assert ((quick["eta_e"] - exact["eta_e"]).abs() < 0.25 * exact["eta_e_sd"]).all()
    assert quick["refined"].sum() < 6


def test_what_cannot_train_an_encoder_is_refused_before_it_is_queued(service, model):
    given = service.post("/v1/models", json={"model": SPEC}).json()["id"]
    assert "`dataset` or `rows`" in problem(service.post(f"/v1/models/{given}/encoder"))["detail"]
    reply = service.post(f"/v1/models/{model}/encoder", json={"rows": [{"TIME": 1}]})
    assert "no column ID" in problem(reply)["detail"]


def test_a_population_fit_gets_the_gpu_only_for_its_encoder(monkeypatch):
    monkeypatch.setattr(devices, "count_gpus", lambda: 1)
    for encoder, device in ((True, "cuda"), (False, "cpu")):
        with devices.placed(Runtime(device=devices.BEST), NlmeSpec(**SPEC, encoder=encoder)) as runtime:
            assert runtime.device == device
