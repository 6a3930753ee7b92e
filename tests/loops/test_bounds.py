"""Machine code leaves out a check on the word of the bounds, so they are tried by brute force."""

import operator
from itertools import product
from random import Random

from minitvm import loops
from minitvm.loops.bounds import Bounds
from minitvm.loops.passes.rewriting import Done, Rewriter
from minitvm.loops.passes.simplification import _simpler
from minitvm.loops.scalars import Var, const

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge]


def random_index(pick, i, j, depth):
    if depth == 0:
        return pick.choice([i, j, i * 4 + j, const(pick.randint(-5, 9))])
    a, b = (random_index(pick, i, j, pick.randrange(depth)) for _ in range(2))
    n = pick.choice([1, 2, 3, 4, 6, 8, 12, -3])
    return pick.choice(
        [
            a + b,
            a - b,
            a * n,
            a * b,
            a // n,
            a % n,
            (a * n + b) % 6,
            a // (abs(b) + 1),
            a & b,
            a >> 1,
            loops.maximum(a, b),
            loops.minimum(a, b),
            loops.if_then_else(a < b, a, b - 1),
        ]
    )


def evaluate(formula, i, j):
    names = {"i": i, "j": j, "maximum": max, "minimum": min}
    *steps, result = repr(formula).splitlines()
    exec("\n".join(steps), names)
    return eval(result, names)


def test_a_range_holds_every_value_and_simplifying_changes_none():
    exact = 0
    for seed in range(400):
        pick = Random(seed)
        i, j = Var("i", pick.randint(1, 5)), Var("j", pick.randint(1, 4))
        index, holds = random_index(pick, i, j, 3), pick.random() < 0.5
        left = pick.choice([i * 4 + j, i, random_index(pick, i, j, 1)])
        guard = pick.choice(COMPARISONS)(left, pick.randint(0, 9))
        guard = pick.choice([guard, guard & (j > 0), guard | (i < 2)])
        bounds = Bounds().assuming(guard, holds)
        places = product(range(i.extent), range(j.extent))
        places = [at for at in places if evaluate(guard, *at) == holds]
        values = [evaluate(index, *at) for at in places]
        low, high = bounds.of(index)
        assert all(low <= value <= high for value in values), (index, guard, holds)
        simple = Rewriter(_simpler).formula(index, bounds, Done())
        assert [evaluate(simple, *at) for at in places] == values, (index, simple)
        exact += bool(values) and (low, high) == (min(values), max(values))
    assert exact > 50, "Ranges that are too wide to be of use would pass too."


def test_the_range_of_a_remainder_is_exact():
    for a, b, m in product(range(-6, 7), range(-7, 8), range(1, 9)):
        values = [(a * i + b) % m for i in range(m)]
        assert Bounds().remainder(a, b, m) == (min(values), max(values))
