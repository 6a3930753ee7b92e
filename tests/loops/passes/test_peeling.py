from minitvm import loops
from minitvm.loops.passes.peeling import peel
from minitvm.loops.passes.simplification import simplify


def test_only_the_last_tile_keeps_its_guard(elementwise, after):
    kernel = elementwise(lambda A, i: A[i], ("split", "i", 4), size=10)
    assert after(kernel, peel, simplify) == [
        "for i_outer in range(3):",
        "if i_outer < 2:",
        "for i_inner in range(4):",
        "B[i_outer * 4 + i_inner] = A[i_outer * 4 + i_inner]",
        "if i_outer >= 2:",
        "for i_inner in range(4):",
        "if i_inner + 8 < 10:",
        "B[i_inner + 8] = A[i_inner + 8]",
    ]


def test_whole_tiles_are_left_alone(elementwise):
    kernel = elementwise(lambda A, i: A[i], ("split", "i", 4))
    assert repr(peel(kernel)) == repr(kernel)


def test_an_unrolled_loop_is_left_alone(elementwise):
    kernel = elementwise(lambda A, i: A[i], ("split", "i", 3), ("unroll", "i_outer"))
    assert repr(peel(kernel)) == repr(kernel)


def test_a_statement_is_written_four_times_at_most(after):
    A = loops.placeholder((5, 5, 5), name="A")
    schedule = loops.Schedule(loops.compute(A.shape, lambda i, j, k: A[i, j, k], "B"))
    schedule = schedule.split("i", 2).split("j", 2).split("k", 2)
    lines = after(loops.lower(schedule, [A]), peel)
    assert sum(line.startswith("B[") for line in lines) == 4
