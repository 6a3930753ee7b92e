import re

import pytest

from minitvm import loops
from minitvm.loops.passes.registers import fill_registers


@pytest.mark.parametrize(
    ("size", "widths"),
    [(1, []), (3, [4]), (8, [8]), (12, [8, 4]), (21, [16, 8]), (31, [32]), (130, [64, 64, 8])],
)
def test_every_vector_has_a_power_of_two_of_lanes(size, widths, elementwise, after):
    lines = after(elementwise(lambda A, i: -A[i], ("vectorize", "i"), size=size), fill_registers)
    assert re.findall(r"vectorized\((\d+)\)", "".join(lines)) == list(map(str, widths))
    assert sum(line.startswith("if") for line in lines) == (sum(widths) > size)


def test_an_accumulators_rows_have_room_for_whole_vectors(product, after):
    kernel = product(("reorder", "k", "i", "j"), ("vectorize", "j"))
    assert after(kernel, fill_registers)[0].startswith("total = empty((3, 16)")


@pytest.mark.parametrize("size", [3, 5, 6, 7, 12])
@pytest.mark.parametrize("dtype", ["int8", "int16", "bool"])
def test_llvm_does_not_abort_on_narrow_vectors_for_arm(size, dtype, elementwise):
    def element(A, i):
        return loops.cast(A[i] + A[i // 3 * 3], dtype)

    kernel = elementwise(element, ("vectorize", "i"), size=size, dtype="int64")
    assert "ret" in loops.build(kernel, cpu="aarch64").assembly
