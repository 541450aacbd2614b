from contextlib import nullcontext

import pytest

from latentia.store import database, schema
from latentia.store.settings import Settings
from tests.service.harness import postgres


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def migrated(request, tmp_path_factory):
    with postgres() if request.param == "postgresql" else nullcontext() as url:
        engine = database.connect(Settings(data=tmp_path_factory.mktemp("store"), database_url=url))
        database.migrate(engine)
        yield engine
        engine.dispose()


@pytest.fixture
def engine(migrated):
    with migrated.begin() as connection:
        for table in reversed(schema.metadata.sorted_tables):
            connection.execute(table.delete())
    return migrated
