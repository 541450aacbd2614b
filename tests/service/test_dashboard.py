"""The dashboard in a real browser, against a real service."""

import re

import numpy as np
import pytest

from tests.service.browser import ENTER, LEFT, SELECT_ALL, chromium
from tests.service.harness import problem, serving, until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
BOLUS = """
param ke = 0.1 positive
param sigma = 1 positive
latent eta ~ Normal(var=0.1)
covariate WT
cp = central / WT
central' = -ke * exp(eta) * central
observe DV ~ Normal(cp, sd=sigma)
"""
# The height of each point of the median and of the band's edges, in the units of the axis, read off the picture.
DRAWN = """
const svg = document.querySelector(".results svg");
const place = (label) => label.transform.baseVal[0].matrix.f;
const labels = [...svg.querySelectorAll("[aria-label^='Y-axis'] .role-axis-label text")];
const perPixel = labels.at(-1).textContent / (place(labels[0]) - place(labels.at(-1)));
const zero = place(svg.querySelector("[aria-label^='Y-axis'] .role-axis-tick line"));
const pixels = (mark) => svg.querySelector(`.mark-${mark} path`).getAttribute("d").match(/(?<=,)[^LZ]+/g).map(Number);
return ["line", "area"].map((mark) => pixels(mark).map((y) => (zero - y) * perPixel));
"""


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def window(downloads):
    with chromium(downloads) as opened:
        yield opened


@pytest.fixture
def browser(window):
    yield window
    assert window.errors() == []
    window.open("about:blank")


@pytest.fixture
def visit(browser, service):
    """Opens a page of the shared service, signed in."""
    browser.open(service.base_url)
    browser.run("localStorage.setItem('latentia-key', arguments[0])", service.settings.key())
    return lambda page: browser.open(service.base_url.join(f"/#/{page}"))


def drawn_band(browser, title):
    browser.await_text(".results[aria-busy=false] h2", title)
    median, outline = map(np.array, browser.run(DRAWN))
    return np.array([outline[: len(median)], median, outline[len(median) :][::-1]])


def test_from_an_empty_service_to_a_vpc_and_a_moved_dose_slider(browser, tmp_path, capfd):
    with serving(tmp_path) as service:
        assert service.totals() == [0, 0, 0]
        browser.open(until(lambda: re.search(r"http\S+#signin=\S+", capfd.readouterr().out))[0])
        browser.click("[data-example=theophylline] button")
        assert "Observed median" in browser.text("[aria-label='Visual predictive check'] svg")
        assert "signin" not in browser.ask("GET", "url")
        found = service.get("/v1/models").json()["items"][0]["summary"]["parameters"]
        values = {name: own["estimate"] for name, own in found.items()}
        assert f"tvv{values['tvv']:.2f}" in browser.text("[aria-label=Estimates]")

        browser.click("a[href$='/doses']")
        dose = service.get(f"/v1/models/{browser.ask('GET', 'url').split('/')[-2]}/explorer").json()["dose"]
        browser.type("[name=interval]", SELECT_ALL + "12")
        before = drawn_band(browser, f"5 doses of {dose:g} into depot, every 12")

        # The last trough, by superposition, in people drawn here.
        rng = np.random.default_rng(1)
        ka, ke, v = (
            values[typical] * np.exp(rng.normal(0, values[f"var(eta_{latent})"] ** 0.5, 100_000))
            for typical, latent in (("tvka", "a"), ("tvke", "e"), ("tvv", "v"))
        )
        troughs = sum(dose / v * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t)) for t in range(12, 61, 12))
        # A 5th percentile of 300 people has a standard error of about 3% here.
        np.testing.assert_allclose(before[:, -1], np.quantile(troughs, [0.05, 0.5, 0.95]), rtol=0.1)

        browser.type("[data-for=amount]", LEFT * 12)
        lower_dose = float(browser.run("return document.querySelector('[name=amount]').value"))
        after = drawn_band(browser, f"5 doses of {lower_dose:g} into")
        assert lower_dose < 0.7 * dose
        np.testing.assert_allclose(after, before * lower_dose / dose, atol=0.001)

        browser.type("[name=interval]", SELECT_ALL + "-1")
        browser.await_text(".results .failure", "Interval")
        assert browser.run("return document.querySelectorAll('.results svg').length") == 0


