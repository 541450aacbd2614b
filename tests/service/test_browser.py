"""The OpenAPI page in a real browser, driven through ChromeDriver's HTTP interface."""

import os
from contextlib import contextmanager

import httpx

from tests.service.harness import free_port, listening, process, program, until

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


class Browser(httpx.Client):
    def ask(self, method, path, **body):
        reply = self.request(method, path, json=body if method == "POST" else None)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def element(self, selector):
        [id] = self.ask("POST", "element", using="css selector", value=selector).values()
        return f"element/{id}"

    def click(self, selector):
        self.ask("POST", f"{self.element(selector)}/click")

    def text(self, selector):
        return self.ask("GET", f"{self.element(selector)}/text")


@contextmanager
def chromium():
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--window-size=1200,1600", *OFFLINE]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    wanted = {"goog:chromeOptions": {"binary": program("chromium"), "args": flags}, "timeouts": {"implicit": 60_000}}
    port = free_port()
    url = f"http://127.0.0.1:{port}/session"
    with process([program("chromedriver"), f"--port={port}"]), Browser(timeout=120, trust_env=False) as browser:
        until(lambda: listening(port))
        url += "/" + browser.ask("POST", url, capabilities={"alwaysMatch": wanted})["sessionId"]
        browser.base_url = url
        try:
            yield browser
        finally:
            browser.delete(url)


def test_a_visitor_authorises_and_fits_the_example_from_the_page(service):
    with chromium() as browser:
        browser.ask("POST", "url", url=str(service.base_url.join("/docs")))
        browser.click(".auth-wrapper .authorize")
        browser.ask("POST", f"{browser.element('.modal-ux input')}/value", text=service.settings.key())
        browser.click(".modal-ux .authorize")
        browser.click(".modal-ux .btn-done")
        for step in ("[data-path='/v1/fit']", ".try-out__btn", ".execute"):
            browser.click(step)
        assert browser.text(".live-responses-table tbody .response-col_status") == "200"
        assert '"status": "succeeded"' in browser.text(".live-responses-table .highlight-code")
