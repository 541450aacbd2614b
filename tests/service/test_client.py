import re
import shutil
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from app.formats import fact_headers
from latentia.client import Client, LatentiaWarning, ServiceError, UnreachableError, connection, resources
from latentia.errors import CancelledError, InputError
from tests.docs.pages import ROOT, blocks
from tests.service.harness import EXAMPLES, SLOW_MODEL, SPEC

pytestmark = pytest.mark.filterwarnings("ignore::latentia.client.LatentiaWarning")
PAGE = ROOT / "docs" / "client.md"


@pytest.fixture
def client(service, monkeypatch):
    monkeypatch.setenv("LATENTIA_URL", str(service.base_url))
    monkeypatch.setenv("LATENTIA_API_KEY", service.settings.key())
    monkeypatch.setattr(connection, "PAUSES", (0, 0.001))
    with Client() as connected:
        yield connected


@pytest.fixture
def spoil(monkeypatch):
    """The service carries out the next request that matches, but `fault` takes the place of its reply."""

    def install(method, ending, fault):
        send, faults = httpx.HTTPTransport.handle_request, [fault]

        def spoilt(transport, request):
            reply = send(transport, request)
            if not (faults and request.method == method and re.search(f"{ending}$", request.url.path)):
                return reply
            reply.close()
            if isinstance(faults.pop(), BaseException):
                raise fault
            return fault

        monkeypatch.setattr(httpx.HTTPTransport, "handle_request", spoilt)

    return install


def test_the_manual_runs(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))
    names = {}
    exec("\n".join(blocks(PAGE, "python")), names)
    assert Path("vpc.png").read_bytes().startswith(b"\x89PNG")
    assert "eta_cl" in names["joined"].columns
    assert names["job"].report().parameters["estimate"].equals(names["rival"].parameters["estimate"])
    assert "2 Model line 2" in capsys.readouterr().out
    names["client"].close()


def test_a_frame_comes_back_as_it_went(client):
    frame = pd.DataFrame(
        {"x": [0.1 + 0.2, np.nan], "mixed": [1.5, "."], "<b>": ["=1+1", "é"]}, pd.Index(["007", "a"], name="code")
    )
    data = client.upload(frame, name="<i>")
    assert data.rows().equals(frame.assign(mixed=[1.5, np.nan]).reset_index())
    assert data.rows(offset=1, limit=1)["code"].tolist() == ["a"]
    assert not re.search("<[bi]>", data._repr_html_())
    data.delete()
    with pytest.raises(ServiceError, match="There is no dataset"):
        client.dataset(data.id)


@pytest.mark.parametrize("verb", ["simulate", "encode", "predict", "score", "vpc"])
def test_a_verb_on_a_frame_gives_what_the_api_gives(client, service, dataset, model, verb, nothing_stored):
    frame = client.dataset(dataset).rows()
    table = getattr(client.model(model), verb)(frame, where="WT > 60", seed=np.int64(3))
    pd.testing.assert_frame_equal(table, service.table(model, verb, where="WT > 60", seed=3), check_dtype=False)
    assert (table.attrs["seed"], table.attrs["rows_used"]) == (3, (frame["WT"] > 60).sum())


def test_a_refused_fit_has_the_services_message_and_leaves_no_upload(client, nothing_stored):
    with pytest.raises(ServiceError, match=r"Model line 2: .*missing") as raised:
        client.fit(EXAMPLES / "theophylline.csv", "param a = 1\nobserve DV ~ Normal(missing, sd=a)")
    assert (raised.value.status, raised.value.line) == (422, 2)


def test_the_warnings_of_a_model_and_a_report_are_raised(client, dataset, model, spoil):
    with pytest.warns(LatentiaWarning, match=f"Model {model}: Shrinkage") as caught:
        fitted = client.model(model)
    assert caught[0].filename == __file__
    with pytest.warns(LatentiaWarning, match="fitted to 144 of these rows"):
        assert fitted.assess(client.dataset(dataset))["subjects"] == 12
    summary = fitted.summary | {"encoder": {"warnings": ["It is not trusted."]}}
    spoil("GET", model, httpx.Response(200, json=fitted.record | {"summary": summary}))
    with pytest.warns(LatentiaWarning, match="not trusted"):
        client.model(model)


def test_a_verbs_warning_arrives_with_its_table_its_dataset_and_its_chart(client, spoil):
    model = client.define("param s = 1 positive\nlatent eta ~ Normal(var=0.1)\nobserve DV ~ Normal(eta + log(t), sd=s)")
    data = b"ID,TIME,DV\n1,0,1\n1,1,2\n"
    with pytest.warns(LatentiaWarning, match="values are empty") as direct:
        model.simulate(data)
    with pytest.warns(LatentiaWarning, match="values are empty") as saved:
        model.save_as("draws", "simulate", data)
    assert len(direct) == len(saved) == 1
    spoil("POST", "gof", httpx.Response(200, json={}, headers=fact_headers({"warnings": ["Look out."]})))
    with pytest.warns(LatentiaWarning, match="Look out"):
        client.model("example").chart("gof", client.dataset("example"))


