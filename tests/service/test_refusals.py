import pytest

from tests.service.harness import SPEC, problem

pytestmark = pytest.mark.usefixtures("nothing_stored")

BAD_SPEC = {"family": "nlme", "code": "param a = 1\nobserve DV ~ Normal(b, sd=a)"}
FIT = {"dataset": "example", "model": SPEC}
PEOPLE = {"dataset": "example-people", "model": {"family": "vae"}}
JOIN = {"left": "example-people", "right": "example", "on": "ID"}
TRIAL = {"n": 5, "times": [1], "regimens": {"one": {"amount": 100}}}
VERB = "/v1/models/example/simulate"


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/v1/fit", FIT | {"sead": 1}, "`sead` is not a field"),
        ("/v1/fit", FIT | {"model": SPEC | {"metod": "focei"}}, "`model.metod` is not a field"),
        ("/v1/fit", FIT | {"model": SPEC | {"family": "forest"}}, "nlme"),
        ("/v1/fit", FIT | {"model": {"family": "forest"}}, "`model.family` cannot be 'forest'"),
        ("/v1/fit", FIT | {"model": {}}, "`model.family` is required. Choose among nlme, ppca"),
        ("/v1/fit", FIT | {"model": {"family": "gmm", "latent_dim": 2}}, "not a field of the gmm family"),
        ("/v1/fit", FIT | {"model": {"family": "vae", "hidden": [0]}}, "`model.hidden.0`: "),
        ("/v1/fit", FIT | {"model": {"family": "supervised"}}, "`model.targets` is required"),
        ("/v1/fit", FIT | {"validation": {"fraction": 0.2, "by": "SITE"}}, "SITE"),
        ("/v1/models/example-fit/vpc", {"bins": [2, 1], "save_as": "x"}, "must rise"),
        ("/v1/models/example-fit/encode", {"keep": ["SITE"], "save_as": "x"}, "SITE"),
        ("/v1/models/example-fit/encode", {"clustering": {"method": "dbscan", "clusters": 2}, "save_as": "x"}, "apply"),
        ("/v1/fit", FIT | {"search": {}}, "Remove `search`"),
        ("/v1/fit", PEOPLE | {"model": {"family": "gmm"}, "search": {}}, "`search.space`"),
        ("/v1/fit", PEOPLE | {"validation": {}}, "Give either"),
        ("/v1/fit", PEOPLE | {"validation": {"fraction": 0.2, "by": "SITE"}}, "SITE"),
        ("/v1/fit", PEOPLE | {"validation": {"dataset": "example-people", "where": "ID < 8"}}, "7 of the validation"),
        ("/v1/fit", PEOPLE | {"search": {"trials": 501}}, "`search.trials`"),
        ("/v1/fit", PEOPLE | {"search": {"space": {"l2": {"low": 1}}}}, "`search.space.l2.high` is required"),
        ("/v1/fit", PEOPLE | {"search": {"space": {"columns": [["AGE"]]}}}, "cannot be searched"),
        ("/v1/fit", PEOPLE | {"start_from": "example-fit"}, "Remove `start_from`"),
        ("/v1/datasets/join", JOIN, "multiplied"),
        ("/v1/datasets/join", JOIN | {"right_on": ["ID", "TIME"]}, "as many"),
        ("/v1/models/example-fit/assess", {"dataset": "example-people"}, "no doses"),
        ("/v1/models/example-fit/simulate?seed=1", {}, "in the JSON body"),
        ("/v1/models/example-fit/simulate", {"replicates": 10**30}, "`replicates`"),
        ("/v1/fit", {"dataset": "example-people", "model": {"family": "vae", "patience": "9" * 30}}, "smaller numbers"),
        ("/v1/models/example/bootstrap", {"samples": 10}, "not fitted"),
        ("/v1/models/example-fit/bootstrap", {"samples": 10, "stratify": ["SEX"]}, "SEX"),
        ("/v1/models/compare", {"models": ["example-fit", "example"]}, "Fit it first"),
        (VERB, TRIAL | {"dataset": "example", "covariates": {"dataset": "example-people"}}, "Remove `dataset`"),
        (VERB, TRIAL | {"covariates": {"model": "example-fit"}}, "cannot make up people"),
        ("/v1/fit", FIT | {"seed": -1}, "`seed`"),
        ("/v1/fit", FIT | {"rows": [{"ID": 1}]}, "not both"),
        ("/v1/fit", FIT | {"where": "AGE > 1"}, "AGE"),
        ("/v1/fit", {"dataset": "example"}, "`model` is required"),
        ("/v1/fit", {"model": SPEC}, "`dataset` or `rows`"),
        ("/v1/fit", [], "The body"),
        ("/v1/models", {"model": SPEC, "values": {"tvkaa": 1}}, "tvkaa"),
        (VERB, {"dataset": "example", "replicas": 2}, "replicas"),
        ("/v1/models/example/vpc", {"bins": "many"}, "`bins`: "),
        (VERB, {}, "dataset"),
        (VERB, {"where": "ID == 1"}, "nothing to filter"),
        (VERB, {"dataset": "example", "save_as": "nul\0"}, "save_as"),
        (VERB, {"dataset": "example", "save_as": "x", "outputs": ["nope"]}, "nope"),
        (VERB, {"dataset": "example", "save_as": "x", "values": {"nope": 1}}, "nope"),
        (VERB, {"dataset": "example", "save_as": "x", "replicates": 10**9}, "limit"),
    ],
)
def test_a_bad_request_is_refused_by_name(service, path, body, named):
    assert named in problem(service.post(path, json=body))["detail"]


