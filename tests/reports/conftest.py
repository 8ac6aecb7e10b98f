import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from opmatrix.reports.run.files import write_reports
from support.needs import require

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require(chromium, "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if it raises, alerts or asks for another file."""
    context = browser.new_context()
    trouble = []

    def open_page(path, address="", size=None):
        page, file = context.new_page(), path.as_uri()
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(file) or trouble.append(r.url))
        if size:
            page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(f"{file}#{address}")
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture
def show_run(visit, tmp_path):
    def write_and_open(run, address="", size=None):
        write_reports(run, tmp_path)
        return visit(tmp_path / "report.html", address, size)

    return write_and_open
