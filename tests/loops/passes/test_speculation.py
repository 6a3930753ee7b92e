import numpy as np

from minitvm import loops
from minitvm.loops.passes.speculation import speculate

TILE = ("split", "j", 4), ("reorder", "k", "j_inner"), ("vectorize", "j_inner")


def test_only_the_load_and_the_final_store_keep_the_guard(product, after):
    lines = after(product(*TILE), speculate)
    guard = "if j_outer * 4 + j_inner < 10"
    assert [lines[n + 1][:2] for n, line in enumerate(lines) if line == f"{guard}:"] == ["C["]
    assert f"B[k, j_outer * 4 + j_inner] {guard} else" in "".join(lines)


def test_partial_sums_keep_their_guard_since_every_lane_is_read(product, after):
    kernel = product(("split", "k", 4), ("vectorize", "k_inner"), term=lambda a, b: a + b + 1)
    assert after(kernel, speculate) == after(kernel)


def test_what_may_fail_is_not_computed_for_lanes_that_are_off(product, after):
    kernel = product(*TILE, dtype="int32", term=lambda a, b: a / b)
    assert "else" not in "".join(after(kernel, speculate))


def test_a_guard_that_changes_from_step_to_step_stays(product):
    def skip_large(node, bounds):
        match node:
            case loops.Store(value=loops.Apply("+", args=(_, loops.Apply("*", args=(_, b))))):
                return loops.If(b < 3, [node])

    kernel = loops.rewrite(product(*TILE, columns=8), skip_large)
    a, b = np.ones((3, 5), "float32"), np.arange(40, dtype="float32").reshape(5, 8) % 7
    np.testing.assert_array_equal(loops.build(kernel)(a, b), a @ (b * (b < 3)))
