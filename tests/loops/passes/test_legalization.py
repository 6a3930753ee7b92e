import operator

import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.loops.passes.legalization import legalize

NUMBERS = np.array([-128, -7, -1, 1, 2, 7, 127, -1], "int8")


@pytest.mark.parametrize("op", [operator.truediv, operator.floordiv, operator.mod])
def test_a_divisor_is_checked(op, elementwise, after):
    kernel = elementwise(lambda A, i: op(A[i], A[7 - i]), dtype="int8")
    text = "".join(after(kernel, legalize, args=[NUMBERS]))
    assert "require(" in text and "floor_divide" not in text and "remainder" not in text
    for run in legalize(kernel).run, loops.build(kernel, passes=[]):
        with pytest.raises(mt.EvaluationError, match="division by zero"):
            run(NUMBERS - 1)


def test_a_division_that_cannot_go_wrong_stays(elementwise):
    kernel = elementwise(lambda A, i: A[i // 3] / 2 + A[i % 3], dtype="int32")
    assert repr(legalize(kernel)) == repr(kernel)


def test_a_remainder_of_a_negative_index_still_needs_no_bounds_check(elementwise, after):
    kernel = elementwise(lambda A, i: A[(3 - i) % 8])
    assert "%" not in "".join(after(kernel, legalize))
    assert "require" not in repr(loops.build(kernel).loops)


@pytest.mark.parametrize("extreme", [loops.maximum, loops.minimum])
def test_nan_wins_on_either_side(extreme, elementwise, after):
    kernel = elementwise(lambda A, i: extreme(A[i], A[3 - i]), size=4)
    numbers = np.array([np.nan, 1, 2, 3], "float32")
    assert "where(" in "".join(after(kernel, legalize, args=[numbers]))
