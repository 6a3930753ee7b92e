"""`test_bounds.py` also tries the simplifier on random indices."""

from minitvm import loops
from minitvm.loops.bounds import Bounds
from minitvm.loops.passes.simplification import simplify


def test_splitting_undoes_a_division(elementwise):
    def read(index):
        kernel = elementwise(lambda A, i: A[index(i)], ("split", "i", 16), size=64)
        return repr(kernel).rpartition("= A")[2]

    assert read(lambda i: i // 16) == "[i_outer]"
    assert read(lambda i: i % 16) == "[i_inner]"
    assert read(lambda i: i // 32) == "[i_outer // 2]"
    assert read(lambda i: i % 32) == "[i_outer % 2 * 16 + i_inner]"


def test_a_test_goes_only_if_the_bounds_decide_it(elementwise, after):
    def guarded(limit):
        kernel = elementwise(lambda A, i: loops.if_then_else(i < limit, A[i], 0))
        return after(kernel, simplify)[1]

    assert guarded(8) == "B[i] = A[i]"
    assert guarded(7) == "B[i] = A[i] if i < 7 else float32(0.0)"
    assert guarded(0) == "B[i] = 0.0"


def test_it_believes_the_bounds_that_it_is_given(elementwise):
    class Credulous(Bounds):
        def decide(self, condition):
            return True

    kernel = elementwise(lambda A, i: A[i], ("split", "i", 3))
    assert "if" in repr(simplify(kernel)) and "if" not in repr(simplify(kernel, Credulous))
