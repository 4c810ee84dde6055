from pathlib import Path

import pytest

from rubricjudge.formats.grades import save_grades
from tests.browser import chromium, watched_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, cli):
    with watched_page(browser) as page:

        def open_report(source, *flags, at="", size=None):
            if size:
                page.set_viewport_size(size)
            if isinstance(source, list):
                save_grades(source, source := "grades.jsonl")
            ran = cli("report", source, *flags)
            assert ran.code == 0, ran.err
            page.goto("about:blank")  # or a new report at the same address wouldn't load
            page.goto(Path("report.html").resolve().as_uri() + at)
            assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
            return page

        yield open_report
