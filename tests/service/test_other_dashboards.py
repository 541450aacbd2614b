import json
import re
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.service.callers import caller
from tests.service.extras import ROOT, extra, output_of

EXAMPLES = ROOT / "examples"
VISIT_STREAMLIT = """
import sys
from streamlit import config
from streamlit.testing.v1 import AppTest

page = AppTest.from_file(sys.argv[1], default_timeout=240)
assert "--server.address" in page.run().error[0].value and not page.selectbox
config.set_option("server.address", "127.0.0.1")
for chart in (None, "gof"):
    (page.selectbox("Chart").set_value(chart) if chart else page).run()
    assert not page.exception and not page.error, (page.exception, [text.value for text in page.text])
    [drawn] = page.get("vega_lite_chart")
    with open(f"{chart or 'first'}.json", "w") as file:
        file.write(drawn.proto.spec)
page.dataframe[0].value.to_json("table.json", orient="records")
"""


def test_the_streamlit_app_shows_estimates_and_charts_with_a_read_only_key(service, tmp_path):
    python, author = extra("streamlit").with_name("python"), caller(service, "streamlit")
    parameters = author.model(author.fit(dataset="example"))["summary"]["parameters"]
    reader = caller(service, "streamlit", read_only=True)
    output_of([python, "-c", VISIT_STREAMLIT, EXAMPLES / "streamlit_app.py"], reader, tmp_path)
    shown = [row["estimate"] for row in json.loads((tmp_path / "table.json").read_text())]
    assert shown == pytest.approx([parameter["estimate"] for parameter in parameters.values()])
    assert ["CWRES" in (tmp_path / f"{chart}.json").read_text() for chart in ("first", "gof")] == [False, True]


def test_the_r_script_fits_rs_own_theophylline_as_nlmixr2_does(service, tmp_path):
    rscript = extra("Rscript")
    if subprocess.run([rscript, "-e", 'find.package(c("httr2", "jsonlite"))'], capture_output=True).returncode:
        pytest.skip("R lacks httr2 or jsonlite.")
    printed = output_of([rscript, EXAMPLES / "fit_from_r.R"], caller(service), tmp_path)
    assert "objective 109.37, converged: TRUE" in printed
    assert float(re.search(r"tvv +([\d.]+)", printed)[1]) == pytest.approx(31.96, rel=0.01)
    assert (tmp_path / "vpc.png").read_bytes().startswith(b"\x89PNG")


def test_grafana_queries_the_metrics_and_labels_that_are_served(service, dataset):
    service.fit(dataset=dataset)
    families = text_string_to_metric_families(service.get("/metrics").text)
    served = {family.name: [sample.labels for sample in family.samples] for family in families}
    queried = set()
    for panel in json.loads((EXAMPLES / "grafana.json").read_text())["panels"]:
        for target in panel["targets"]:
            [name] = re.findall(r"latentia_\w+", target["expr"])
            queried.add(name)
            # Prometheus adds `job` itself.
            for label, value in re.findall(r'\b(?!job)(\w+)!?="(.*?)"', target["expr"]):
                assert value in {labels[label] for labels in served[name]}
            groups = " ".join([*re.findall(r"by \((.*?)\)", target["expr"]), target.get("legendFormat", "")])
            assert set(re.findall(r"\w+", groups)) <= served[name][0].keys()
    assert queried == served.keys()
