from tests.families.nlme.test_neural import CURVE, GOMPERTZ, VISITS
from tests.support import trial


def test_a_search_keeps_the_network_that_predicts_withheld_subjects_best(service):
    dataset = service.upload(trial(GOMPERTZ, VISITS, 20).to_csv(index=False))
    spec, search = {"family": "nlme", "code": CURVE, "epochs": 20}, {"method": "grid", "space": {"hidden": [[], [6]]}}
    id = service.fit(dataset=dataset, model=spec, search=search, seed=1)
    summary = service.model(id)["summary"]
    straight, curved = (one["validation_loss"] for one in summary["search"]["trials"])
    assert curved == summary["validation_loss"] < straight - 3
    assert (summary["networks"]["f"]["widths"], summary["validation_subjects"]) == ([3, 6, 1], 4)

    chart = service.post(f"/v1/models/{id}/network_curves", json={}, headers={"Accept": "image/png"})
    assert chart.content.startswith(b"\x89PNG")
    assert service.table(id, "predict", rows=[{"ID": 1, "TIME": 30}, {"ID": 1, "TIME": 90}])[
        "extrapolated"
    ].tolist() == [False, True]
