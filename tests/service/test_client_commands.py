import io
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.formats import MAX_TEXT_ROWS
from tests.docs.pages import ROOT, blocks
from tests.service.harness import EXAMPLES, LATENTIA, SLOW_MODEL, patients, process, program

PAGE = ROOT / "docs" / "command-line.md"
HOSTILE = "=[red]\x1b[2J"


@pytest.fixture(autouse=True)
def beside_the_examples(service, tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTIA_URL", str(service.base_url))
    monkeypatch.setenv("LATENTIA_API_KEY", service.settings.key())
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))


def run(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def test_the_manual_runs(monkeypatch):
    program("jq")
    monkeypatch.setenv("PATH", str(Path(LATENTIA).parent), prepend=os.pathsep)
    script = "".join(blocks(PAGE, "sh"))
    ran = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.partition("(nlme)")[2] == blocks(PAGE, "text")[0].partition("(nlme)")[2]
    assert re.search(r"Job \w+: (queued|running)", ran.stderr)
    assert pd.read_csv("predictions.csv")["IPRED_upper"].count() == 11
    assert len(pd.read_parquet("trial.parquet")) == 100


def test_a_fit_that_does_not_converge_is_no_success():
    Path("mixture.json").write_text('{"family": "gmm", "components": 3}')
    Path("patients.csv").write_text(patients(200, seed=1))
    ran = run("fit", "mixture.json", "patients.csv", "--set", "model.max_iterations=1", "--seed", "1", "--quiet")
    assert ran.exit_code == 3
    assert "DID NOT CONVERGE" in ran.stdout
    assert ran.stderr.startswith("Warning: ")
    job = json.loads(run("jobs", "--json").stdout)[0]
    assert run("jobs", job["id"], "--wait", "--json").exit_code == 3
    assert re.search(rf"{job['model']} .* gmm +False", run("models").stdout)


def test_a_table_is_the_services_own(service, model):
    expected = service.table(model, "encode")
    assert pd.DataFrame(json.loads(run("encode", model, "--json").stdout)["rows"]).equals(expected)
    printed = run("encode", model, "dataset:example").stdout
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed), dtype={"ID": str}), expected)
    assert service.rows(run("encode", model, "--save-as", "latents").stdout.strip()).equals(expected)


def test_data_are_uploaded_and_a_model_is_assessed_and_bootstrapped(service, model):
    dataset = run("upload", "theophylline.csv").stdout.strip()
    assert len(service.rows(dataset)) == 144
    report = json.loads(run("assess", model, f"dataset:{dataset}", "--where", "WT > 60", "--json").stdout)
    assert report["ofv"] == pytest.approx(service.table(model, "score", where="WT > 60")["ofv"].sum())
    ran = run("bootstrap", model, "--samples", "3", "--seed", "1")
    assert re.search(r"samples 3.*tvv +31\.98", ran.stdout, re.DOTALL)
    assert "ends of the intervals are rough" in ran.stderr


def test_a_verb_that_writes_a_file_imports_nothing_heavy(model):
    arguments = [sys.executable, "-X", "importtime", "-m", "app", "gof", model, "theophylline.csv", "-o", "gof.svg"]
    ran = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert Path("gof.svg").read_text().startswith("<svg")
    assert "httpx" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "rich.console"}


def test_a_table_too_long_for_the_service_to_give_as_text_is_still_written(model):
    replicates = MAX_TEXT_ROWS // 132 + 1
    assert run("simulate", model, "--set", f"replicates={replicates}", "-o", "long.csv").exit_code == 0
    assert Path("long.csv").read_bytes().count(b"\n") == 1 + 132 * replicates


def test_text_stays_text_in_csv_and_on_a_terminal(nothing_stored):
    Path("one.csv").write_text(f"ID,TIME,AMT,DV\n{HOSTILE},0,100,\n{HOSTILE},1,,2\n")
    arguments = ("simulate", "theophylline.model", "one.csv")
    assert pd.read_csv(io.BytesIO(run(*arguments).stdout_bytes))["ID"].tolist() == [f"'{HOSTILE}"]
    screen, terminal = pty.openpty()
    subprocess.run([LATENTIA, *arguments], stdout=terminal, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    while b"seed" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    assert rb"=[red]\x1b[2J" in shown
    assert b"\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (("fit", "absent.model", "theophylline.csv"), "absent.model"),
        (("fit", "theophylline.csv", "theophylline.csv"), "Model line 1"),
        (("fit", "theophylline.model", "theophylline.csv", "--set", "sed=1"), "`sed` is not a field"),
        (("fit", "theophylline.model", "theophylline.csv", "--set", "seed"), "FIELD=VALUE"),
        (("predict", "theophylline.model", "theophylline.csv"), "takes a model's id"),
        (("predict", "example", "theophylline.csv", "-o", "./theophylline.csv"), "its own input"),
        (("predict", "example", "theophylline.csv", "--set", "dataset=example"), "given twice"),
        (("fit", "theophylline.model", "theophylline.csv", "--set", "model=3"), "a spec with a `family`"),
        (("predict", "example", "theophylline.csv", "-o", "absent/table.csv"), "no folder"),
        (("jobs", "a/b?c"), "no route"),
    ],
)
def test_a_fault_is_explained_in_both_forms(arguments, named, nothing_stored):
    ran = run(*arguments, "--json") if "-o" not in arguments else run(*arguments)
    assert ran.exit_code == 1
    assert named in ran.stderr
    assert "-o" in arguments or named in json.loads(ran.stdout)["error"]["detail"]


def test_wrong_arguments_and_a_missing_service_have_their_own_codes(monkeypatch):
    assert run("jobs", "--cancel").exit_code == run("encode", "example", "-o", "table.xlsx").exit_code == 2
    monkeypatch.delenv("LATENTIA_URL")
    ran = run("jobs")
    assert ran.exit_code == 4
    assert "latentia serve" in ran.stderr


def test_ctrl_c_cancels_the_job_and_leaves_nothing(service):
    Path("slow.model").write_text(SLOW_MODEL)
    arguments = ["simulate", "slow.model", "theophylline.csv", "--set", "replicates=20000", "--save-as", "long"]
    before = service.totals()
    # A shell starts background jobs, and so perhaps these tests, with SIGINT ignored.
    options = {"stderr": subprocess.PIPE, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with process([LATENTIA, *arguments], text=True, **options) as command:
        job = next(line for line in command.stderr if line.startswith("Job "))[4:].partition(":")[0]
        command.send_signal(signal.SIGINT)
        assert command.wait() == 130
    assert service.job({"id": job})["status"] == "cancelled"
    assert service.totals()[:2] == before[:2]
    assert run("jobs", job, "--wait").exit_code == 1


def test_a_job_can_be_cancelled_by_its_id(service):
    job = service.start_long_job()
    assert run("jobs", job["id"], "--cancel").exit_code == 0
    assert service.job(job)["status"] == "cancelled"
