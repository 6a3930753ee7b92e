import numpy as np
import pytest

from minitvm import views


def shown(view):
    return view.widget.children[-1].value


def test_every_position_goes_through_the_widgets():
    view = views.explore(
        lambda n, unit, loud, name: f"{n}{unit}{'!' * loud}{name}",
        n=views.slider("Length", [10, 20], 20),
        unit=views.choice("Unit", {"metres": "m", "feet": "ft"}),
        loud=views.checkbox("Loud"),
        name=views.textbox("Name", "a", examples=["b"]),
    )
    assert repr(view) == "Length: 20    Unit: metres    ☐ Loud    Name: a\n20ma"
    seen = set()
    for position in view.positions():
        seen.add(view.move(**position).summary())
        assert view.panel.summary() in shown(view)
        assert view.values == position
    assert len(seen) == 16
    assert len(view.positions(5)) == 5
    assert view.positions(5) == view.positions(5)


@pytest.mark.parametrize("control", [views.slider, views.choice])
def test_a_control_follows_the_one_before_it(control):
    view = views.explore(
        lambda depth, i: f"{i} of {depth}",
        depth=views.slider("Depth", [1, 2, 3]),
        i=control("Frame", lambda depth: range(depth)),
    )
    frames = [view.move(**position).summary() for position in view.positions()]
    assert frames == ["0 of 1", "0 of 2", "1 of 2", "0 of 3", "1 of 3", "2 of 3"]
    assert view.move(depth=1).summary() == "0 of 1"


def test_options_that_compare_equal_or_not_at_all_are_told_apart():
    view = views.explore(lambda v: repr(v), v=views.choice("Value", [0.0, -0.0, np.arange(2)]))
    assert [repr(view.move(**at)) for at in view.positions()] == ["0.0", "-0.0", "array([0, 1])"]


def test_the_view_is_marked_and_does_not_play_by_itself():
    view = views.explore(lambda n: str(n), n=views.slider("N", range(5), play=True))
    view.move(n=3)
    assert 'data-step="3"' in shown(view)
    assert "mt-view" in view.widget._dom_classes
    slider, _, button, play = view.widget.children[0].children[0].children
    assert (slider.description, play.playing, play.max) == ("N", False, 4)
    assert button.description == "Play"


def test_a_failing_draw_raises_and_leaves_no_stale_picture():
    view = views.explore(lambda n: f"share {6 // n}", n=views.slider("N", [2, 0, 3]))
    with pytest.raises(ZeroDivisionError):
        view.move(n=0)
    assert "ZeroDivisionError" in shown(view)
    assert view.move(n=3).summary() == "share 2"


def test_mistakes_are_named():
    view = views.explore(lambda n: str(n), n=views.slider("N", range(2)))
    with pytest.raises(ValueError, match="does not offer 7"):
        view.move(n=7)
    with pytest.raises(TypeError, match="no control m"):
        view.move(m=0)
    with pytest.raises(TypeError, match="n must be a slider"):
        views.explore(str, n=range(2))
    with pytest.raises(ValueError, match="has no values"):
        views.explore(str, n=views.slider("N", []))
