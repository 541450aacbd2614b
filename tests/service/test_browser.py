"""The OpenAPI page in a real browser."""

from tests.service.browser import chromium


def test_a_visitor_authorises_and_fits_the_example_from_the_page(service):
    with chromium() as browser:
        browser.open(service.base_url.join("/docs"))
        browser.click(".auth-wrapper .authorize")
        browser.type(".modal-ux input", service.settings.key())
        browser.click(".modal-ux .authorize")
        browser.click(".modal-ux .btn-done")
        for step in ("[data-path='/v1/fit']", ".try-out__btn", ".execute"):
            browser.click(step)
        assert browser.text(".live-responses-table tbody .response-col_status") == "200"
        assert '"status": "succeeded"' in browser.text(".live-responses-table .highlight-code")
