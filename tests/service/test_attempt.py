import numpy as np
import pandas as pd
from sqlalchemy import event

from latentia.store import claims, database, datasets, jobs, records, schema
from latentia.store.settings import Settings
from worker.attempt import Attempt


def test_a_result_for_which_there_is_never_room_fails_its_job_and_leaves_nothing(tmp_path):
    settings = Settings(data=tmp_path, database_url=None, lease_seconds=0.01)
    engine = database.connect(settings)
    database.migrate(engine)
    job = jobs.submit(engine, jobs.Order("verb", {}))
    event.listen(engine, "checkout", lambda connection, *_: connection.execute("PRAGMA max_page_count = 100"))
    large = datasets.pack(pd.DataFrame({"x": np.random.default_rng(0).random(200_000)}), None, [])

    attempt = Attempt(settings, engine, None, claims.claim(engine, "a", 600))
    assert attempt.commit_patiently(jobs.Outcome(dataset=large)) == "failed"
    ended = records.fetch(engine, schema.jobs, job["id"])
    assert (ended["dataset"], ended["error"]["status"]) == (None, 507)
    assert "full" in ended["error"]["detail"]
    assert records.page(engine, schema.datasets, 0, 1)["total"] == 0
    engine.dispose()