@pytest.mark.parametrize(
    ("target", "detail"),
    [
        ("gauss", "`model.targets.AGE`: Input should be 'normal', 'lognormal', 'bernoulli' or 'categorical'."),
        ({"sd": 0}, "`model.targets.AGE.sd`: Input should be greater than 0."),
    ],
)
def test_a_field_with_two_forms_gets_one_complaint(service, target, detail):
    body = PEOPLE | {"model": {"family": "supervised", "targets": {"AGE": target}}}
    assert problem(service.post("/v1/fit", json=body))["detail"] == detail


@pytest.mark.parametrize(("path", "body"), [("/v1/models", {}), ("/v1/fit", {"dataset": "example"})])
def test_a_bad_model_is_refused_with_its_line(service, path, body):
    assert problem(service.post(path, json=body | {"model": BAD_SPEC}))["line"] == 2


def test_bad_data_are_refused_with_their_row_and_column(service):
    rows = [{"ID": 1, "TIME": 0, "AMT": 100}, {"ID": 1, "TIME": 2, "DV": 1}, {"ID": 1, "TIME": 1, "DV": 1}]
    refusal = problem(service.post("/v1/fit", json={"rows": rows, "model": SPEC}))
    assert (refusal["row"], refusal["column"]) == (3, "TIME")


@pytest.mark.parametrize("content", [b"{", b'{"seed": NaN}', b'{"where": "\\ud800"}', b"\xff", b"[" * 100_000], ids=len)
def test_broken_json_is_refused(service, content):
    reply = service.post(VERB, content=content, headers={"Content-Type": "application/json"})
    assert "not valid JSON" in problem(reply)["detail"]


def test_json_that_is_nested_deeply_is_refused(service):
    problem(service.post(VERB, content=b"[" * 1000 + b"]" * 1000, headers={"Content-Type": "application/json"}))


def test_json_under_another_content_type_is_told_the_remedy(service):
    assert "Content-Type" in problem(service.post("/v1/fit", content=b"{}"))["detail"]


@pytest.mark.parametrize(
    "upload", [{"content": b""}, {"content": b"\x89PNG\xff"}, {"files": {"table": ("a.csv", b"x\n1")}}]
)
def test_a_bad_upload_is_refused(service, upload):
    problem(service.post("/v1/datasets", **upload))


def test_an_unknown_query_parameter_is_refused(service):
    assert "limt" in problem(service.get("/v1/datasets/example/rows?limt=1"))["detail"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/datasets/nope/rows", 404),
        ("DELETE", "/v1/models/nope", 404),
        ("POST", "/v1/models/nope/encode", 404),
        ("GET", "/v1/jobs/nope/events", 404),
        ("POST", "/v1/jobs/nope/cancel", 404),
        ("GET", "/v1/library/nope", 404),
        ("GET", "/nope", 404),
        ("PUT", "/v1/jobs/nope", 405),
    ],
)
def test_what_does_not_exist_is_a_problem_too(service, method, path, status):
    assert "nope" in problem(service.request(method, path), status)["detail"]
