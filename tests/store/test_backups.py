import os
import re
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from latentia.store import backups, claims, database, jobs, schema, workers
from latentia.store.problems import SetupError
from tests.fixtures.opening import FOLDERS, api, assert_as_expected, expected_in, restored, results, settings_in
from tests.service.harness import THEOPHYLLINE, command, postgres, program

FOLDER = FOLDERS[-1]


def contents(engine):
    with engine.connect() as connection:
        return {
            table.name: sorted(map(repr, connection.execute(select(table)))) for table in schema.metadata.sorted_tables
        }


def test_a_backup_is_private_and_holds_what_was_committed(tmp_path):
    with restored(FOLDER, tmp_path / "old") as old:
        committed = contents(old.engine)
        with old.engine.begin() as connection:
            connection.execute(schema.jobs.delete())
            assert command(tmp_path, "backup", "copy.db", "--data", "old").returncode == 0
    assert command(tmp_path, "restore", "copy.db", "--data", "new").returncode == 0
    modes = [stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("copy.db", "new", "new/latentia.db")]
    assert modes == [0o600, 0o700, 0o600]
    assert contents(database.connect(settings_in(tmp_path / "new"))) == committed


def test_a_backup_holds_no_trace_of_a_deleted_dataset(tmp_path):
    with api(settings_in(tmp_path)) as client:
        id = client.post("/v1/datasets?name=withdrawn-consent", content=THEOPHYLLINE).json()["id"]
        backups.back_up(settings_in(tmp_path), tmp_path / "before.db")
        client.delete(f"/v1/datasets/{id}")
        backups.back_up(settings_in(tmp_path), tmp_path / "after.db")
    assert [b"withdrawn-consent" in (tmp_path / name).read_bytes() for name in ("before.db", "after.db")] == [
        True,
        False,
    ]


def test_a_job_that_was_running_is_queued_again(tmp_path):
    with api(settings_in(tmp_path / "old")) as old:
        job = jobs.submit(old.engine, jobs.Order("fit", {}))
        workers.register(old.engine, "gone")
        assert claims.claim(old.engine, "gone", 1000).id == job["id"]
        backups.back_up(settings_in(tmp_path / "old"), tmp_path / "copy.db")
    backups.restore(settings_in(tmp_path / "new"), tmp_path / "copy.db")
    with api(settings_in(tmp_path / "new")) as new:
        assert new.get(f"/v1/jobs/{job['id']}").json()["status"] == "queued"
        assert workers.count_alive(new.engine, 1000) == 0


def test_nothing_is_overwritten(tmp_path):
    settings = settings_in(tmp_path)
    with pytest.raises(SetupError, match="no database"):
        backups.back_up(settings, tmp_path / "copy.db")
    backups.restore(settings, FOLDER / "backup.db")
    with pytest.raises(SetupError, match="left as it is"):
        backups.restore(settings, FOLDER / "backup.db")
    with pytest.raises(SetupError, match="left as it is"):
        backups.back_up(settings, tmp_path / "latentia.db")
    with pytest.raises(SetupError, match="pg_dump"):
        backups.back_up(settings_in(tmp_path, "postgresql:///latentia"), tmp_path / "copy.db")


def test_a_backup_that_is_cut_short_or_of_a_later_version_restores_nothing(tmp_path):
    whole = (FOLDER / "backup.db").read_bytes()
    (tmp_path / "short.db").write_bytes(whole[: len(whole) // 2])
    ended = command(tmp_path, "restore", "short.db", "--data", "new")
    assert (ended.returncode, ended.stderr[:20]) == (1, "Nothing was restored")
    (tmp_path / "later.db").write_bytes(whole)
    with closing(sqlite3.connect(tmp_path / "later.db")) as later, later:
        later.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(SetupError, match="newer version"):
        backups.restore(settings_in(tmp_path / "new"), tmp_path / "later.db")
    assert list((tmp_path / "new").iterdir()) == []


def test_the_documented_commands_back_postgresql_up_and_restore_it(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "storage.md").read_text()
    dump, restore = (block for block in re.findall(r"```sh\n(.*?)```", manual, re.DOTALL) if "pg_" in block)
    path = os.pathsep.join([str(Path(program("pg_dump")).parent), os.environ["PATH"]])

    def run(script, url):
        environment = os.environ | {"PATH": path, "LATENTIA_DATABASE_URL": url}
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)

    expected = expected_in(FOLDER)
    with postgres() as url, api(settings_in(tmp_path, url)) as old:
        old.post("/v1/datasets", content=THEOPHYLLINE).raise_for_status()
        id = old.post("/v1/models/import", content=(FOLDER / "gmm.latentia").read_bytes()).json()["id"]
        jobs.submit(old.engine, jobs.Order("verb", {}, models=[id]))
        run(dump, url)
        assert stat.S_IMODE((tmp_path / "latentia.dump").stat().st_mode) == 0o600
        run('psql "$LATENTIA_DATABASE_URL" -c "CREATE DATABASE restored"', url)
        run(restore, new_url := url.rpartition("/")[0] + "/restored")
        with api(settings_in(tmp_path, new_url)) as new:
            assert contents(new.engine) == contents(old.engine)
            assert_as_expected(results(new, id, expected, "gmm"), expected, "gmm")
            assert new.delete(f"/v1/models/{id}").status_code == 409
