"""A module that uses `page` has a fixture `folder`, which builds its site."""

import os

import nbformat
import pytest
from lab_driver import BROWSER_FLAGS, find_browser
from playwright.sync_api import sync_playwright
from site_driver import serve

from minitvm.course.site.downloads import fetch
from minitvm.course.site.pages import AFTER_THE_LESSONS


def do_without(reason):
    (pytest.fail if os.environ.get("MINITVM_REQUIRE_BROWSER") else pytest.skip)(reason)


@pytest.fixture
def course(tmp_path):
    """A folder with the pages that follow the lessons. `write_notebook` can add lessons to it."""
    folder = tmp_path / "course"
    folder.mkdir()
    for name in AFTER_THE_LESSONS:
        empty = nbformat.writes(nbformat.v4.new_notebook())
        (folder / name).write_text(empty if name.endswith(".ipynb") else f"# {name}")
    return folder


@pytest.fixture(scope="module")
def browser():
    if find_browser() is None:
        do_without("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_browser(), args=BROWSER_FLAGS)


@pytest.fixture(scope="module")
def downloads(browser):
    try:
        return fetch()
    except OSError as error:
        do_without(f"Python for the browser cannot be fetched: {error}")


@pytest.fixture(scope="module")
def site(folder):
    with serve(folder) as address:
        yield address


@pytest.fixture
def page(browser, site, folder):
    """A phone's screen. The test fails on any error, and on any request that leaves the site."""
    problems = []

    def guard(route):
        if route.request.url.startswith((site, folder.as_uri())):
            route.continue_()
        else:
            problems.append(route.request.url)
            route.abort()

    with browser.new_context(base_url=site, viewport={"width": 375, "height": 700}) as context:
        context.route("**", guard)
        context.on("weberror", lambda event: problems.append(event.error))
        context.on("response", lambda reply: reply.status < 400 or problems.append(reply.url))
        yield context.new_page()
    assert problems == []
