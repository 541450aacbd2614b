"""Chromium, driven through ChromeDriver's HTTP interface."""

import os
from contextlib import contextmanager

import httpx

from tests.service.harness import free_port, listening, process, program, until

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
# WebDriver's codes for keys
ENTER, LEFT, SELECT_ALL = "\ue007", "\ue012", "\ue009a\ue000"


class Browser(httpx.Client):
    def ask(self, method, path, **body):
        reply = self.request(method, path, json=body if method == "POST" else None)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def open(self, url):
        self.ask("POST", "url", url=str(url))

    def element(self, selector):
        """Waits for it to appear."""
        [id] = self.ask("POST", "element", using="css selector", value=selector).values()
        return f"element/{id}"

    def click(self, selector):
        self.ask("POST", f"{self.element(selector)}/click")

    def type(self, selector, keys):
        self.ask("POST", f"{self.element(selector)}/value", text=keys)

    def run(self, script, *arguments):
        return self.ask("POST", "execute/sync", script=script, args=arguments)

    def text(self, selector):
        """In one step, since the page may replace the element at any time."""
        self.element(selector)
        return self.run("return document.querySelector(arguments[0])?.textContent ?? ''", selector)

    def await_text(self, selector, wanted):
        until(lambda: wanted in self.text(selector), seconds=60)

    def errors(self):
        """From the console, since the last call: exceptions, and whatever the page's policy blocked."""
        entries = self.ask("POST", "se/log", type="browser")
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE" and entry["source"] != "network"]


@contextmanager
def chromium(downloads=None):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--window-size=1280,1600", *OFFLINE]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    preferences = {"download.default_directory": str(downloads)} if downloads else {}
    wanted = {
        "goog:chromeOptions": {"binary": program("chromium"), "args": flags, "prefs": preferences},
        "goog:loggingPrefs": {"browser": "SEVERE"},
        "timeouts": {"implicit": 60_000},
    }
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
