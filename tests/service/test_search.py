import os
import signal

import pytest

from tests.service.harness import patients, problem, serving, slow, until

NETWORK = {"family": "supervised", "targets": {"a": "normal"}, "ensemble": 1, "epochs": 5}
RATES = {"learning_rate": {"low": 1e-4, "high": 0.1, "log": True}}
ENDLESS = {
    "model": NETWORK | {"epochs": 100_000, "patience": 100_000, "batch_size": 2},
    "search": {"method": "random", "trials": 6, "space": {"learning_rate": {"low": 1e-6, "high": 1e-5}}},
}


def test_the_best_trial_is_the_one_model_kept_and_a_failed_one_is_listed(service, cohort):
    datasets, models, jobs = service.totals()
    spec, validation = {"family": "ppca", "noise": "diagonal"}, {"fraction": 0.3}
    search = {"method": "grid", "space": {"latent_dim": [2, 9, 1]}}
    job = service.run("/v1/fit", dataset=cohort, model=spec, search=search, validation=validation, seed=1)
    assert (service.totals(), job["attempt"]) == ([datasets, models + 1, jobs + 1], 1)

    best = service.model(job["model"])
    trials = best["summary"]["search"]["trials"]
    assert "latent_dim" in trials.pop(1)["error"]
    assert "1 of 3 trials failed" in best["summary"]["warnings"][-1]
    alone = [service.fit(dataset=cohort, model=spec | t["settings"], validation=validation, seed=1) for t in trials]
    losses = [service.model(id)["summary"]["validation_loss"] for id in alone]
    assert [trial["validation_loss"] for trial in trials] == pytest.approx(losses)
    winner = alone[losses.index(min(losses))]
    assert best["spec"] == service.model(winner)["spec"]
    assert service.table(best["id"], "score").to_numpy() == pytest.approx(service.table(winner, "score").to_numpy())


def test_a_search_fails_when_every_trial_does(service, cohort):
    body = {"dataset": cohort, "model": {"family": "ppca"}, "search": {"space": {"latent_dim": [8, 9]}}}
    job = service.finish(service.post("/v1/fit", json=body).json())
    assert (job["status"], job["model"]) == ("failed", None)
    assert "All 2 trials failed" in job["error"]["detail"]


@pytest.mark.parametrize("family", ["vae", "gan", "supervised"])
def test_each_family_can_search_its_own_space(service, cohort, family):
    spec = NETWORK if family == "supervised" else {"family": family, "epochs": 3}
    summary = service.model(service.fit(dataset=cohort, model=spec, search={"trials": 3}, seed=1))["summary"]
    trials = summary["search"]["trials"]
    assert [trial["error"] for trial in trials] == [None] * 3
    assert summary["validation_loss"] == min(trial["validation_loss"] for trial in trials)


@slow
def test_one_worker_finds_what_two_do(service, tmp_path):
    def search(on):
        request = {"model": NETWORK, "search": {"method": "bayesian", "trials": 8, "space": RATES}, "seed": 3}
        model = on.fit(dataset=on.upload(patients(200, seed=1)), **request)
        return on.model(model)["summary"]["search"], on.table(model, "predict").to_dict()

    with serving(tmp_path, workers=1) as alone:
        assert search(alone) == search(service)


@slow
def test_trials_fill_the_workers_survive_a_kill_let_a_short_job_by_and_stop_on_cancel(service):
    service.await_idle_workers()
    training, validation = service.upload(patients(100, seed=2)), service.upload(patients(30, seed=3))
    before = service.totals()
    job = service.post("/v1/fit", json=ENDLESS | {"dataset": training, "validation": {"dataset": validation}}).json()

    def are_two_training():
        return ["epoch" in trial for trial in service.job(job)["progress"].get("running", [])] == [True, True]

    until(are_two_training)
    killed = service.workers()[0]
    assert job["id"] in problem(service.get(f"/v1/jobs/{killed.job}"), 404)["detail"]
    os.kill(killed.pid, signal.SIGKILL)
    until(lambda: any(worker.job == killed.job and worker.pid != killed.pid for worker in service.workers()))
    until(are_two_training)

    service.fit(dataset="example")
    assert (service.job(job)["status"], service.job(job)["progress"]["parts_done"]) == ("running", 0)
    paths = [f"/v1/jobs/{job['id']}", f"/v1/datasets/{training}", f"/v1/datasets/{validation}"]
    assert [service.delete(path).status_code for path in paths] == [409] * 3

    service.cancel(job)
    service.await_idle_workers()
    assert [service.delete(path).status_code for path in paths] == [204] * 3
    assert service.totals() == [before[0] - 2, before[1] + 1, before[2] + 1]
