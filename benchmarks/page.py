"""Times the reports of a long run, and the page in Chromium: python benchmarks/page.py [RESULTS]"""

import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from opmatrix.history.runs import PAGE
from opmatrix.reports.run.files import write_reports

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.results import large_run  # type: ignore[import-not-found]

REPEATS = 5
# Each action, the address that it sets, and what is on the page once it is done.
ACTIONS = [
    ("search", "q=crash", ".chip"),
    ("faults", "view=faults", "main[data-view=faults]"),
    ("parameters", "view=parameters", "main[data-view=parameters]"),
    ("support", "view=support", "main[data-view=support]"),
    ("cells", "view=cells", "main[data-view=cells]"),
    ("open a cell", "view=cells&cell=family0.hw1.channels3-acme-1.0-npu-fp16", "aside dl"),
]
PAINTED = """async selector => {
    do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
    await new Promise(resolve => setTimeout(resolve));
}"""


def visit(browser: Browser, url: str) -> dict[str, float]:
    seconds = {}
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        for name, address, selector in [("load", "", ".tile"), *ACTIONS]:
            start = time.perf_counter()
            page.goto(f"{url}#{address}")
            page.evaluate(PAINTED, selector)
            seconds[name] = time.perf_counter() - start
    return seconds


def main() -> None:
    run = large_run(int(sys.argv[1]) if sys.argv[1:] else 50_000)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        start = time.perf_counter()
        write_reports(run, Path(folder))
        print(f"{len(run.results):,} results: reports in {time.perf_counter() - start:.2f} s")
        file = Path(folder, PAGE)
        print(f"{PAGE}: {file.stat().st_size / 1e6:.1f} MB; median of {REPEATS} visits:")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        visits = [visit(browser, file.as_uri()) for _ in range(REPEATS)]
    for name in visits[0]:
        print(f"  {name:12} {statistics.median(seconds[name] for seconds in visits):.2f} s")


if __name__ == "__main__":
    main()
