import re

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops, networks
from minitvm.lessons import make_it_fast as lesson
from minitvm.lessons.schedule_a_loop import lowered
from minitvm.native.schedules import Scheduler

STEPS = ["order", "vectors", "registers", "pack"]
PACK, CONVOLUTION = "make_it_fast.pack", "make_it_fast.convolution"


def tile(rows, vectors):
    def steps(s, lanes):
        s = s.split("i", rows).split("j", vectors * lanes).split("j_inner", lanes)
        s = s.reorder("j_outer", "i_outer", "k", "i_inner", "j_inner_outer", "j_inner_inner")
        return s.unroll("i_inner").unroll("j_inner_outer").vectorize("j_inner_inner").pack("B")

    return steps


@pytest.mark.parametrize("step", range(4))
def test_no_solution_passes_a_later_step(solution, step):
    steps = solution(f"make_it_fast.{STEPS[step]}")
    verdicts = [getattr(lesson, f"check_{word}")(steps).passed for word in STEPS[step:]]
    assert verdicts == [True] + [False] * (3 - step)


@pytest.mark.parametrize("word", STEPS)
def test_no_starter_passes_any_step(starter, word):
    steps = starter(f"make_it_fast.{word}")
    assert not any(getattr(lesson, f"check_{each}")(steps).passed for each in STEPS)


def test_a_handout_names_no_step_of_the_products_schedule(notebooks):
    for cell in notebooks["make_it_fast"].cells:
        if "solution" not in cell["roles"] and "upstream" not in cell["metadata"].get("tags", []):
            given_away = r'[ijxc]_(inner|outer)|"j"|pack\("(B|p1)|Scheduler'
            assert not re.search(given_away, cell["source"])


def test_the_packing_that_step_4_shows_does_not_earn_step_1():
    assert "`pack` is for step 4" in lesson.check_order(lambda s, lanes: s.pack("B")).headline


def test_a_vector_of_three_registers_passes(variant):
    assert lesson.check_pack(variant(PACK, "2 * lanes", "3 * lanes")).passed


def test_the_verdicts_need_no_cpu(solution, monkeypatch):
    packed, convolve = solution(PACK), solution(CONVOLUTION)
    monkeypatch.setenv("MINITVM_CPU", "no such CPU")
    assert lesson.check_pack(packed).passed
    assert lesson.check_convolution(convolve).passed


@pytest.mark.parametrize("shape", [(6, 2), (4, 3), (2, 4), (5, 2)])
def test_other_good_tiles_pass(shape):
    assert lesson.check_pack(tile(*shape)).passed


@pytest.mark.parametrize(
    ("edits", "complaint"),
    [
        (('.pack("B")', ""), "lines fetched"),
        (('.pack("B")', '.pack("A")'), "lines fetched"),
        (('"j_outer", "i_outer"', '"i_outer", "j_outer"'), "lines fetched"),
        (('.unroll("i_inner")', ""), "`i_inner` is a loop inside the sum"),
        (('"i", 4', '"i", 8'), "needs 19 registers"),
        (('"i", 4', '"i", 3', "2 * lanes", "4 * lanes"), "needs 17 registers"),
        (('"i", 4', '"i", 2'), "with 4 sums in the tile"),
        (('.vectorize("j_inner")', '.unroll("j_inner")'), "arithmetic"),
        (("2 * lanes", "8"), "over the limit"),
    ],
)
def test_half_measures_fail_and_are_told_why(variant, edits, complaint):
    assert complaint in lesson.check_pack(variant(PACK, *edits)).headline


def test_vectors_down_a_column_fail():
    def steps(s, lanes):
        s = s.split("i", lanes).reorder("i_outer", "j", "k", "i_inner")
        return s.vectorize("i_inner")

    assert "not neighbours in `A`" in lesson.check_vectors(steps).headline


def test_weights_that_are_not_packed_are_named(variant):
    report = lesson.check_convolution(variant(CONVOLUTION, '.pack("p1")', ""))
    assert "not neighbours in `p1`" in report.headline


def test_a_whole_row_may_be_one_vector():
    assert lesson.check_vectors(lambda s, lanes: s.reorder("k", "j").vectorize("j")).passed


@pytest.mark.parametrize(
    ("edits", "passes"),
    [
        (('"x", 4', '"x", 7', "2 * lanes", "lanes"), True),
        (('"c_outer", "y", "x_outer"', '"y", "c_outer", "x_outer"'), True),
        (('.unroll("x_inner")', ""), False),
        (('"x", 4', '"x", 1'), False),
    ],
)
def test_other_schedules_of_the_convolution(variant, edits, passes):
    assert lesson.check_convolution(variant(CONVOLUTION, *edits)).passed == passes


