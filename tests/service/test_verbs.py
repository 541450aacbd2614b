import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fastapi import HTTPException

from app.formats import ALL_TYPES, fact_headers, negotiate, respond
from latentia.families.base import Result
from latentia.families.options import VERB_OPTIONS
from tests.service.harness import problem

READERS = {
    "text/csv": lambda content: pd.read_csv(io.BytesIO(content), dtype={"ID": str}),
    "application/vnd.apache.arrow.stream": lambda content: pa.ipc.open_stream(content).read_pandas(),
    "application/vnd.apache.parquet": lambda content: pd.read_parquet(io.BytesIO(content)),
}


@pytest.fixture
def ask(service, model):
    def post(verb, accept="*/*", **body):
        return service.post(f"/v1/models/{model}/{verb}", json=body, headers={"Accept": accept})

    return post


@pytest.mark.parametrize("verb", [verb for verb in VERB_OPTIONS if verb != "network_curves"])
def test_every_format_holds_the_same_table(ask, verb):
    wanted = pd.DataFrame(ask(verb, seed=1).raise_for_status().json()["rows"])
    assert len(wanted) >= 3
    for media_type, read in READERS.items():
        reply = ask(verb, media_type, seed=1)
        assert reply.headers["content-type"].startswith(media_type)
        pd.testing.assert_frame_equal(read(reply.content), wanted, check_dtype=False)


def test_a_long_simulation_arrives_whole_in_every_format(ask):
    wanted = pd.DataFrame(ask("simulate", seed=1, replicates=3000).raise_for_status().json()["rows"])
    assert wanted["replicate"].tolist() == np.repeat(np.arange(1, 3001), 132).tolist()
    for media_type, read in READERS.items():
        reply = ask("simulate", media_type, seed=1, replicates=3000)
        assert int(reply.headers["content-length"]) == len(reply.content)
        pd.testing.assert_frame_equal(read(reply.content), wanted, check_dtype=False)


@pytest.mark.parametrize("is_fatal", [False, True])
def test_trouble_in_a_late_replicate_is_told_in_place_of_half_a_table(service, is_fatal):
    def simulate(replicates):
        body = {"rows": rows, "replicates": replicates, "seed": 5}
        return service.post(f"/v1/models/{model}/simulate", json=body, headers={"Accept": "text/csv"})

    rest = "x' = -rare * x\nobserve DV ~ Normal(x, sd=1)" if is_fatal else "observe DV ~ Normal(rare, sd=1)"
    code = f"latent e ~ Normal(var=1)\nrare = sqrt(3.3 - e)\n{rest}"
    model = service.post("/v1/models", json={"model": {"family": "nlme", "code": code}}).json()["id"]
    rows = [{"ID": 1, "TIME": 0, "AMT": 1}, *({"ID": 1, "TIME": time} for time in range(1, 200))]
    early, late = simulate(500), simulate(5000)
    assert (early.status_code, early.headers.get("latentia-warnings")) == (200, None)
    if is_fatal:
        assert "not a finite number" in problem(late)["detail"]
    else:
        assert f"{late.text.count(',' + chr(10)):,} values are empty" in late.headers["latentia-warnings"]


def test_a_full_disk_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("wb", buffering=0))  # noqa: SIM115
    with pytest.raises(HTTPException, match=r"507.*TMPDIR"):
        respond(Result(pd.DataFrame({"x": np.zeros(2_000_000)})), "arrow")


def test_a_drawn_seed_is_reported_and_repeats_the_result(ask):
    first, second = ask("simulate"), ask("simulate")
    assert first.json()["rows"] != second.json()["rows"]
    assert ask("simulate", seed=int(first.headers["latentia-seed"])).json() == first.json()


def test_a_filter_keeps_row_numbers_and_is_accounted_for(ask):
    reply = ask("predict", where="ID == 2")
    assert [row["row"] for row in reply.json()["rows"]] == list(range(14, 25))
    assert (reply.json()["rows_used"], reply.json()["rows_dropped"]) == (12, 132)
    assert (reply.headers["latentia-rows-used"], reply.headers["latentia-rows-dropped"]) == ("12", "132")


