from hashlib import sha256

from tests.service.harness import THEOPHYLLINE, problem


def test_raw_and_multipart_uploads_agree(service):
    raw = service.post("/v1/datasets?name=trial", content=THEOPHYLLINE)
    form = service.post("/v1/datasets", files={"file": ("theo.csv", THEOPHYLLINE)})
    for reply, name in ((raw, "trial"), (form, "theo.csv")):
        described = reply.json()
        assert (reply.status_code, described["name"], described["row_count"]) == (201, name, 144)
        assert described["columns"] == ["ID", "TIME", "AMT", "DV", "EVID", "WT"]
        assert described["sha256"] == sha256(THEOPHYLLINE).hexdigest()
        assert "12 subjects" in " ".join(described["notes"])
        assert service.get(reply.headers["location"]).json() == described


def test_rows_come_in_parts_with_null_for_what_is_missing(service):
    id = service.upload(b"x,y\n1,a\n.,b\n3,c\n4,d\n")
    part = service.get(f"/v1/datasets/{id}/rows?offset=1&limit=2").json()
    assert part == {"rows": [{"x": None, "y": "b"}, {"x": 3, "y": "c"}], "row_count": 4, "offset": 1}
    assert service.get(f"/v1/datasets/{id}/rows?offset=9").json()["rows"] == []


def test_the_list_starts_with_the_newest(service):
    older, newer = service.upload(b"x\n1"), service.upload(b"x\n2")
    assert [item["id"] for item in service.get("/v1/datasets?limit=2").json()["items"]] == [newer, older]
    assert [item["id"] for item in service.get("/v1/datasets?limit=1&offset=1").json()["items"]] == [older]


def test_a_dataset_can_be_deleted_only_after_its_model(service):
    dataset = service.upload(THEOPHYLLINE)
    model = service.fit(dataset=dataset)
    assert service.post(f"/v1/models/{model}/encode").status_code == 200

    assert model in problem(service.delete(f"/v1/datasets/{dataset}"), 409)["detail"]
    assert service.delete(f"/v1/models/{model}").status_code == 204
    assert service.delete(f"/v1/datasets/{dataset}").status_code == 204
    problem(service.post(f"/v1/models/{model}/encode", json={"dataset": "example"}), 404)
    problem(service.get(f"/v1/datasets/{dataset}"), 404)
