"""Real Chromium."""

import os
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from servers import program

PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1280, "height": 900}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or program("chromium")
        with playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"]) as browser:
            yield browser


@contextmanager
def tab(browser, viewport):
    """Yields a page and the addresses that it asks for. A breach of a page's own policy fails the test."""
    with browser.new_context(viewport=viewport) as context:
        page, asked, complaints = context.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", lambda dialog: complaints.append("Security: a script ran") or dialog.dismiss())
        yield page, asked
        assert not [text for text in complaints if "Security" in text]


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
