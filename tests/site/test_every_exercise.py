"""Each starter and each solution gets the same report under Pyodide as it does here."""

import answers
import pytest
from site_driver import check_in_worker, write_unrun_site

from minitvm.lessons import Practice


@pytest.fixture(scope="module")
def folder(tmp_path_factory, downloads):
    return write_unrun_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def front_page(browser, site):
    """One page, so that Python starts only once."""
    page = browser.new_page()
    page.goto(site)
    return page


@pytest.mark.parametrize("id", [id for name in answers.NOTEBOOKS for id in answers.read(name).ids])
def test_the_report_is_the_notebooks(front_page, id):
    notebook = answers.notebook_of(id)
    for code, is_right in (
        (notebook.cell("answer", id)["source"], False),
        (notebook.solution(id), True),
    ):
        report = answers.exercise_of(id)(answers.answer_from(id, code))
        reply = check_in_worker(front_page, id, code)["reply"]
        assert reply["html"].endswith(f"{report._repr_html_()}</div>")
        assert reply["passed"] == (is_right and not isinstance(report, Practice))
