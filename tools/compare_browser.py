"""Compare the browser's reports with this Python's, on every answer that the lessons' tests give.

    python tools/compare_browser.py [TEST ...]

The exit status is 1 if a verdict differs.
"""

import difflib
import re
import sys
import time
from html import unescape
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import answers
import pytest
from lab_driver import BROWSER_FLAGS, find_browser
from playwright.sync_api import sync_playwright
from site_driver import check_in_worker, serve, write_unrun_site

from minitvm.lessons import Practice


def known_answers(tests: list[str]) -> list[tuple[str, str]]:
    """Run tests, and list each exercise's id and code that they put in an answer cell."""
    found, answer_from = [], answers.answer_from
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answers, "answer_from", lambda *x: (answer_from(*x), found.append(x))[0])
        pytest.main(["-q", "-n0", *tests])
    return sorted(set(found))


def words(html: str) -> list[str]:
    return list(filter(None, unescape(re.sub("</(div|pre)>|(<.*?>)", _gap, html)).splitlines()))


def _gap(tag: re.Match[str]) -> str:
    return "\n" if tag[1] else ""


def compare(site: Path, known: list[tuple[str, str]]) -> int:
    """Print each difference and a summary. Return the number of verdicts that differ."""
    seconds, verdicts, reports = [], 0, 0
    with serve(site) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=BROWSER_FLAGS)
        (page := browser.new_page()).goto(address)
        for id, source in known:
            report = answers.exercise_of(id)(answers.answer_from(id, source))
            started = time.perf_counter()
            result = check_in_worker(page, id, source)
            seconds.append(time.perf_counter() - started)
            reply = result.get("reply", {"passed": False, "html": str(result)})
            differs = reply["passed"] != (report.passed and not isinstance(report, Practice))
            if differs or not reply["html"].endswith(f"{report._repr_html_()}</div>"):
                verdicts, reports = verdicts + differs, reports + 1
                diff = difflib.unified_diff(words(report._repr_html_()), words(reply["html"]), n=0)
                print(f"{id}: another {'VERDICT' if differs else 'report'}", *[*diff][3:], sep="\n")
    print(f"Of {len(known)} answers, {verdicts} get another verdict and {reports} another report.")
    print(f"The first took {seconds[0]:.1f} s, the median {median(seconds):.2f} s, ", end="")
    slowest = sorted(zip(seconds, (id for id, _ in known), strict=True))[:-6:-1]
    print("and the slowest", ", ".join(f"{time:.1f} s ({id})" for time, id in slowest))
    return verdicts


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        site = write_unrun_site(Path(folder))
        sys.exit(compare(site, known_answers(sys.argv[1:] or ["tests/lessons"])) > 0)
