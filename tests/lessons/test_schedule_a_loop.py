import re

import numpy as np
import pytest

from minitvm import loops
from minitvm.lessons import schedule_a_loop as lesson

FETCHES, TILE, LEGAL = (f"schedule_a_loop.{word}" for word in ("fetches", "tile", "legal"))


def blocks(height, width):
    return lambda s: s.split("i", height).split("j", width).reorder("j_outer", "i_inner")


@pytest.mark.parametrize(
    "edits",
    [
        (
            "cache.remove(line)",
            "continue",
        ),  # The oldest line makes way, however lately it was used.
        ("cache.remove(line)", "pass"),
        ("[-room:]", "[:room]"),
        ("// 64", "// 16"),
        ("// 64", "% 2**32 // 64"),
        ("[-room:]", "[-min(room, 512):]"),
    ],
)
def test_wrong_counters_fail(variant, edits):
    assert not lesson.check_fetches(variant(FETCHES, *edits)).passed


def test_a_counter_that_looks_back_passes():
    def count_fetches(addresses, room):
        lines = [address // 64 for address in addresses]
        latest = [list(dict.fromkeys(lines[:n][::-1]))[:room] for n in range(len(lines))]
        return sum(line not in held for line, held in zip(lines, latest, strict=True))

    assert lesson.check_fetches(count_fetches).passed


@pytest.mark.parametrize("tile", [(16, 16), (256, 256), (100, 50), (2000, 16)])
def test_tiles_that_use_whole_lines_pass(tile):
    assert lesson.check_tile(blocks(*tile)).passed


@pytest.mark.parametrize(
    "steps",
    [
        blocks(4, 4),
        blocks(12, 12),  # Followed access by access, it fetches 750,000 lines,
        blocks(25, 25),  # and this one 650,000, since most tiles start within a line.
        blocks(512, 512),
        lambda s: s.reorder("j", "i"),
        lambda s: s.split("i", 32).split("j", 32),
        lambda s: s.pack("A"),
    ],
)
def test_schedules_that_fetch_lines_again_fail(steps):
    assert "the limit is 600,000" in lesson.check_tile(steps).headline


def test_a_split_alone_is_told_apart_from_a_tile_of_the_wrong_size():
    assert "a whole row" in lesson.check_tile(lambda s: s.split("i", 32).split("j", 32)).headline
    assert "whole lines" in lesson.check_tile(blocks(4, 4)).headline


def test_a_schedule_of_something_else_is_refused():
    other = loops.Schedule(lesson.square(8, transposed=True))
    for steps in lambda s: other, lambda s: None:
        assert "Return the schedule" in lesson.check_tile(steps).headline
    assert "Return the schedule" in lesson.race(other.tensor, {"": lambda s: None}).headline


@pytest.mark.parametrize(
    "rule",
    [
        lambda offset, order: list(order) == sorted(order),
        lambda offset, order: min(offset) >= 0 or max(offset) <= 0 or list(order) == sorted(order),
        lambda offset, order: tuple(offset[a] for a in order) <= (0,) * len(order),
        lambda offset, order: offset[0] * offset[order[0]] >= 0,
        lambda offset, order: None,
    ],
)
def test_wrong_tests_of_a_reorder_fail(rule):
    assert not lesson.check_legal(rule).passed


@pytest.mark.parametrize("seen", [slice(3), slice(8), slice(-4, None)])
def test_looking_at_only_some_loops_fails(seen):
    def may_reorder(offset, order):
        moved, zero = tuple(offset[axis] for axis in order), (0,) * len(offset)
        return (offset[seen] < zero[seen]) == (moved[seen] < zero[seen])

    assert not lesson.check_legal(may_reorder).passed


def test_the_suggested_experiment_runs(notebooks):
    text = "".join(cell["source"] for cell in notebooks["schedule_a_loop"].cells)
    [code] = re.findall(r"`(lesson\.in_place.*?)`", text)
    assert eval(code).tolist() == [[0, 0, 0], [1, 1, 0], [1, 1, 0]]


def test_running_the_loops_fails():
    def may_reorder(offset, order):
        old, new = lesson.in_place(offset, sorted(order)), lesson.in_place(offset, order)
        return np.array_equal(old, new)

    assert "from the numbers alone" in repr(lesson.check_legal(may_reorder))


def test_assuming_a_length_for_the_rows_fails():
    def may_reorder(offset, order):
        moved = [offset[axis] for axis in order]
        return (np.polyval(offset, 1e6) < 0) == (np.polyval(moved, 1e6) < 0)

    assert "changes the result" in lesson.check_legal(may_reorder).headline


def test_comparing_the_first_signs_passes():
    def may_reorder(offset, order):
        moved = [offset[axis] for axis in order]
        return next(filter(None, offset), 0) * next(filter(None, moved), 0) >= 0

    assert lesson.check_legal(may_reorder).passed


def test_the_toys_show_what_the_text_says():
    walk, tiles = lesson.walk(), lesson.tiles()
    assert "A, lines fetched: 16" in repr(walk.move(order="By rows", step=64))
    assert "A, lines fetched: 64" in repr(walk.move(order="By columns", step=64))
    assert "`A[0, 1]`, whose line has to be fetched" in repr(walk.move(step=9))
    for side, lines in (2, 48), (4, 32), (8, 80):
        assert f"in all: {lines}." in repr(tiles.move(height=side, width=side))


@pytest.mark.parametrize("make", [lesson.walk, lesson.tiles])
def test_every_position_draws(make):
    view = make()
    assert all("lines fetched" in view.move(**at).html() for at in view.positions())


def test_each_quiz_has_one_right_option(right_options):
    assert right_options(lesson.predict()) == ["Going by rows is several times faster"]
    assert right_options(lesson.read_source()) == [
        "A compute cannot read the tensor that it defines"
    ]
