"""What earlier versions stored must open with the same results. A failure here calls for a migration."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from latentia.families import FAMILIES
from latentia.store import schema
from tests.fixtures.opening import FOLDERS, assert_as_expected, expected_in, restored, results

MODELS = [
    pytest.param(folder, name, id=f"{folder.name}-{name}")
    for folder in FOLDERS
    for name in expected_in(folder)["models"]
]


def test_every_family_is_frozen():
    assert FAMILIES.keys() <= expected_in(FOLDERS[-1])["models"].keys()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_old_database_migrates_to_the_schema_and_keeps_its_records(folder, tmp_path):
    expected = expected_in(folder)
    with restored(folder, tmp_path) as client:
        with client.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert [client.get(f"/v1/{name}").json()["total"] for name in ("datasets", "models", "jobs")] == expected[
            "totals"
        ]
        for job in expected["jobs"]:
            found = client.get(f"/v1/jobs/{job['id']}").json()
            assert {field: found.get(field) for field in job} == job
        for id, rows in expected["rows"].items():
            assert client.get(f"/v1/datasets/{id}/rows?limit={len(rows)}").json()["rows"] == rows


@pytest.mark.parametrize(("folder", "name"), MODELS)
def test_an_old_model_gives_the_same_results_from_its_database_and_from_its_file(folder, name, tmp_path):
    expected = expected_in(folder)
    id = expected["models"][name]["id"]
    with restored(folder, tmp_path) as client:
        stored = results(client, id, expected, name)
        assert_as_expected(stored, expected, name)
        for file in ((folder / f"{name}.latentia").read_bytes(), client.get(f"/v1/models/{id}/export").content):
            reply = client.post("/v1/models/import", content=file)
            assert reply.status_code == 201, reply.text
            assert results(client, reply.json()["id"], expected, name) == stored