def test_training_data_means_the_rows_that_were_fitted(service, dataset):
    model = service.fit(dataset=dataset, where="ID != 1")

    def subjects(**body):
        return len(service.post(f"/v1/models/{model}/encode", json=body).json()["rows"])

    assert (subjects(), subjects(where="ID != 2"), subjects(dataset=dataset)) == (11, 10, 12)


def test_inline_rows_forecast_with_null_for_what_is_unknown(ask):
    [row] = ask("predict", rows=[{"ID": "a", "TIME": 0, "AMT": 320}, {"ID": "a", "TIME": 2, "DV": None}]).json()["rows"]
    assert (row["DV"], row["IWRES"]) == (None, None)
    assert row["PRED"] == pytest.approx(8.48, abs=0.1)


def test_a_chart_comes_as_vega_lite_svg_and_png(ask):
    assert "vega-lite" in ask("vpc", "application/vnd.vegalite.v5+json").json()["$schema"]
    assert ask("vpc", "image/svg+xml").text.startswith("<svg")
    assert ask("vpc", "image/png").content.startswith(b"\x89PNG")


@pytest.mark.parametrize("accept", ["image/png", "application/xml"])
def test_a_format_that_is_not_on_offer_is_refused(ask, accept):
    assert "text/csv" in problem(ask("encode", accept), 406)["detail"]


@pytest.mark.parametrize(
    ("accept", "format"),
    [
        ("", "json"),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "json"),
        ("*/*, text/csv", "csv"),
        ("application/json;q=0.2, Text/CSV; charset=utf-8; q=0.5", "csv"),
        ("application/json;q=0, application/*", "arrow"),
        ("image/*", "svg"),
    ],
)
def test_accept_is_weighed(accept, format):
    assert negotiate(accept, ALL_TYPES) == format


def test_text_formats_hold_fewer_rows_than_arrow(ask):
    assert "save_as" in problem(ask("simulate", replicates=7600))["detail"]
    arrow = ask("simulate", "application/vnd.apache.arrow.stream", replicates=7600)
    assert pa.ipc.open_stream(arrow.content).read_all().num_rows == 7600 * 132


def test_save_as_stores_what_a_direct_request_answers(service, ask):
    reply = ask("simulate", replicates=3, where="ID != 1", save_as="draws")
    assert reply.status_code == 202
    dataset = service.finish(reply.json())["dataset"]
    direct = ask("simulate", replicates=3, where="ID != 1", seed=int(reply.headers["latentia-seed"]))
    assert service.get(f"/v1/datasets/{dataset}/rows").json()["rows"] == direct.json()["rows"]
    assert service.get(f"/v1/datasets/{dataset}").json()["name"] == "draws"


def test_headers_count_the_warnings_that_they_have_no_room_for():
    warnings = [f"Column {number} has a level that was not seen in training." for number in range(1000)]
    headers = fact_headers({"warnings": warnings, "notes": warnings, "shrinkage": {"η": float("nan")}})
    *shown, rest = json.loads(headers["Latentia-Warnings"])
    assert shown == warnings[: len(shown)]
    assert rest.startswith(f"{1000 - len(shown)} more")
    assert json.loads(headers["Latentia-Shrinkage"]) == {"η": None}
    assert len("".join(headers.values()).encode("ascii")) < 3600


def test_inline_ids_keep_every_digit(ask):
    ids = [10**22 + 1, 10**22 + 2]
    rows = [{"ID": id, **event} for id in ids for event in ({"TIME": 0, "AMT": 320}, {"TIME": 1, "DV": 5})]
    assert [row["ID"] for row in ask("score", rows=rows).json()["rows"]] == list(map(str, ids))


def test_a_field_that_is_given_twice_is_refused(service, model):
    body, as_json = '{"where": "ID == 1", "where": "TIME < 5"}', {"Content-Type": "application/json"}
    assert (
        "`where` twice" in problem(service.post(f"/v1/models/{model}/score", content=body, headers=as_json))["detail"]
    )


def test_a_model_at_given_values_can_be_assessed(service, dataset):
    report = service.run("/v1/models/example/assess", dataset=dataset)["report"]
    assert report["ofv"] == pytest.approx(service.table("example", "score", dataset=dataset)["ofv"].sum())
