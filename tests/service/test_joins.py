import pytest

from tests.service.harness import MEASURES, problem

EVENTS = b"ID,TIME,DV\n1,0,1\n1,9,2\n2,0,3\n2,9,4"


@pytest.fixture(scope="module")
def join(service, cohort):
    """Joins to the events an embedding of one row a subject, with these times and these columns kept."""
    encoder = service.fit(dataset=cohort, model={"family": "ppca", "columns": MEASURES, "latent_dim": 1}, seed=1)
    events = service.upload(EVENTS)

    def reply(times, keep, **options):
        scans = service.upload("ID,TIME,a,b,c,d\n1,{},50,50,50,50\n2,{},60,48,51,55".format(*times).encode())
        right = service.run(f"/v1/models/{encoder}/encode", dataset=scans, keep=keep, save_as="scans")["dataset"]
        return service.post("/v1/datasets/join", json={"left": events, "right": right, "on": "ID"} | options)

    return reply


def test_an_embedding_joins_at_its_times_under_a_new_name(service, join):
    rows = service.rows(join([0, 5], ["ID", "TIME"], at="TIME", rename={"z": "scan"}).json()["id"])
    assert "scan1" in rows
    assert not {"z1", "row"} & set(rows)
    assert rows.loc[rows["scan1"].notna(), ["ID", "TIME", "EVID"]].to_numpy().tolist() == [["1", 0, 0], ["2", 5, 2]]


def test_an_embedding_remembers_times_that_were_not_kept(service, join):
    assert service.rows(join([0, -3], ["ID"]).json()["id"])["z1"].notna().all()
    detail = problem(join([0, 5], ["ID"]))["detail"]
    assert all(words in detail for words in ("row 3", "later TIME, 5", "`keep`"))
    assert "later TIME" in problem(join([0, 5], ["ID", "TIME"], rename={"TIME": "taken"}))["detail"]
