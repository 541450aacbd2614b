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


@pytest.fixture(autouse=True)
def no_job_left_running(request):
    """A failed test would otherwise leave its endless job to hold up all the others."""
    service = request.getfixturevalue("service") if "service" in request.fixturenames else None
    yield
    for job in service.get("/v1/jobs?limit=10").json()["items"] if service else []:
        if job["finished_at"] is None:
            service.cancel(job)


@pytest.fixture
def nothing_stored(service, model):
    before = service.totals()
    yield
    assert service.totals() == before
