import numpy as np
import pytest

import minitvm as mt
from minitvm import loops
from minitvm.loops.passes.bounds_checks import check_bounds


def test_an_index_that_is_proved_costs_nothing(elementwise):
    kernel = elementwise(lambda A, i: loops.if_then_else(i > 0, A[i - 1], 0), ("split", "i", 3))
    assert repr(check_bounds(kernel)) == repr(kernel)


def test_only_the_end_in_doubt_is_tested(elementwise):
    assert "require(i + 1 < 8, i + 1, " in repr(check_bounds(elementwise(lambda A, i: A[i + 1])))
    assert "require(i - 1 >= 0, i - 1, " in repr(check_bounds(elementwise(lambda A, i: A[i - 1])))


@pytest.mark.parametrize("steps", [(), [("vectorize", "i")]])
def test_an_index_from_the_data_is_tested_as_the_code_runs(steps, elementwise, after):
    kernel = elementwise(lambda A, i: A[A[A[i]]], *steps, size=7, dtype="int64")
    assert "".join(after(kernel, check_bounds)).count("require(") == 2
    for bad in 7, -1, 2**62:
        for run in check_bounds(kernel).run, loops.build(kernel):
            with pytest.raises(mt.EvaluationError, match=r"A\[index\(A\[i\]\)\] is out of range"):
                run(np.array([0, 1, 2, 3, 4, 5, bad]))
