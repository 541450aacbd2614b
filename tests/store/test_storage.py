import math
import subprocess
import sys

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from latentia.errors import NotFoundError
from latentia.families.base import Artifact
from latentia.store import database, datasets, models, records, schema, workspaces
from latentia.store.problems import ConflictError, SetupError
from latentia.store.settings import Settings


def test_the_migrations_build_the_schema_and_can_run_again(engine):
    database.migrate(engine)
    database.require_migrated(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_loaded_dataset_cannot_be_changed_or_reached_through_the_cache(engine):
    record = datasets.pack_file(b"x,y\n1,2\n3,4\n", None)
    records.insert(engine, schema.datasets, record)
    frame = datasets.load(engine, record["id"])
    frame.loc[1, "x"], frame["z"] = 9, 0
    assert datasets.load(engine, record["id"]).to_dict("list") == {"x": [1, 3], "y": [2, 4]}
    with pytest.raises(NotFoundError):
        datasets.load(workspaces.scoped(engine, "other"), record["id"])
    records.remove(engine, schema.datasets, record["id"])
    with pytest.raises(NotFoundError):
        datasets.load(engine, record["id"])


def test_a_database_of_another_version_is_refused(tmp_path):
    engine = database.connect(Settings(data=tmp_path, database_url=None))
    with pytest.raises(SetupError, match="latentia migrate"):
        database.require_migrated(engine)
    database.migrate(engine)
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(SetupError, match="newer version"):
        database.migrate(engine)


@pytest.mark.parametrize("id", ["missing", "' OR 1=1 --", "nul\0"])
def test_any_unknown_id_is_not_found(engine, id):
    with pytest.raises(NotFoundError):
        records.fetch(engine, schema.models, id)


def test_an_artifact_comes_back_as_it_went_in():
    arrays = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(2), "empty": np.zeros((0, 3))}
    state = {"upper": math.inf, "third": 1 / 3, "count": np.int64(3)}
    loaded = models.unpack_artifact(models.pack_artifact(Artifact(state, arrays)))
    assert loaded.state == state
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded.arrays[name], array, strict=True)


def test_an_artifact_of_a_later_format_is_refused():
    with pytest.raises(ConflictError, match="format 99"):
        models.unpack_artifact(models.pack_artifact(Artifact({})) | {"format_version": 99})


def test_asking_for_one_torch_family_leaves_a_first_fit_nothing_large_to_import():
    script = "import sys; from latentia.store import models; models.model_class('gmm'); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"torch._dynamo", "sklearn.tree", "sklearn.linear_model", "optuna"} <= set(imported)