def test_charts_are_listed_and_drawn(client, dataset, model):
    fitted, data = client.model(model), client.dataset(dataset)
    assert "vpc" in fitted.charts()
    assert data.chart(data.charts()[0], where="ID == 1")._repr_svg_().startswith("<svg")
    first = fitted.chart("vpc", replicates=100)
    assert fitted.chart("vpc", replicates=100, seed=first.seed) == first


def test_a_model_moves_by_a_file(client, model, tmp_path):
    original = client.model(model)
    original.export(tmp_path / "model.latentia")
    copy = client.import_model(tmp_path / "model.latentia")
    assert copy.id != model
    assert copy.parameters.equals(original.parameters)
    assert client.define(SPEC, values=copy.parameters["estimate"]).parameters["estimate"]["tvv"] == pytest.approx(
        32, 0.01
    )


def test_lists_go_past_one_page(client, service, monkeypatch):
    newest = [client.upload(b"a\n1\n").id for _ in range(3)][::-1]
    monkeypatch.setattr(resources, "PAGE", 2)
    assert [each.id for each in client.datasets(limit=3)] == newest
    assert len(client.datasets()) == service.totals()[0]


@pytest.mark.parametrize("fault", [httpx.ReadError("lost"), httpx.Response(502)])
def test_a_lost_reply_stores_nothing_twice(client, service, spoil, fault):
    before = service.totals()[0]
    spoil("POST", "datasets", fault)
    data = client.upload(b"a\n1\n")
    assert service.totals()[0] == before + 1
    spoil("DELETE", data.id, fault)
    data.delete()
    assert service.totals()[0] == before


def test_a_result_goes_to_a_file_with_its_facts_and_warnings(client, service, model, tmp_path, spoil):
    fitted, path = client.model(model), tmp_path / "draws.parquet"
    path.touch(mode=0o600)
    facts = fitted.save_result(path, "simulate", where="ID == 1", seed=3)
    assert pd.read_parquet(path).equals(fitted.simulate(where="ID == 1", seed=3))
    assert (facts["seed"], facts["rows_used"], path.stat().st_mode & 0o777) == (3, 12, 0o600)
    spoil("POST", "score", httpx.Response(200, headers=fact_headers({"warnings": ["Look out."], "method": "a b"})))
    with pytest.warns(LatentiaWarning, match="Look out"):
        assert fitted.save_result(tmp_path / "scores.csv", "score")["method"] == "a b"


def test_a_result_that_breaks_off_leaves_the_old_file(client, model, tmp_path, spoil):
    def broken():
        yield b"ID,DV\n1,2\n"
        raise httpx.RemoteProtocolError("incomplete chunked read")

    path = tmp_path / "results" / "draws.csv"
    path.parent.mkdir()
    path.write_text("old")
    spoil("POST", "simulate", httpx.Response(200, content=broken()))
    with pytest.raises(UnreachableError, match="broke off"):
        client.model(model).save_result(path, "simulate")
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {"draws.csv": "old"}


def test_a_request_that_timed_out_is_not_sent_again(client, spoil):
    spoil("GET", "library", httpx.ReadTimeout("timed out"))
    with pytest.raises(UnreachableError, match="timed out"):
        client.library()
    assert "oral-1cmt" in client.library()


@pytest.mark.parametrize(("method", "ending"), [("POST", "simulate"), ("GET", r"jobs/\w+")])
def test_an_interrupt_cancels_the_job_even_before_its_id_is_known(client, service, spoil, method, ending):
    slow, before = client.define(SLOW_MODEL), service.totals()[2]
    spoil(method, ending, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        slow.save_as("long", "simulate", client.dataset("example"), replicates=20_000)
    assert service.totals()[2] == before + 1
    with pytest.raises(CancelledError):
        client.jobs(limit=1)[0].dataset()


def test_a_failed_job_raises_its_problem(client, model, spoil):
    problem = {"status": 422, "detail": "No \x1b[2J optimum."}
    job = client.jobs(limit=1)[0]
    spoil("GET", job.id, httpx.Response(200, json=job.record | {"status": "failed", "error": problem}))
    with pytest.raises(ServiceError, match=r"No \\x1b\[2J optimum"):
        client.job(job.id).model()


def test_a_job_is_not_taken_for_a_table(client, model, nothing_stored):
    with pytest.raises(InputError, match="save_as"):
        client.model(model).simulate(save_as="x")
    with pytest.raises(InputError, match="save_as"):
        client.model(model).start("simulate")


def test_the_key_goes_through_no_proxy(client, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "unusable://proxy")
    with Client() as direct:
        assert "oral-1cmt" in direct.library()
