from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sqlalchemy.exc import IntegrityError

from latentia.errors import DataError, NotFoundError
from latentia.store import datasets, jobs, records, schema, workers
from latentia.store.problems import ConflictError

LEASE = 600
EXPIRED = -1


def submit(engine, **fields):
    return jobs.submit(engine, jobs.Order("fit", {}, **fields))["id"]


def read(engine, id):
    return records.fetch(engine, schema.jobs, id)


def table():
    return datasets.pack(pd.DataFrame({"x": [1.0]}, index=[1]), None, [])


def count_datasets(engine):
    return records.page(engine, schema.datasets, 0, 1)["total"]


def test_jobs_are_claimed_oldest_first(engine):
    ids = [submit(engine) for _ in range(3)]
    assert [jobs.claim(engine, "a", LEASE).id for _ in ids] == ids
    assert jobs.claim(engine, "a", LEASE) is None


def test_racing_workers_claim_each_job_once(engine):
    ids = [submit(engine) for _ in range(40)]

    def drain(name):
        return [claim.id for claim in iter(lambda: jobs.claim(engine, name, LEASE), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [id for share in pool.map(drain, "abcd") for id in share]
    assert sorted(claimed) == sorted(ids)


def test_only_the_latest_attempt_commits_and_only_once(engine):
    id = submit(engine)
    stale = jobs.claim(engine, "a", EXPIRED)
    jobs.requeue_expired(engine)
    latest = jobs.claim(engine, "b", LEASE)
    made = table()

    assert not jobs.renew(engine, stale, LEASE, {})
    assert not jobs.succeed(engine, stale, jobs.Outcome(dataset=table()), {})
    assert not jobs.fail(engine, stale, ValueError())
    assert jobs.succeed(engine, latest, jobs.Outcome(dataset=made), {})
    assert not jobs.succeed(engine, latest, jobs.Outcome(dataset=table()), {})
    assert (read(engine, id)["dataset"], count_datasets(engine)) == (made["id"], 1)


def test_a_result_that_cannot_be_stored_does_not_end_the_job(engine):
    id = submit(engine)
    with pytest.raises(IntegrityError):
        jobs.succeed(engine, jobs.claim(engine, "a", LEASE), jobs.Outcome(dataset=table() | {"sha256": None}), {})
    assert read(engine, id)["status"] == "running"


def test_a_renewal_keeps_the_job_and_publishes_progress_without_nan(engine):
    id = submit(engine)
    assert jobs.renew(engine, jobs.claim(engine, "a", EXPIRED), LEASE, {"objective": float("nan")})
    jobs.requeue_expired(engine)
    assert (read(engine, id)["status"], read(engine, id)["progress"]) == ("running", {"objective": None})


def test_a_job_fails_when_it_has_lost_three_workers(engine):
    id = submit(engine)
    statuses = []
    for _ in range(3):
        jobs.claim(engine, "a", EXPIRED)
        jobs.requeue_expired(engine)
        statuses.append(read(engine, id)["status"])
    assert statuses == ["queued", "queued", "failed"]
    assert "3 times" in read(engine, id)["error"]["detail"]


def test_shutdowns_do_not_count_against_a_job(engine):
    id = submit(engine)
    for _ in range(5):
        jobs.claim(engine, "a", LEASE)
        workers.retire(engine, "a", lost=False)
    assert (read(engine, id)["status"], read(engine, id)["attempt"]) == ("queued", 5)


def test_a_cancelled_job_stores_nothing_and_its_worker_strays_until_it_moves_on(engine):
    id = submit(engine)
    workers.register(engine, "a")
    claim = jobs.claim(engine, "a", LEASE)
    assert (workers.straying(engine), workers.count_busy_here(engine, LEASE)) == (set(), 1)

    jobs.cancel(engine, id)
    assert not jobs.succeed(engine, claim, jobs.Outcome(dataset=table()), {})
    assert (read(engine, id)["status"], count_datasets(engine)) == ("cancelled", 0)
    assert workers.straying(engine) == {("a", id)}

    jobs.claim(engine, "a", LEASE)
    assert (workers.straying(engine), workers.count_idle(engine, LEASE)) == (set(), 1)


def test_a_failed_job_names_the_place_and_cannot_be_cancelled(engine):
    id = submit(engine)
    jobs.fail(engine, jobs.claim(engine, "a", LEASE), DataError("Fix it.", row=3, column="DV"))
    jobs.cancel(engine, id)
    job = read(engine, id)
    assert (job["status"], job["error"]["status"], job["error"]["row"]) == ("failed", 422, 3)


def test_an_unforeseen_error_is_not_quoted(engine):
    id = submit(engine)
    jobs.fail(engine, jobs.claim(engine, "a", LEASE), KeyError("patient 7"))
    error = read(engine, id)["error"]
    assert error["status"] == 500
    assert "patient" not in error["detail"]


def test_a_dataset_is_kept_until_its_job_ends(engine):
    data = table()
    id = submit(engine, datasets=[data["id"]], new_dataset=data)
    with pytest.raises(ConflictError, match=id):
        records.remove(engine, schema.datasets, data["id"])
    jobs.cancel(engine, id)
    records.remove(engine, schema.datasets, data["id"])
    assert count_datasets(engine) == 0


def test_nothing_is_stored_when_an_input_has_gone(engine):
    with pytest.raises(NotFoundError):
        submit(engine, models=["gone"], new_dataset=table())
    assert (jobs.count_claimable(engine), count_datasets(engine)) == (0, 0)
