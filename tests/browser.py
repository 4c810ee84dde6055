"""Real Chromium, for pages opened from files."""

import shutil
from contextlib import contextmanager

import pytest

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright isn't installed")
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("chromium isn't on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, **options):
    """A tab with fresh storage. An error, a policy violation or a request fails the test."""
    problems = []
    with browser.new_context(offline=True, **options) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("file:") or problems.append(sent.url))
        yield page
    assert problems == []


def is_uncovered(locator):
    """Whether a reader sees its middle without scrolling the page, or any box in it."""
    return locator.evaluate("""(each) => {
        const { x, y, width, height } = each.getBoundingClientRect();
        return each.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }""")
