from latentia.store import backups
from tests.fixtures.opening import api, settings_in
from tests.service.harness import sqlite_only, until


@sqlite_only
def test_a_backup_of_a_busy_service_restores_its_models_and_leaves_its_job_running(service, model, tmp_path):
    job = service.start_long_job()
    until(lambda: service.job(job)["status"] == "running")
    backups.back_up(service.settings, tmp_path / "copy.db")
    assert (service.job(job)["status"], service.job(job)["attempt"]) == ("running", 1)
    service.cancel(job)
    backups.restore(settings_in(tmp_path / "new"), tmp_path / "copy.db")
    path = f"/v1/models/{model}/predict"
    with api(settings_in(tmp_path / "new")) as new:
        assert new.get(f"/v1/jobs/{job['id']}").json()["status"] == "queued"
        assert new.post(path, json={"seed": 1}).json() == service.post(path, json={"seed": 1}).json()
