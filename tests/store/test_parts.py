from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from latentia.errors import FitError
from latentia.store import claims, datasets, jobs, parts, records, schema, workers, workspaces
from latentia.store.problems import ConflictError

LEASE = 600


def read(engine, id):
    return parts.with_their_progress(engine, records.fetch(engine, schema.jobs, id))


def count_jobs(engine):
    return records.page(engine, schema.jobs, 0, 1)["total"]


def split_job(engine, count, **order):
    jobs.submit(engine, jobs.Order("search", {}, **order))
    claim = claims.claim(engine, "a", LEASE)
    assert parts.split(engine, claim, parts.Split("trial", [{"x": x} for x in range(count)]), {"parts": count})
    return claim


def succeed(engine, claim):
    return jobs.succeed(engine, claim, jobs.Outcome(report=claim.request, attachment=b"made"), {})


def test_a_job_waits_with_no_worker_and_goes_on_when_all_its_parts_have_ended(engine):
    job = split_job(engine, 2)
    assert not jobs.renew(engine, job, LEASE, {})
    assert not parts.split(engine, job, parts.Split("trial", [{}]), {})
    first, second = claims.claim(engine, "a", LEASE), claims.claim(engine, "b", LEASE)
    jobs.renew(engine, first, LEASE, {"epoch": 3})
    jobs.fail(engine, second, FitError("Diverged."))
    jobs.requeue_expired(engine)
    assert (claims.claim(engine, "b", LEASE), read(engine, job.id)["status"]) == (None, "running")
    assert read(engine, job.id)["progress"] == {"parts": 2, "parts_done": 1, "running": [{"part": 1, "epoch": 3}]}

    succeed(engine, first)
    again = claims.claim(engine, "b", LEASE)
    assert (again.id, again.attempt) == (job.id, 1)
    assert not parts.split(engine, job, parts.Split("trial", [{}]), {})
    one, other = parts.of(engine, job.id)
    assert (one.report, parts.attachment(engine, one), other.error["detail"]) == ({"x": 0}, b"made", "Diverged.")
    assert jobs.succeed(engine, again, jobs.Outcome(report={"best": 1}), {})
    assert (read(engine, job.id)["report"], count_jobs(engine)) == ({"best": 1}, 1)


def test_racing_workers_run_each_part_once_and_resume_the_job_once(engine):
    job = split_job(engine, 30)

    def drain(name):
        seen = []
        while claim := claims.claim(engine, name, LEASE):
            seen.append(claim.request["x"] if claim.parent else [part.report for part in parts.of(engine, job.id)])
            assert succeed(engine, claim)
        return seen

    with ThreadPoolExecutor(4) as pool:
        seen = [item for share in pool.map(drain, "abcd") for item in share]
    assert sorted(item for item in seen if isinstance(item, int)) == list(range(30))
    assert [item for item in seen if isinstance(item, list)] == [[{"x": x} for x in range(30)]]


def test_a_part_that_keeps_losing_workers_fails_alone(engine):
    job = split_job(engine, 1)
    for _ in range(3):
        stale = claims.claim(engine, "a", -1)
        jobs.requeue_expired(engine)
    assert not succeed(engine, stale)
    assert claims.claim(engine, "a", LEASE).id == job.id
    assert "3 times" in parts.of(engine, job.id)[0].error["detail"]


def test_a_cancel_reaches_the_parts_and_frees_the_inputs(engine):
    data = datasets.pack(pd.DataFrame({"x": [1.0]}), None, [])
    job = split_job(engine, 3, datasets=[data["id"]], new_dataset=data)
    running = claims.claim(engine, "a", LEASE)
    with pytest.raises(ConflictError, match=job.id):
        records.remove(engine, schema.datasets, data["id"])

    jobs.cancel(engine, job.id)
    assert not jobs.renew(engine, running, LEASE, {})
    assert not succeed(engine, running)
    assert claims.claim(engine, "a", LEASE) is None
    records.remove(engine, schema.datasets, data["id"])
    records.remove(engine, schema.jobs, job.id)
    assert count_jobs(engine) == 0


def test_a_whole_job_passes_waiting_parts_and_two_split_jobs_take_turns(engine):
    first, second = split_job(engine, 3), split_job(engine, 3)
    whole = jobs.submit(engine, jobs.Order("fit", {}))
    assert claims.claim(engine, "a", LEASE).id == whole["id"]
    assert [claims.claim(engine, "a", LEASE).parent for _ in range(4)] == [first.id, second.id] * 2


def test_the_latest_part_makes_way_for_a_waiting_job_but_never_the_last_one(engine):
    split_job(engine, 4)
    for name in "ab":
        workers.register(engine, name)
    earlier, later = claims.claim(engine, "a", LEASE), claims.claim(engine, "b", LEASE)
    assert not parts.make_way(engine, ["a", "b"], [])
    assert jobs.renew(engine, later, LEASE, {})

    whole = [jobs.submit(engine, jobs.Order("fit", {}))["id"] for _ in range(2)]
    parts.make_way(engine, ["a", "b"], ["default"])
    assert not jobs.renew(engine, later, LEASE, {})
    assert claims.claim(engine, "b", LEASE).id == whole[0]
    parts.make_way(engine, ["a", "b"], ["default"])
    assert jobs.renew(engine, earlier, LEASE, {})
    assert (read(engine, later.id)["status"], read(engine, later.id)["lost_attempts"]) == ("queued", 0)


def test_parts_and_results_belong_to_the_workspace_of_their_job(engine):
    theirs = workspaces.scoped(engine, "theirs")
    jobs.submit(theirs, jobs.Order("search", {}))
    parts.split(engine, claims.claim(engine, "a", LEASE), parts.Split("trial", [{}]), {})
    part = claims.claim(engine, "a", LEASE)
    succeed(engine, part)
    made = datasets.pack(pd.DataFrame({"x": [1.0]}), None, [])
    assert jobs.succeed(engine, claims.claim(engine, "a", LEASE), jobs.Outcome(dataset=made), {})
    assert part.workspace == records.fetch(theirs, schema.datasets, made["id"])["workspace"] == "theirs"
