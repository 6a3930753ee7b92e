from itertools import permutations

import numpy as np
import pytest

from minitvm import loops
from minitvm.lessons.costs import fetches, gathered
from minitvm.loops.checked import Access
from minitvm.native.cost_model import Cache, count
from minitvm.native.schedules import registers_for

N = 32
A, B = (loops.placeholder((N, N), "float32", name=name) for name in "AB")
K = loops.reduce_axis(N, name="k")
PRODUCT = loops.Schedule(loops.compute((N, N), lambda i, j: loops.sum(A[i, K] * B[K, j], axis=K)))
TRANSPOSE = loops.Schedule(loops.compute((N, N), lambda i, j: A[j, i]))
ROOMY = Cache(1, 10_000)


def counted(schedule, cache=ROOMY, lanes=1):
    return count(loops.lower(schedule, [A, B]).stages, cache, lanes)


def simulated(schedule, cache):
    log, zeros = [], np.zeros((N, N), "float32")
    loops.lower(schedule, [A, B]).run(zeros, zeros, log=log)
    return sum(fetches(log, cache))


def tile(rows, columns):
    schedule = PRODUCT.split("i", rows).split("j", columns)
    return schedule.reorder("j_outer", "i_outer", "k", "i_inner", "j_inner").vectorize("j_inner")


def reads(*lines, name="A"):
    return [Access("read", name, (), 64 * line) for line in lines]


def test_the_line_unused_for_longest_makes_way():
    assert fetches(reads(0, 1, 0, 2, 0, 1), Cache(1, 2)) == [True, True, False, True, False, True]


def test_lines_compete_only_within_their_set():
    assert sum(fetches(reads(0, 1, 0, 1), Cache(2, 1))) == 2
    assert sum(fetches(reads(0, 2, 0, 2), Cache(2, 1))) == 4


def test_two_arrays_share_no_line():
    assert fetches(reads(0) + reads(0, name="B"), ROOMY) == [True, True]


@pytest.mark.parametrize("side", [1, 2, 4, 8, 32])
def test_the_estimate_for_a_tiled_transpose_is_exact(side):
    schedule = TRANSPOSE.split("i", side).split("j", side).reorder("j_outer", "i_inner")
    cache = Cache(1, 16, 16)
    assert counted(schedule, cache).lines == simulated(schedule, cache)


@pytest.mark.parametrize(
    ("schedule", "cache"),
    [
        *[(PRODUCT.reorder(*order), Cache(1, 28, 16)) for order in permutations("ijk")],
        (tile(2, 4), Cache(16, 8, 16)),
        (tile(2, 4).pack("B"), Cache(16, 8, 16)),
        (tile(3, 8), Cache(1, 64, 16)),
    ],
)
def test_the_estimate_for_a_product_is_within_a_quarter(schedule, cache):
    assert counted(schedule, cache).lines == pytest.approx(simulated(schedule, cache), rel=0.25)


def test_a_plain_sum_stays_in_a_register():
    # Beside the sum itself, each element is cleared, and is stored in the result.
    arithmetic, moved, _ = counted(PRODUCT)
    assert arithmetic == N**3 + 2 * N**2
    assert moved == pytest.approx(2 * N**3 + N**2, abs=10)


@pytest.mark.parametrize(
    ("schedule", "arithmetic", "moved"),
    [
        (PRODUCT.reorder("k", "j").vectorize("j"), 1, 9 / 8),
        (PRODUCT.reorder("k", "j").split("j", 4).vectorize("j_inner"), 1, 3 + 1 / 8),
        (PRODUCT.reorder("j", "k", "i").vectorize("i"), 1, 4 + 1 / 8),  # A is gathered.
        (tile(4, 8).unroll("i_inner"), 1, 6 / 8),
        (tile(4, 8), 1, 2 + 1 / 2 + 1 / 4),  # Without unrolling, the sums are in memory.
        (tile(8, 8).unroll("i_inner"), 1, 2 + 10 / 16),  # Sixteen sums do not fit.
        (tile(1, 2), 2, 4),  # Half of each vector is idle.
    ],
)
def test_instructions_for_each_full_vector_of_products(schedule, arithmetic, moved):
    [stage] = loops.lower(schedule, [A, B]).stages
    found, fewest = count([stage], ROOMY, 4), N**3 / 4
    # Clearing and storing the tiles add a little.
    assert arithmetic <= found.arithmetic / fewest <= arithmetic * 1.2
    assert moved <= found.loads_and_stores / fewest <= moved * 1.25


@pytest.mark.parametrize(
    ("steps", "wanted"), [((4, 2), 11), ((4, 3), 16), ((3, 4), 17), ((14, 1), 16), ((1, 14), 16)]
)
def test_a_tile_needs_registers_for_what_it_loads_too(steps, wanted):
    assert registers_for(steps) == wanted


def test_only_a_vector_down_a_column_is_gathered():
    def names(schedule):
        return gathered(loops.lower(schedule, [A, B]).stages[-1])

    down = PRODUCT.reorder("j", "k", "i").vectorize("i")
    assert names(down) == ["A"]
    assert names(down.pack("A")) == names(tile(4, 8)) == names(PRODUCT) == []


@pytest.mark.parametrize(("width", "vectors"), [(3, 1), (4, 1), (6, 2), (12, 3)])
def test_a_vector_counts_once_for_each_register_that_it_fills(width, vectors):
    doubled = loops.Schedule(loops.compute((width,), lambda j: A[0, j] * 2)).vectorize("j")
    assert counted(doubled, lanes=4).arithmetic == vectors


@pytest.mark.parametrize("side", [3, 5, 6])
def test_tiles_that_start_within_a_line_are_estimated_within_a_tenth(side):
    x, log, cache = loops.placeholder((120, 120), "float32"), [], Cache(1, 24, 16)
    schedule = loops.Schedule(loops.compute(x.shape, lambda i, j: x[j, i]))
    schedule = schedule.split("i", side).split("j", side).reorder("j_outer", "i_inner")
    kernel = loops.lower(schedule, [x])
    kernel.run(np.zeros(x.shape, "float32"), log=log)
    assert count(kernel.stages, cache).lines == pytest.approx(sum(fetches(log, cache)), rel=0.1)


def test_loops_of_no_steps_cost_nothing():
    assert counted(loops.Schedule(loops.compute((0, N), lambda i, j: A[0, j]))) == (0, 0, 0)


def test_an_index_with_a_division_is_followed_on_average():
    plain, halved = (
        counted(loops.Schedule(loops.compute((N, N), element)))
        for element in (lambda i, j: A[i, j], lambda i, j: A[i, j // 2])
    )
    assert halved.lines == pytest.approx(0.75 * plain.lines, rel=0.1)