def test_the_notebook_shows_the_product_that_is_judged(notebooks):
    shown = notebooks["make_it_fast"].cells[3]["outputs"][0]["data"]["text/plain"]
    assert "".join(shown) == repr(lowered(loops.Schedule(lesson.product())))


def test_the_last_schedule_computes_the_product(solution):
    pytest.importorskip("llvmlite")
    a, b = (np.random.default_rng(n).random((n, 1024), "float32") for n in (256, 1024))
    fast = loops.build(lowered(solution(PACK)(loops.Schedule(lesson.product()), 8)))
    np.testing.assert_allclose(fast(a, b), a @ b, rtol=1e-4)


def test_the_convolution_that_is_judged_is_the_networks(solution, notebooks):
    pytest.importorskip("llvmlite")
    network = mt.vm.compile(networks.resnet18(), target="llvm")
    real = lesson.spoil(network).kernels[lesson.SLOW_KERNEL].schedule
    assert repr(lowered(real)) == repr(lowered(loops.Schedule(lesson.convolution())))
    image = np.ones((1, 3, 224, 224), "float32")
    shown = repr(lesson.mend(network, solution(CONVOLUTION), image))
    assert "networks agree" in shown
    assert "[good]" not in shown  # Even the starter agrees, so that earns no tick.
    assert "Return the schedule" in lesson.mend(network, lambda s, lanes: None, image).headline
    text = "".join(cell["source"] for cell in notebooks["make_it_fast"].cells)
    names = {"lesson": lesson, "network": network, "image": image}
    names["convolve"] = solution(CONVOLUTION)
    yours, profile = (eval(x, names) for x in re.findall(r"`((?:network|lesson)\.\w+\(.*?)`", text))
    assert '.pack("p1")' in repr(yours.kernels[lesson.SLOW_KERNEL].schedule)
    assert lesson.SLOW_KERNEL in repr(profile)


def test_the_assembly_is_as_the_lesson_says(solution):
    def inner_loop(steps):
        kernel = lowered(steps(loops.Schedule(lesson.product()), 8))
        return repr(lesson.inner_loop(loops.build(kernel, cpu="avx2").assembly).shown)

    assert re.findall(r"vfmadd\d+(\w+)", inner_loop(solution(PACK))) == ["ps"] * 8
    assert not re.search(r"\)$", inner_loop(solution(PACK)), re.MULTILINE)
    assert re.findall(r"vfmadd\d+(\w+)", inner_loop(lambda s, _: s)) == ["ss"]


def test_a_vectorized_reduction_is_told_why_it_does_not_help_here():
    report = lesson.check_vectors(lambda s, lanes: s.split("k", lanes).vectorize("k_inner"))
    assert not report.passed and "`k_inner` are not neighbours in `B`" in str(report)


def test_each_race_times_every_row_afresh(monkeypatch):
    pytest.importorskip("llvmlite")
    ours, numpys = iter([[9.0], [8.0], [7.0], [6.0]]), iter([b"0.005", b"0.004"])
    monkeypatch.setattr(lesson, "best_times", lambda *_, **__: next(ours))
    monkeypatch.setattr(lesson.subprocess, "check_output", lambda *_, **__: next(numpys))
    steps = lambda s, lanes: s.reorder("k", "j"), lambda s, lanes: s
    assert [re.findall(r"([\d,.]+) ms", lesson.race(*steps).html()) for _ in range(2)] == [
        ["9,000", "8,000", "9,000", "5.0"],
        ["7,000", "6,000", "7,000", "4.0"],
    ]


def test_a_race_reports_a_faulty_schedule():
    pytest.importorskip("llvmlite")
    assert "it is a reduction" in repr(lesson.race(lambda s, lanes: s.parallel("k")))


def test_the_tile_view_agrees_with_the_counts():
    view = lesson.tile_shapes()
    for at in view.positions():
        shown, (rows, vectors) = repr(view.move(**at)), at.values()
        found = lesson.counts(tile(rows, vectors)(loops.Schedule(lesson.product()), 4), 4)
        spills = found.loads_and_stores > 2.1 * found.arithmetic
        assert ("do not fit" in shown) == spills, at


def test_each_quiz_has_one_right_option(right_options):
    assert right_options(lesson.predict()) == ["Tens or hundreds of times as long"]
    assert right_options(lesson.read_source()) == ["6"]


def test_the_compilers_tile_is_as_the_quiz_says():
    pytest.importorskip("llvmlite")
    assert Scheduler(cpu="avx2").tile_shape(600, 2) == (6, 2)
