"""A notebook stays readable when its kernel or its server has gone, and its controls are honest."""

import pytest
from lab_driver import PATIENCE, browse, serve
from playwright.sync_api import expect

from minitvm.views.outputs import DEAD, RUN_AGAIN

expect.set_options(timeout=PATIENCE * 100)

CELLS = [
    "import minitvm as mt\nfrom minitvm import views\nx = mt.var('x', shape=(2,))",
    "views.graph(mt.exp(x) + x)",
    "views.explore(lambda n: f'At {n}.', n=views.slider('N', range(9), play=True))",
    "views.quiz('How many?', {'One': 'Too few.', 'Two': 'Just so.'}, answer='Two')",
]


def outputs(lab):
    return [area.inner_text() for area in lab.page.locator(".jp-Cell .jp-OutputArea").all()]


def pictures(lab):
    return lab.page.locator(".jp-OutputArea :is(img, .mt-drawing):visible")


@pytest.mark.parametrize("trusted", [True, False])
def test_views_come_back_as_pictures(write_notebook, trusted):
    path = write_notebook(*CELLS)
    with serve("jupyterlab", str(path.parent)) as address, browse(address) as lab:
        lab.open(path.name)
        lab.run_all()
        expect(lab.page.locator(".mt-live:visible")).to_have_count(2)
        expect(pictures(lab)).to_have_count(1)
        assert not any(RUN_AGAIN in text or DEAD in text for text in outputs(lab))
        lab.command("docmanager:save")

    # This server has a home of its own, and so has never seen the notebook's signature.
    with (
        serve("jupyterlab", str(path.parent), trust=[path] * trusted) as address,
        browse(address) as lab,
    ):
        lab.open(path.name)
        expect(lab.page.get_by_text("model not found")).to_have_count(2 * trusted)  # But hidden.
        expect(pictures(lab)).to_have_count(3)
        expect(lab.page.locator(".mt-drawing:visible")).to_have_count(int(trusted))
        _, graph, view, quiz = outputs(lab)
        assert ("exp" in graph) == trusted
        assert view.strip() == quiz.strip() == RUN_AGAIN

        lab.run_all()
        expect(lab.page.locator(".mt-live:visible")).to_have_count(2)
        expect(pictures(lab)).to_have_count(1)


def test_controls_work_and_then_say_that_they_are_dead(write_notebook):
    path = write_notebook(*CELLS)
    with serve("jupyterlab", str(path.parent)) as address, browse(address) as lab:
        lab.open(path.name)
        lab.run_all()
        page = lab.page
        view, quiz = page.locator(".mt-live").all()

        track = view.locator(".noUi-base")
        track.scroll_into_view_if_needed()
        box = track.bounding_box()
        for step, miss in (6, 0), (2, 7), (7, -7), (1, 0), (5, 0):
            page.mouse.click(box["x"] + box["width"] * step / 8, box["y"] + 2 + miss)
            expect(view).to_contain_text(f"At {step}.")

        view.get_by_role("button", name="Play", exact=True).press("Space")
        expect(view.get_by_role("button", name="Pause")).to_be_visible()
        expect(view).to_contain_text("At 8.")
        expect(view.get_by_role("button", name="Play", exact=True)).to_be_visible()

        quiz.get_by_role("radio").first.press("Space")
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
        expect(quiz.get_by_role("radio").last).to_be_checked()
        lab.settle()
        assert "Just so." not in quiz.inner_text()
        quiz.get_by_role("button", name="Answer").press("Enter")
        expect(quiz).to_contain_text("Just so.")
        assert lab.problems() == []

        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        for dead in view, quiz:
            expect(dead.get_by_text(DEAD)).to_be_visible()
