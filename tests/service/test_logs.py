import json
import subprocess
import sys

from tests.service.harness import THEOPHYLLINE, environment, problem, serving

CELL = "Patient-Zq7731"
# Makes each process mishandle a table in every way by which a cell could reach the log.
FAULTS = """
import logging, sys, threading, warnings

if {"supervised-api", "supervised-worker"} & set(sys.argv):
    from latentia.store import datasets

    def load(engine, id, load=datasets.load):
        frame = load(engine, id)
        if "API" in frame or ("WORKER" in frame and "supervised-worker" in sys.argv):
            cell = frame.iloc[0, -1]
            warnings.warn(f"Odd value {cell}")
            logging.getLogger("library").warning(f"Odd value {cell}", extra={"cell": cell})
            logging.getLogger("library").warning("Cannot use %s", cell)
            thread = threading.Thread(target=int, args=[cell])
            thread.start()
            thread.join()
            try:
                float(cell)
            except ValueError as error:
                logging.getLogger("worker").warning("Own words: %s", error)
                raise KeyError(cell) from error
        return frame

    datasets.load = load
"""


def marked(column):
    header, *lines = THEOPHYLLINE.decode().splitlines()
    return "\n".join([f"{header},{column}", *(f"{line},{CELL}" for line in lines)])


def test_the_log_is_json_and_holds_no_key_and_no_cell(tmp_path, monkeypatch, capfd):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with serving(tmp_path, workers=1) as service:
        problem(service.get(f"/v1/datasets/{service.upload(marked('API'))}/rows"), 500)
        body = {"dataset": service.upload(marked("WORKER")), "save_as": "predictions"}
        job = service.finish(service.post("/v1/models/example/predict", json=body).json())
        assert job["error"]["status"] == 500
        problem(service.get(f"/v1/models?key={CELL}", headers={"Authorization": "Bearer a-mistyped-key"}), 401)
        problem(
            service.post("/v1/datasets", content=CELL, headers={"Content-Type": "multipart/form-data; boundary=b"}), 400
        )
        key = service.settings.key()
    printed, log = capfd.readouterr()
    assert not [secret for secret in (CELL, key, "a-mistyped-key") if secret in printed + log]
    lines = [json.loads(line) for line in log.splitlines()]
    failures = [line for line in lines if line.get("error") == "KeyError"]
    assert len({line["process"] for line in failures}) == 2
    assert all("float(cell)\nValueError" in line["traceback"] for line in failures)
    assert any(job["id"] in json.dumps(line) for line in failures)
    assert {"A library gave a UserWarning", "Cannot use %s", "Own words: ValueError"} <= {
        line["message"] for line in lines
    }


def logged(script, **settings):
    script = (
        f"import logging, sqlite3; from app import logs; logs.configure(); log = logging.getLogger('worker')\n{script}"
    )
    return subprocess.run(
        [sys.executable, "-c", script], env=environment(**settings), capture_output=True, text=True
    ).stderr


def test_a_line_carries_the_extra_fields_of_its_record():
    line = json.loads(logged("log.info('Job %s ended', 'j1', extra={'job': 'j1', 'kind': 'fit', 'seconds': 1.5})"))
    assert line.keys() == {"timestamp", "level", "logger", "process", "message", "job", "kind", "seconds"}
    assert (line["level"], line["message"], line["seconds"]) == ("INFO", "Job j1 ended", 1.5)


def test_text_is_as_discreet_and_still_names_a_fault_of_the_database():
    script = """
log.error('Refused: %s', sqlite3.OperationalError('disk is full\\nDETAIL: a row'))
from app import cli
cli.cli.command('crash')(lambda: int('a' + ' row'))
cli.sys.argv[1:] = ['crash']
cli.main()
"""
    text = logged(script, log_format="text")
    assert "ERROR Refused: OperationalError: disk is full\n" in text
    assert text.endswith("ValueError\n")
    assert "a row" not in text
