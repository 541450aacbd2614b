"""What the service adds to population models: the library, comparisons, the bootstrap and covariates."""

import numpy as np
import pytest

from latentia.families.nlme.model import NlmeModel
from latentia.families.specs import NlmeSpec
from latentia.runtime import Runtime
from latentia.tables.reading import read_table
from tests.service.harness import SLOW_MODEL, SPEC, THEOPHYLLINE, patients, problem

WEIGHED = "param sd = 1 positive\nlatent eta ~ Normal(var=1)\ncovariate a\nobserve DV ~ Normal(a + eta, sd=sd)"


def define(service, code):
    return service.post("/v1/models", json={"model": {"family": "nlme", "code": code}}).raise_for_status().json()["id"]


def test_a_library_model_is_listed_and_fitted_by_name(service, dataset):
    entry = service.get("/v1/library/oral-1cmt").json()
    assert entry in service.get("/v1/library").json()["items"]
    assert entry["title"] in entry["code"]
    model = service.fit(dataset=dataset, model={"family": "nlme", "library": entry["name"]})
    assert service.model(model)["summary"]["converged"]


def test_a_fit_starts_from_another_and_the_two_are_compared(service, dataset, model):
    simpler = SPEC | {"code": SPEC["code"].replace("eta_e ~ Normal(var=0.1)", "eta_e ~ Normal(var=0.1) fixed")}
    ids = [service.fit(dataset=dataset, model=simpler, start_from=model), model]
    second, first = map(service.model, ids)
    assert second["spec"]["start"]["tvka"] == first["summary"]["parameters"]["tvka"]["estimate"]
    assert second["provenance"]["start_from"] == model

    rows = service.post("/v1/models/compare", json={"models": ids}).json()["rows"]
    assert ([row["model"] for row in rows], rows[1]["df"]) == (ids, 1)
    assert rows[1]["likelihood_ratio"] == pytest.approx(second["summary"]["ofv"] - first["summary"]["ofv"])


def test_a_bootstrap_in_parts_is_the_bootstrap_in_one_piece(service, model):
    jobs = service.totals()[2]
    report = service.run(f"/v1/models/{model}/bootstrap", samples=12, seed=4)["report"]
    training = read_table(THEOPHYLLINE).frame
    local = NlmeModel.fit(NlmeSpec(**SPEC), training, 1, Runtime())
    wanted = local.bootstrap_report(local.refit_resamples(training, range(12), [], 4, Runtime()))
    assert (report["samples"], report["parameters"], service.totals()[2]) == (12, wanted["parameters"], jobs + 1)


def test_subjects_are_clustered_by_their_latents(service, model):
    assert set(service.table(model, "encode", clustering={"method": "hierarchical", "clusters": 2})["cluster"]) == {
        1,
        2,
    }


def test_new_subjects_take_covariates_from_a_dataset(service, cohort):
    request = {"n": 50, "times": [1], "covariates": {"dataset": cohort}, "where": "a > 55", "outputs": ["a"]}
    drawn = service.table(define(service, WEIGHED), "simulate", **request)["a"]
    assert set(drawn) <= set(service.rows(cohort).query("a > 55")["a"])
    assert drawn.nunique() > 20


@pytest.mark.parametrize("family", ["ppca", "gmm"])
def test_covariates_from_a_generative_model_owe_nothing_to_the_latents(service, cohort, family):
    people = service.fit(dataset=cohort, model={"family": family}, seed=1)
    request = {"n": 500, "replicates": 2, "times": [1], "covariates": {"model": people}, "outputs": ["a", "eta"]}
    model = define(service, WEIGHED)
    table = service.table(model, "simulate", seed=1, **request)
    real = service.rows(cohort)["a"]
    assert (table["a"].mean(), table["a"].std()) == pytest.approx((real.mean(), real.std()), abs=1.2)
    assert abs(np.corrcoef(table["a"], table["eta"])[0, 1]) < 0.1
    saved = service.run(f"/v1/models/{model}/simulate", seed=1, save_as="trial", **request)["dataset"]
    assert service.rows(saved).equals(table)


@pytest.mark.parametrize("source", ["dataset", "model"])
def test_the_source_of_covariates_is_kept_while_a_job_needs_it(service, source):
    id = service.upload(patients(50, seed=1))
    id = service.fit(dataset=id, model={"family": "gmm"}) if source == "model" else id
    request = {"n": 20_000, "times": [100], "covariates": {source: id}, "save_as": "long"}
    model = define(service, SLOW_MODEL + "start at 0")
    job = service.post(f"/v1/models/{model}/simulate", json=request).raise_for_status().json()
    assert job["id"] in problem(service.delete(f"/v1/{source}s/{id}"), 409)["detail"]
    service.cancel(job)
    assert service.delete(f"/v1/{source}s/{id}").status_code == 204
