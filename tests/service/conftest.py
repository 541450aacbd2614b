import pytest

from tests.service.harness import THEOPHYLLINE, patients, serving


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service"), max_upload_bytes=2_000_000, max_json_bytes=1_000_000) as shared:
        yield shared


@pytest.fixture(scope="package")
def dataset(service):
    return service.upload(THEOPHYLLINE)


@pytest.fixture(scope="package")
def model(service, dataset):
    return service.fit(dataset=dataset, seed=1)


@pytest.fixture(scope="package")
def cohort(service):
    return service.upload(patients(200, seed=1))


@pytest.fixture
def nothing_stored(service, model):
    before = service.totals()
    yield
    assert service.totals() == before
