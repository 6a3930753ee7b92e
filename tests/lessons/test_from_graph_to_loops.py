import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.lessons import from_graph_to_loops as lesson
from minitvm.loops.tensors import Inlined

COMPUTE, FUSE, STORE = (f"from_graph_to_loops.{word}" for word in ("compute", "fuse", "store"))


def test_the_longest_chain_is_the_opening_program(notebooks):
    program = notebooks["from_graph_to_loops"].names_before(COMPUTE)["program"]
    assert mt.structural_equal(*map(mt.IRModule.from_expr, (program, lesson.chain(5, lesson.SIZE))))


def test_only_unfused_calls_add_bytes():
    view = lesson.investigate()
    for at in view.positions():
        shown, length = repr(view.move(**at)).replace(" [current]", ""), at["length"]
        reads = [2, 3, 4, 6, 7][length - 1]
        assert f"Fusion off | {length} | {reads} | {length} | {16 * (reads + length)} MB" in shown
        assert "Fusion on | 1 | 2 | 1 | 48 MB" in shown
        assert shown.count("def ") == (1 if at["fused"] else length)
        assert " ms" not in shown


@pytest.mark.parametrize("fused", [False, True])
def test_accesses_grow_in_step_with_the_size(fused):
    one, seven = (lesson.accesses(lesson.kernels(lesson.chain(5, n), fused)) for n in (1, 7))
    assert len(seven) == 7 * len(one)


def test_a_forced_fusion_repeats_tanh_for_each_row():
    view = lesson.investigate_repeats()
    for at in view.positions():
        shown = repr(view.move(**at)).replace(" [current]", "")
        assert "Stored first | 2 | 10,000" in shown
        assert f"Fused | 1 | {10_000 * at['outputs']:,}" in shown


def test_both_forms_of_the_product_are_right_and_the_count_is_true():
    x, w = np.linspace(-1, 2, 10_000, dtype="float32").reshape(50, 200), np.ones((2, 200), "f")
    for fused in False, True:
        kernel, log = lesson.tanh_then_product(2, fused), []
        assert mt.debug.same_value(np.tanh(x) @ w.T, kernel.run(x, w, log=log))
        assert lesson.costly_calls(kernel) == sum(access.name == "x" for access in log)


def test_fusion_stops_where_the_reasons_say(right_options):
    view = lesson.investigate_stops()
    shown = [repr(view.move(**at)) for at in view.positions()]
    assert [
        [line[4:].split("(")[0] for line in text.split("\n  ") if line.startswith("def ")]
        for text in shown
    ] == [
        ["fused_tanh", "fused_nn_dense_nn_relu"],
        ["fused_abs_max", "fused_subtract"],
        ["fused_tanh", "fused_abs"],
        ["fused_tanh_abs_add"],
        ["fused_tanh_add"],
    ]
    assert "t = tanh(" in shown[3] and "result[i0, i1] = tanh(p0[i1])" in shown[4]
    assert right_options(lesson.predict()) == ["Two: `tanh`, and then `nn.dense` with `nn.relu`"]


@pytest.mark.parametrize(
    ("id", "edit", "advice"),
    [
        (COMPUTE, ("(top + bottom) / 4", "top / 2"), "result is wrong"),
        (COMPUTE, ("/ 4", "// 4"), ""),
        (COMPUTE, ("top = image[2 * i, 2 * j]", "top = image[i, j]"), "result is wrong"),
        (COMPUTE, ("(rows // 2, columns // 2)", "(rows // 2, rows // 2)"), "wrong shape"),
        (COMPUTE, ("(rows // 2,", "((rows + 1) // 2,"), "wrong shape"),
        (COMPUTE, ("2 * i + 1, 2 * j]", "2 * i - 1, 2 * j]"), "out of range"),
        (COMPUTE, ("loops.compute((rows // 2, columns // 2), element)", "image"), "Return what"),
        (COMPUTE, ("(rows // 2,", "(max(rows // 2, 1),"), "wrong shape"),
        (COMPUTE, ("(top + bottom)", "loops.cast(top + bottom, 'float32')"), "float64"),
        (FUSE, ("image[i, j] - dark[j]", "loops.minimum(image[i, j] - dark[j], 255)"), "is wrong"),
        (FUSE, ("dark[j]", "dark[i]"), ""),
        (FUSE, ("columns - 1 - i", "i"), "result is wrong"),
        (FUSE, ("loops.maximum(image[i, j] - dark[j], 0)", "image[i, j] - dark[j]"), "is wrong"),
        (STORE, ("signal[i] / 8", "signal[i]"), "result is wrong"),
        (STORE, ("soft[i + 2]", "loops.tanh(signal[i + 2] / 8)"), "8 times for 5 elements"),
    ],
)
def test_wrong_answers_fail(variant, id, edit, advice):
    report = getattr(lesson, f"check_{id.partition('.')[2]}")(variant(id, *edit))
    assert not report.passed and advice in str(report)


def test_the_starters_are_right_but_have_too_many_loop_nests(starter):
    assert "right, but it takes 2 loop nests" in lesson.check_fuse(starter(FUSE)).headline
    assert "fewer than 4 loop nests" in lesson.check_store(starter(STORE)).headline


@pytest.mark.parametrize("tanh", [loops.tanh, lambda x: 1 - 2 / (loops.exp(2 * x) + 1)])
def test_fusing_everything_fails(tanh):
    def smooth(x):
        return loops.compute(
            (x.shape[0] - 2,), lambda i: sum(tanh(x[i + k] / 8) for k in range(3)) / 3
        )

    assert "9 times for 5 elements" in lesson.check_store(smooth).headline


def test_a_fraction_that_is_like_tanh_only_near_zero_fails():
    def tanh(x):
        square = x * x
        return x * (945 + (105 + square) * square) / (945 + (420 + 15 * square) * square)

    def smooth(x):
        return loops.compute(
            (x.shape[0] - 2,), lambda i: sum(tanh(x[i + k] / 8) for k in range(3)) / 3
        )

    assert "result is wrong" in lesson.check_store(smooth).headline


def test_answers_with_a_reduction_pass():
    def shrink(image):
        a, b = loops.reduce_axis(2, "a"), loops.reduce_axis(2, "b")
        shape = [extent // 2 for extent in image.shape]
        return loops.compute(shape, lambda i, j: loops.sum(image[i + i + a, j + j + b] / 4, [a, b]))

    def smooth(x):
        k = loops.reduce_axis(3)
        third = loops.compute(x.shape, lambda i: loops.tanh(x[i] * 0.125) / 3)
        return loops.compute((x.shape[0] - 2,), lambda i: loops.sum(third[i + k], k))

    assert lesson.check_compute(shrink).passed and lesson.check_store(smooth).passed


def test_the_question_on_the_source_agrees_with_a_run(right_options):
    A = loops.placeholder((9,), name="A")
    B = loops.compute((8,), lambda i: A[i] * A[i + 1])
    inlined = Inlined("B", B.shape, B.dtype, B.axes, B.body)
    formula = loops.compute((7,), lambda j: inlined[j + 1]).body
    assert right_options(lesson.read_source()) == [f"`{formula}`"]
