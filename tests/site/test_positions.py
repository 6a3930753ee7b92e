import json

import pytest

from minitvm import views
from minitvm.course.site import positions
from minitvm.course.site.positions import draw_positions, spread, to_json


def shown(drawn):
    """Map the option names of each drawn position to its HTML, as the browser would find it."""
    pieces, pictures = list(drawn.pieces), list(drawn.pictures)

    def walk(level, names):
        if isinstance(level, int):
            yield names, "".join(pieces[i] for i in pictures[level])
        else:
            for name, following in level.values():
                yield from walk(following, (*names, name))

    return dict(walk(drawn.tree, ()))


def echo(**values):
    return views.column("The same each time.", " ".join(map(str, values.values())))


def test_every_position_of_dependent_controls_has_its_own_picture():
    view = views.explore(
        echo,
        size=views.slider("Size", range(1, 5), 3),
        index=views.slider("Index", lambda size: range(size), 2),
        on=views.checkbox("On", True),
    )
    drawn = draw_positions(view)
    assert view.values == {"size": 3, "index": 2, "on": True}
    assert drawn.complete and drawn.count == 20
    assert shown(drawn) == {
        tuple(map(str, at.values())): view.move(**at).html() for at in view.positions()
    }
    assert sum("The same each time." in piece for piece in drawn.pieces) == 1


def test_a_sample_of_billions_keeps_the_start_and_every_option(monkeypatch):
    monkeypatch.setattr(positions, "MAX_POSITIONS", 100)
    boxes = {f"box_{i}": views.checkbox(str(i)) for i in range(30)}
    drawn = draw_positions(views.explore(echo, n=views.slider("N", range(40), 7), **boxes))
    found = shown(drawn)
    assert not drawn.complete and len(found) == drawn.count == 100
    assert ("7", *["False"] * 30) in found
    assert [len(set(names)) for names in zip(*found, strict=True)] == [40, *[2] * 30]
    assert all(" ".join(names) in html for names, html in found.items())


def test_a_view_that_just_fits_is_no_sample(monkeypatch):
    monkeypatch.setattr(positions, "MAX_POSITIONS", 5)
    assert draw_positions(views.explore(echo, n=views.slider("N", range(5)))).complete


@pytest.mark.parametrize(("budget", "kept"), [(1, {"9"}), (6_000, {"9", "0", "100", "50", "25"})])
def test_large_pictures_keep_the_start_then_the_ends_then_the_middles(monkeypatch, budget, kept):
    monkeypatch.setattr(positions, "MAX_BYTES", budget)
    view = views.explore(lambda n: f"{n:1000}", n=views.slider("N", range(101), 9))
    drawn = draw_positions(view)
    assert not drawn.complete and {name for (name,) in shown(drawn)} == kept
    stored = to_json([drawn.tree, list(drawn.pictures), list(drawn.pieces)])
    assert drawn.count == 1 or len(stored.encode()) <= budget


def test_spread_is_a_permutation():
    assert spread(9) == [0, 8, 4, 2, 6, 1, 3, 5, 7]
    assert all(sorted(spread(count)) == list(range(count)) for count in range(1, 20))


def test_json_cannot_leave_its_script_tag():
    data = ["</ScRiPt><!--<script>", "\\</script>"]
    text = to_json(data)
    assert json.loads(text) == data
    assert "</script" not in text.lower() and "<!--" not in text
