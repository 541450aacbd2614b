import io
from base64 import b64decode
from html.parser import HTMLParser

import pandas as pd
import pytest

from latentia.errors import DataError
from latentia.examples import EXAMPLES
from latentia.store import models
from latentia.tables.reading import read_table
from tests.service.callers import caller
from tests.service.harness import SPEC, problem

MARKUP = "</pre><script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def names(reply):
    return [item["name"] for item in reply.raise_for_status().json()["items"]]


def test_a_url_gives_what_its_verb_gives(service, model):
    url, asked = f"/v1/models/{model}", {"where": "ID <= 6"}
    assert names(service.get(f"{url}/charts")) == ["vpc", "gof", "individual_fits", "npde", "covariate_effects"]
    chart = service.get(f"{url}/charts/vpc.json", params=asked)
    posted = service.post(f"{url}/vpc", json=asked | {"seed": 1}, headers={"Accept": "application/vnd.vegalite+json"})
    assert chart.json() == posted.json() != service.get(f"{url}/charts/vpc.json", params=asked | {"seed": 2}).json()
    assert chart.headers["latentia-rows-used"] == "72"
    assert service.get(f"{url}/tables/score.json").json()["rows"] == service.post(f"{url}/score").json()["rows"]
    estimates = pd.read_csv(io.StringIO(service.get(f"{url}/tables/parameters.csv").text), index_col="parameter")
    assert estimates.loc["tvv"].to_dict() == pytest.approx(service.model(model)["summary"]["parameters"]["tvv"])
    assert "gof" in problem(service.get(f"{url}/charts/roc.svg"), 404)["detail"]
    assert "replicates" in problem(service.get(f"{url}/charts/vpc.svg?replicates=5"))["detail"]


def test_a_model_with_no_data_has_charts_only_of_a_dataset(service):
    assert names(service.get("/v1/models/example/charts")) == []
    assert names(service.get("/v1/models/example/tables")) == ["parameters"]
    assert "dataset" in problem(service.get("/v1/models/example/charts/gof.json"))["detail"]
    assert "gof" in names(service.get("/v1/models/example/charts?dataset=example"))


def test_anothers_dataset_is_not_charted(service, dataset):
    stranger = caller(service)
    for path in ("charts", "charts/gof.json", "tables/predict.csv", "report.html"):
        problem(stranger.get(f"/v1/models/example-fit/{path}", params={"dataset": dataset}), 404)


def test_the_report_stands_alone_and_keeps_text_as_text(service, dataset):
    model = service.fit(dataset=dataset, model=SPEC | {"code": f"{SPEC['code']}# {MARKUP}"}, where="ID <= 4")
    reply, summary = service.get(f"/v1/models/{model}/report.html"), service.model(model)["summary"]
    page = Page(reply.text)
    assert reply.text == service.get(reply.url).text
    assert MARKUP in page.text
    assert "script" not in page.tags
    assert reply.headers["content-security-policy"].startswith("sandbox; default-src 'none'")
    assert [b64decode(source.removeprefix("data:image/svg+xml;base64,"))[:4] for source in page.sources] == [
        b"<svg"
    ] * 5
    for shown in (f"{summary['parameters']['tvv']['estimate']:.4g}", "ID <= 4", "shrinkage", *summary["warnings"]):
        assert shown in page.text


@pytest.mark.usefixtures("nothing_stored")
def test_a_check_names_the_parts_of_a_model_or_the_line_at_fault(service):
    outline = service.post("/v1/models/check", json={"model": SPEC}).json()
    assert (outline["states"], outline["responses"]) == (["depot", "central"], ["DV"])
    assert {"tvka", "var(eta_v)"} < set(outline["parameters"])
    faulty = SPEC | {"code": SPEC["code"].replace("central / v", "central / volume")}
    assert problem(service.post("/v1/models/check", json={"model": faulty}))["line"] == 14


def test_an_example_is_one_request_from_a_band(service):
    newcomer = caller(service)
    job = newcomer.post("/v1/examples/theophylline", headers={"Prefer": "wait=200"}).json()
    assert newcomer.totals() == [1, 1, 1]
    assert "Upton" in newcomer.get("/v1/datasets").json()["items"][0]["notes"][-1]
    start = newcomer.get(f"/v1/models/{job['model']}/explorer").json()
    assert (start["variables"][0], start["states"][0], start["dose"], start["interval"]) == ("cp", "depot", 320, 24)
    regimen = {"amount": start["dose"], "state": "depot"}
    band = newcomer.table(job["model"], "simulate", n=50, times=[2], regimens={"one": regimen}, outputs="cp", seed=1)
    assert 6 < band["cp"].median() < 10
    assert "warfarin" in problem(newcomer.post("/v1/examples/nothing"), 404)["detail"]


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_each_example_suits_its_data(example):
    spec, data = models.SPEC.validate_python(example.spec), read_table(example.read()).frame
    models.model_class(spec.family).check(spec, data)
    with pytest.raises(DataError):
        models.model_class(spec.family).check(spec, data.iloc[:, :1])
