"""Read the site in Chromium, served under a sub-path as on GitHub Pages.

The site has every page of the course. To save time, only the tour and a notebook of awkward views
are run. The other pages show the outputs that their notebooks were saved with.
"""

import shutil

import nbformat
import pytest
from playwright.sync_api import expect

from minitvm.course.handout import TOUR, course_folder
from minitvm.course.site import build
from minitvm.course.site.running import run_notebook

MARKUP = '</script><!--<img src="x">'
AWKWARD = [
    f"from minitvm import views\nmarkup = {MARKUP!r}\nprint(markup)",
    "def echo(**values): return ' '.join(map(str, values.values()))",
    """views.explore(echo, word=views.choice("Word", ["ab", "wxyz"]),
        letter=views.slider("Letter", lambda word: word, play=True))""",
    "views.explore(echo, **{f'box{i}': views.checkbox(f'Box {i}', True) for i in range(10)})",
    "views.explore(echo, typed=views.textbox(markup, 'plain', examples=[markup]))",
    "views.quiz(markup, {markup: markup, 'No': 'No'}, markup)",
]

SURVEY = """() => ({
    links: [...document.querySelectorAll("[href]")].map(e => e.href),
    anchors: [...document.querySelectorAll("[id]")].map(e => e.id),
    next: document.querySelector("[rel=next]")?.href,
    previous: document.querySelector("[rel=prev]")?.href,
    pictures: [...document.querySelectorAll("img, svg")].map(e => e.tagName === "IMG"
        ? e.naturalWidth > 0 && e.alt !== ""
        : e.getBBox().width > 0 && !!e.closest("[role=img]")?.ariaLabel),
    unlabelled: [...document.querySelectorAll("input, select")].filter(e => !e.labels[0]).length,
    unfolded: document.querySelectorAll("details[open], details .cell").length,
    width: document.documentElement.scrollWidth,
})"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, downloads):
    root = tmp_path_factory.mktemp("pages")
    course = shutil.copytree(course_folder(), root / "notebooks")
    cells = [nbformat.v4.new_code_cell(source) for source in AWKWARD]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), course / "99_awkward.ipynb")

    def run_two(notebook, name, stop):
        if name in (TOUR, "99_awkward.ipynb"):
            run_notebook(notebook, name, stop)
        else:
            notebook.cells = nbformat.read(course / name, 4).cells

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "run_notebook", run_two)
        return build.write_site(root / "project", course).parent


def test_every_link_and_picture_of_every_page(page, site, folder):
    surveys = {}
    for file in folder.glob("*.html"):
        page.goto(file.name)
        surveys[page.url] = found = page.evaluate(SURVEY)
        assert all(found["pictures"]), file.name
        assert (found["unlabelled"], found["unfolded"], found["width"]) == (0, 0, 375), file.name
    assert sum(len(found["pictures"]) for found in surveys.values()) > 200

    for url, found in surveys.items():
        for link in found["links"]:
            if not link.startswith("https://"):
                target, _, anchor = link.partition("#")
                assert (folder / target.removeprefix(site)).is_file(), (url, link)
                assert not anchor or anchor in surveys[target]["anchors"], (url, link)

    order = [f"{site}00_tour.html"]
    while following := surveys[order[-1]]["next"]:
        assert surveys[following]["previous"] == order[-1]
        order.append(following)
    assert order[:-3] == sorted(order[:-3])
    assert {*order, f"{site}index.html"} == surveys.keys()
    assert set(order) <= set(surveys[f"{site}index.html"]["links"])


def test_a_reader_moves_a_slider_and_answers_a_quiz_from_the_disk(page, folder):
    page.goto((folder / "index.html").as_uri())
    page.get_by_role("link", name="Start with the tour").click()

    view = page.locator(".view").first
    expect(view).to_contain_text("Kernel 1 does the work")
    view.get_by_role("slider", name="Kernel").press("ArrowRight")
    expect(view.locator(".mt-panel")).to_contain_text("Kernel 2")

    quiz = page.locator(".quiz").last
    for option, sign in ("The text", "✗"), ("Another Call", "✓"):
        quiz.get_by_label(option).check()
        expect(quiz.get_by_role("status")).to_be_empty()
        quiz.get_by_role("button", name="Answer").press("Enter")
        expect(quiz.get_by_role("status")).to_contain_text(sign)


def test_the_tour_says_what_a_page_cannot_do(page, folder):
    page.goto("00_tour.html")
    expect(page.locator(".output:has(.mt-measured)")).to_contain_text("machine that built the site")
    expect(page.get_by_text("Restart Kernel")).to_have_count(0)
    expect(page.locator(".exercise .if-file")).to_be_hidden()
    page.goto((folder / "00_tour.html").as_uri())
    expect(page.locator(".exercise .if-file")).to_be_visible()
    expect(page.locator(".exercise .unless-live")).to_be_visible()


def test_a_control_follows_the_one_before_it_and_plays(page):
    page.clock.install()
    page.goto("99_awkward.html")
    view = page.locator(".view").first
    picture = view.locator(".mt-panel")
    view.get_by_label("Word").select_option("wxyz")
    view.get_by_role("button", name="Play").click()
    page.clock.run_for(10_000)
    expect(picture).to_have_text("wxyz z")
    expect(view.get_by_role("button")).to_have_text("Play")
    view.get_by_label("Word").select_option("ab")
    expect(picture).to_have_text("ab b")
    expect(view.locator(".sample")).to_have_count(0)


def test_a_sample_says_so_and_its_controls_always_match_its_picture(page):
    page.goto("99_awkward.html")
    view = page.locator(".view").nth(1)
    expect(view).to_contain_text("a sample of 1,000 positions")
    boxes = view.get_by_role("checkbox")
    expect(view.get_by_role("checkbox", checked=True)).to_have_count(10)
    for box in boxes.all():
        if box.is_enabled():
            box.uncheck()
        ticks = boxes.evaluate_all("boxes => boxes.map(box => box.checked)")
        expect(view.locator(".mt-panel")).to_have_text(" ".join(map(str, ticks)))
    assert any(ticks)


def test_text_stays_text(page):
    page.goto("99_awkward.html")
    view, quiz = page.locator(".view").last, page.locator(".quiz")
    expect(view).to_contain_text("only choose among examples")
    view.get_by_label(MARKUP).select_option(label=MARKUP)
    expect(view.locator(".mt-panel")).to_have_text(MARKUP)
    quiz.get_by_label(MARKUP).check()
    quiz.get_by_role("button").click()
    expect(quiz.get_by_role("status")).to_have_text(f"✓ {MARKUP}")
    expect(page.locator("img")).to_have_count(0)


def test_a_view_follows_the_theme(page):
    page.goto("00_tour.html")
    label, inks = page.locator("svg .mt-ink-text").first, set()
    for theme in "light", "dark":
        page.emulate_media(color_scheme=theme)
        inks.add(ink := page.evaluate("getComputedStyle(document.body).color"))
        expect(label).to_have_css("fill", ink)
    assert len(inks) == 2


def test_without_javascript_a_view_shows_its_first_position(browser, site):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"{site}99_awkward.html")
        expect(page.locator(".view .mt-panel").first).to_have_text("ab a")
        expect(page.locator(".controls").first).to_be_hidden()
