from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sqlalchemy import event
from sqlalchemy.exc import IntegrityError

from latentia.errors import DataError, NotFoundError
from latentia.store import checkpoints, claims, datasets, jobs, records, schema, workers, workspaces
from latentia.store.problems import ConflictError, QueueFullError

LEASE = 600
EXPIRED = -1


def submit(engine, **fields):
    return jobs.submit(engine, jobs.Order("fit", {}, **fields))["id"]


def read(engine, id):
    return records.fetch(engine, schema.jobs, id)


def straying(engine):
    return [doing.job for doing in workers.doings(engine, ["a"]) if doing.job and doing.started_at is None]


def table():
    return datasets.pack(pd.DataFrame({"x": [1.0]}, index=[1]), None, [])


def count_datasets(engine):
    return records.page(engine, schema.datasets, 0, 1)["total"]


def test_jobs_are_claimed_oldest_first(engine):
    ids = [submit(engine) for _ in range(3)]
    assert [claims.claim(engine, "a", LEASE).id for _ in ids] == ids
    assert claims.claim(engine, "a", LEASE) is None


def test_racing_workers_claim_each_job_once(engine):
    ids = [submit(engine) for _ in range(40)]

    def drain(name):
        return [claim.id for claim in iter(lambda: claims.claim(engine, name, LEASE), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [id for share in pool.map(drain, "abcd") for id in share]
    assert sorted(claimed) == sorted(ids)


def test_only_the_latest_attempt_commits_and_only_once(engine):
    id = submit(engine)
    stale = claims.claim(engine, "a", EXPIRED)
    jobs.requeue_expired(engine)
    latest = claims.claim(engine, "b", LEASE)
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
        jobs.succeed(engine, claims.claim(engine, "a", LEASE), jobs.Outcome(dataset=table() | {"sha256": None}), {})
    assert read(engine, id)["status"] == "running"


def test_a_renewal_keeps_the_job_and_publishes_progress_without_nan(engine):
    id = submit(engine)
    assert jobs.renew(engine, claims.claim(engine, "a", EXPIRED), LEASE, {"objective": float("nan")})
    jobs.requeue_expired(engine)
    assert (read(engine, id)["status"], read(engine, id)["progress"]) == ("running", {"objective": None})


def test_a_job_fails_when_it_has_lost_three_workers(engine):
    id = submit(engine)
    statuses = []
    for _ in range(3):
        claims.claim(engine, "a", EXPIRED)
        jobs.requeue_expired(engine)
        statuses.append(read(engine, id)["status"])
    assert statuses == ["queued", "queued", "failed"]
    assert "3 times" in read(engine, id)["error"]["detail"]


def test_shutdowns_do_not_count_against_a_job(engine):
    id = submit(engine)
    for _ in range(5):
        claims.claim(engine, "a", LEASE)
        workers.retire(engine, "a", lost=False)
    assert (read(engine, id)["status"], read(engine, id)["attempt"]) == ("queued", 5)


def test_a_cancelled_job_stores_nothing_and_its_worker_strays_until_it_moves_on(engine):
    id = submit(engine)
    workers.register(engine, "a")
    claim = claims.claim(engine, "a", LEASE)
    assert (straying(engine), workers.count_busy_here(engine, LEASE)) == ([], 1)

    jobs.cancel(engine, id)
    assert straying(engine) == [id]
    assert not jobs.succeed(engine, claim, jobs.Outcome(dataset=table()), {})
    assert (read(engine, id)["status"], count_datasets(engine)) == ("cancelled", 0)
    assert (straying(engine), workers.count_idle(engine, LEASE)) == ([], 1)


def test_a_failed_job_names_the_place_and_cannot_be_cancelled(engine):
    id = submit(engine)
    jobs.fail(engine, claims.claim(engine, "a", LEASE), DataError("Fix it.", row=3, column="DV"))
    jobs.cancel(engine, id)
    job = read(engine, id)
    assert (job["status"], job["error"]["status"], job["error"]["row"]) == ("failed", 422, 3)


def test_an_unforeseen_error_is_not_quoted(engine):
    id = submit(engine)
    jobs.fail(engine, claims.claim(engine, "a", LEASE), KeyError("patient 7"))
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
    assert (claims.backlog(engine, False, LEASE, 0).count, count_datasets(engine)) == (0, 0)


def test_each_sort_of_worker_leaves_the_others_jobs_alone_only_while_one_of_those_is_alive(engine):
    workers.register(engine, "cpu")
    workers.register(engine, "gpu", has_gpu=True)
    network, plain = submit(engine, wants_gpu=True), submit(engine)
    assert claims.claim(engine, "cpu", LEASE).id == plain
    assert claims.claim(engine, "cpu", LEASE) is None
    plain = submit(engine)
    assert claims.claim(engine, "gpu", LEASE, has_gpu=True).id == network
    assert claims.claim(engine, "gpu", LEASE, has_gpu=True) is None

    with engine.begin() as connection:
        connection.execute(schema.workers.update().values(seen_at=0))
    assert claims.claim(engine, "gpu", LEASE, has_gpu=True).id == plain
    workers.retire(engine, "gpu", lost=True)
    assert claims.claim(engine, "cpu", LEASE).id == network


def test_a_flood_from_one_workspace_does_not_starve_the_others(engine):
    for name in "aaaabbbcc":
        submit(workspaces.scoped(engine, name))
    assert [claims.claim(engine, worker, LEASE).workspace for worker in "xyz"] == list("abc")
    assert claims.claim(engine, "w", LEASE, served="cab").workspace == "c"
    assert claims.claim(engine, "w", LEASE, served="bac").workspace == "b"


def test_a_spare_worker_prefers_a_job_that_may_prove_short(engine):
    long, new = submit(engine), submit(engine)
    jobs.put_back(engine, long, claims.claim(engine, "a", LEASE).attempt)
    assert [claims.claim(engine, "a", LEASE, is_spare=True).id for _ in range(2)] == [new, long]


def test_the_limit_on_unfinished_jobs_is_each_workspaces_own(engine):
    first, _ = (jobs.submit(engine, jobs.Order("fit", {}), limit=2) for _ in range(2))
    with pytest.raises(QueueFullError, match="2 unfinished"):
        jobs.submit(engine, jobs.Order("fit", {}, new_dataset=table()), limit=2)
    assert count_datasets(engine) == 0
    jobs.submit(workspaces.scoped(engine, "other"), jobs.Order("fit", {}), limit=2)
    jobs.cancel(engine, first["id"])
    jobs.submit(engine, jobs.Order("fit", {}), limit=2)


def test_a_checkpoint_passes_to_the_next_attempt_alone_and_ends_with_its_job(engine):
    id = submit(engine)
    first = claims.claim(engine, "a", EXPIRED)
    assert checkpoints.write(engine, first, {"one": b"1", "two": b"early"})
    assert checkpoints.write(engine, first, {"two": b"2"})
    jobs.requeue_expired(engine)
    second = claims.claim(engine, "b", LEASE)
    assert not checkpoints.write(engine, first, {"two": b"stale"})
    assert [checkpoints.read(engine, second, name) for name in ("one", "two", "three")] == [b"1", b"2", None]
    jobs.cancel(engine, id)
    assert checkpoints.read(engine, second, "one") is None


def test_jobs_that_have_ended_cost_a_new_one_nothing(engine):
    if engine.dialect.name != "sqlite":
        pytest.skip("Only SQLite counts its steps.")

    def steps_of_a_job():
        steps = []

        def count(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 1)

        event.listen(engine, "checkout", count)
        jobs.submit(engine, jobs.Order("fit", {}), limit=10)
        claims.backlog(engine, False, LEASE, 0)
        assert jobs.succeed(engine, claims.claim(engine, "a", LEASE), jobs.Outcome(), {})
        event.remove(engine, "checkout", count)
        engine.dispose()
        return len(steps)

    at_first = steps_of_a_job()
    with engine.begin() as connection:
        connection.execute(schema.jobs.insert(), [jobs.new_job("fit", {}) | {"status": "failed"} for _ in range(1000)])
    assert steps_of_a_job() < at_first + 1000
