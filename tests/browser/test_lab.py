"""Take the course as a learner does: `minitvm lab`, a real browser, and the keyboard."""

import http.client
from urllib.parse import urlsplit

import pytest
from lab_driver import PATIENCE, browse, serve
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serve("minitvm", "lab", str(tmp_path_factory.mktemp("course"))) as address:
        yield address


def test_the_token_stays_on(address):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request("GET", "/api/contents")
    assert connection.getresponse().status == 403
    connection.close()


def test_a_learner_lands_on_the_tour_and_steps_through_a_lesson(address):
    with browse(address) as lab:
        lab.wait_for_notebook("00_tour.ipynb")
        lab.open("04_visit_the_arguments.ipynb")
        lab.run_all()

        picture = lab.page.locator(".jp-OutputArea-output [data-step]").first
        output = lab.page.locator(".jp-OutputArea-output:has(.mt-view):has([data-step])").first
        step, drawing = int(picture.get_attribute("data-step")), picture.inner_html()
        output.locator(".noUi-handle").first.press("ArrowRight")

        expect(picture).to_have_attribute("data-step", str(step + 1), timeout=PATIENCE * 1000)
        assert picture.inner_html() != drawing
        assert lab.problems() == []


def test_the_keys_move_a_slider_after_a_click_on_its_track(address):
    with browse(address) as lab:
        lab.wait_for_notebook("00_tour.ipynb")
        lab.open("23_lost_guard.ipynb")
        lab.run_all()
        sliders = lab.page.locator(".mt-live:has(.mt-slider)").first.locator(".mt-slider")
        a, b = sliders.nth(0), sliders.nth(1)  # `b` goes from 0 to `a - 1`.

        def press(slider, key):
            lab.page.keyboard.press(key)
            lab.settle()
            return slider.locator(".widget-label").last.inner_text()

        def click_at_start(slider):
            slider.locator(".noUi-base").click(position={"x": 2, "y": 1})
            lab.settle()

        click_at_start(a)
        keys = ["ArrowRight", "ArrowRight", "ArrowLeft", "ArrowUp", "ArrowDown", "End"]
        assert [press(a, key) for key in keys] == ["2", "3", "2", "3", "2", "8"]
        b.locator(".noUi-base").click()
        lab.settle()
        assert [press(b, key) for key in ("End", "ArrowLeft", "Home")] == ["7", "6", "0"]
        assert lab.problems() == []
