import numpy as np
import pytest

from minitvm import loops


@pytest.fixture
def elementwise():
    """Lower `B[i] = element(A, i)`, under some steps."""

    def make(element, *steps, size=8, dtype="float32"):
        A = loops.placeholder((size,), dtype, "A")
        B = loops.compute((size,), lambda i: element(A, i), "B")
        return loops.lower(loops.Schedule(B).replay(steps), [A])

    return make


@pytest.fixture
def product():
    """Lower a sum of `term(A[i, k], B[k, j])` with 3 rows, under some steps."""

    def make(*steps, columns=10, dtype="float32", term=lambda a, b: a * b):
        A, B = loops.placeholder((3, 5), dtype, "A"), loops.placeholder((5, columns), dtype, "B")
        k = loops.reduce_axis(5)
        C = loops.compute((3, columns), lambda i, j: loops.sum(term(A[i, k], B[k, j]), k), "C")
        return loops.lower(loops.Schedule(C).replay(steps), [A, B])

    return make


@pytest.fixture
def after():
    """Run passes on a kernel, see that its result stays the same, and return its lines."""

    def run(kernel, *passes, args=None):
        pick = np.random.default_rng(0)
        args = args or [pick.integers(1, 6, x.shape).astype(x.dtype) for x in kernel.inputs]
        text, expected, new = repr(kernel), kernel.run(*args), kernel
        for each in passes:
            new = each(new)
        assert repr(kernel) == text
        for found in new.run(*args), loops.build(new, passes=[])(*args):
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, 1e-6)
            else:
                np.testing.assert_array_equal(found, expected, strict=True)
        return [line.strip() for line in repr(new).splitlines()[1:]]

    return run
