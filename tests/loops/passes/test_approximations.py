"""`test_arithmetic.py` measures how near they come, as machine code."""

import numpy as np
import pytest

from minitvm import loops
from minitvm.loops.passes.approximations import expand_functions


@pytest.mark.parametrize("name", ["exp", "tanh", "erf"])
def test_a_function_becomes_arithmetic(name, elementwise, after):
    kernel = elementwise(lambda A, i: getattr(loops, name)(A[i]))
    numbers = np.array([-np.inf, -200, -3, -0.1, 0, 0.5, 100, np.nan], "float32")
    text = "".join(after(kernel, expand_functions, args=[numbers]))
    assert "multiply_add" in text and not any(f"{x}(" in text for x in ("exp", "tanh", "erf"))


def test_small_powers_become_products(elementwise, after):
    def power(n):
        return after(elementwise(lambda A, i: A[i] ** n), expand_functions)[-1]

    assert [*map(power, [2, 3, 4])] == [
        "B[i] = t * t",
        "B[i] = t * t * t",
        "B[i] = power(A[i], 4.0)",
    ]


def test_float64_keeps_the_c_librarys_exp(elementwise, after):
    kernel = elementwise(lambda A, i: loops.exp(A[i]), dtype="float64")
    assert after(kernel, expand_functions)[-1] == "B[i] = exp(A[i])"