def test_the_band_follows_a_covariate_and_holds_the_peak_of_a_bolus(browser, visit, service):
    model = service.post("/v1/models", json={"model": {"family": "nlme", "code": BOLUS}}).json()
    visit(f"models/{model['id']}/doses")
    assert browser.text(".results .failure").startswith("WT:")
    browser.type("[name=interval]", SELECT_ALL + "480")
    browser.type("[name=covariate-0]", "50")
    browser.await_text(".results .hint", "WT = 50.")
    _, median, _ = drawn_band(browser, "5 doses of 100 into central, every 480")
    # Nothing is left of a dose when the next comes, so each of the five peaks is dose / WT.
    peaks = median[1:][np.diff(median) > 1]
    np.testing.assert_allclose([median[0], *peaks], [2] * 5, rtol=0.001)


def test_html_in_names_and_cells_stays_text(browser, visit, tmp_path):
    def shows_markup_as_text(selector):
        browser.await_text(selector, MARKUP)
        assert browser.run("return document.querySelectorAll('main img, main b').length") == 0

    file = tmp_path / "<img src=x>.csv"
    file.write_text(f"{MARKUP},size\n" + "".join(f"{'a' if row % 2 else MARKUP},{row}\n" for row in range(20)))
    visit("datasets")
    browser.type("[type=file]", str(file))
    shows_markup_as_text("[aria-label=Rows] th")
    shows_markup_as_text("[aria-label=Rows] td")
    assert browser.text("h1") == file.name
    assert "<img" in browser.text(".chart svg")

    browser.click("a[href^='#/fit?']")
    browser.click("[name=family] [value=gmm]")
    shows_markup_as_text("fieldset")
    visit("datasets")
    assert browser.text("[aria-label=Datasets] td") == file.name
    assert browser.run("return document.querySelectorAll('main img').length") == 0


def test_a_fault_is_shown_at_its_line_and_the_mended_model_is_compared(browser, visit, model, downloads):
    visit(f"fit?model={model}")
    lines = len(browser.text("textarea").split("\n"))
    browser.type("textarea", "half = cq / 2")
    assert browser.text(".gutter .faulty") == str(lines)
    assert "`cq` is not defined" in browser.text(".verdict")
    browser.click(".verdict button")
    browser.type("textarea", "half = cp / 2")
    browser.await_text(".verdict", "valid")
    browser.click("form .primary")

    browser.element("[aria-label=Estimates]")
    refit = browser.ask("GET", "url").split("/")[-1]
    browser.click(".heading button:not(.danger)")
    until((downloads / f"report-{refit}.html").exists)
    assert "half = cp / 2" in (downloads / f"report-{refit}.html").read_text()

    visit(f"models/compare?models={model},{refit}")
    assert refit[-6:] in browser.text("[aria-label='Likelihood tests']")
    browser.element(".halves > :nth-child(2) svg")


def test_a_learning_curve_is_drawn_live_until_it_is_cancelled(browser, visit, service, cohort):
    endless = {"family": "vae", "epochs": 100_000, "patience": 100_000}
    job = service.post("/v1/fit", json={"dataset": cohort, "model": endless}).json()
    visit(f"jobs/{job['id']}")
    browser.await_text(".chart svg", "Validation loss")
    browser.click(".heading button")
    browser.element(".badge.cancelled")
    assert service.job(job)["status"] == "cancelled"


def test_charts_follow_the_dark_theme(browser, visit):
    visit("datasets/example")
    browser.element(".chart .role-axis-title text")
    browser.run("document.documentElement.dataset.theme = 'dark'")
    title = browser.run("return getComputedStyle(document.querySelector('.chart .role-axis-title text')).fill")
    assert title == browser.run("return getComputedStyle(document.body).color") == "rgb(228, 234, 240)"


def test_a_used_link_and_a_wrong_key_show_the_services_message(browser, visit, service):
    visit("jobs")
    browser.click("#sign-out")
    browser.open(service.base_url.join("/#signin=used"))
    browser.await_text(".failure", problem(service.post("/signin", json={"token": "used"}), 401)["detail"])
    browser.type("[name=key]", "wrong" + ENTER)
    refusal = problem(service.get("/v1/models", headers={"Authorization": "Bearer wrong"}), 401)
    browser.await_text(".failure", refusal["detail"])
    browser.type("[name=key]", service.settings.key() + ENTER)
    browser.element("[data-example]")


def test_files_come_with_a_strict_policy_and_are_not_sent_twice(service):
    page = service.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]
    assert service.get("/", headers={"If-None-Match": page.headers["etag"]}).status_code == 304
    problem(service.get("/static/..%2Fserver.py"), 404)
