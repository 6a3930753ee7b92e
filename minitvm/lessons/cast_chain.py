"""Lesson 14: a cast through bool is dropped (Apache TVM, commit f06896f38f)."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import debug, views
from minitvm.arrays import DTYPES, Array
from minitvm.ir.types import is_float, is_integer
from minitvm.lessons.checker import Check, Pin, Wrong, compare, require
from minitvm.lessons.questions import ask

Rule = Callable[[str, str, str], bool]
INT, UINT, FLOAT = range(3)


def describe(dtype: str) -> tuple[int, int]:
    """Return a dtype's family and its width in bits. To TVM, bool is a uint of one bit."""
    if dtype == "bool":
        return UINT, 1
    families = {"i": INT, "u": UINT, "f": FLOAT}
    return families[np.dtype(dtype).kind], 8 * np.dtype(dtype).itemsize


def before(source: str, middle: str, target: str) -> bool:
    """Tell whether to drop the cast to `middle`, as TVM did before the commit."""
    (family, bits), (middle_family, middle_bits) = describe(source), describe(middle)
    if family == middle_family:
        return bits <= middle_bits
    return family < middle_family


def upstream(source: str, middle: str, target: str) -> bool:
    """Tell the same as TVM did after the commit, which is still not always right."""
    (family, bits), (middle_family, middle_bits) = describe(source), describe(middle)
    if family == middle_family:
        return bits <= middle_bits
    return family < middle_family and bits <= middle_bits


after: Rule = mt.transform.SimplifyExpr().can_skip
"""The complete fix is our compiler's own rule, in `transform/simplify_expr.py`."""


class Simplify(mt.transform.SimplifyExpr):
    """The compiler's pass, with `rule` to decide which casts to drop."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def can_skip(self, source: str, middle: str, target: str) -> bool:
        """Ask the rule."""
        return self.rule(source, middle, target)


@cache
def edge_values(dtype: str) -> Array:
    """Return the values of a dtype at which a cast may wrap, round or overflow, simplest first."""
    whole = [sign * (2**k + step) for k in range(65) for step in (-1, 0, 1) for sign in (1, -1)]
    whole.append(2**60 + 2**36 + 1)  # Rounding this twice differs from rounding it once.
    if is_integer(dtype):
        return np.array(
            [n for n in whole if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype
        )
    fractions = [0.5, 1 - 2**-20, 1 - 2**-30, 1 + 2**-11 + 2**-30, 1e-30, 1e-300, np.inf, np.nan]
    with np.errstate(over="ignore"):
        return np.array(whole + fractions, float).astype(dtype)


def cast(values: Array, *dtypes: str) -> tuple[Array, Array]:
    """Cast to each dtype in turn. Return the results, and which of them are defined.

    A float that does not fit an integer dtype has no defined result: machines differ on it.
    """
    defined = np.ones(values.shape, bool)
    with np.errstate(all="ignore"):
        for dtype in dtypes:
            if is_float(values.dtype.name) and is_integer(dtype):
                whole, limits = np.trunc(values.astype(float)), np.iinfo(dtype)
                defined &= (float(limits.min) <= whole) & (whole < float(limits.max + 1))
            values = values.astype(dtype)
    return values, defined


@cache
def counterexample(source: str, middle: str, target: str) -> tuple[Any, Any, Any] | None:
    """Find a value that needs the middle cast. Return it, and its result with and without."""
    values = edge_values(source)
    (chain, matters), (direct, defined) = cast(values, middle, target), cast(values, target)
    same = (chain == direct) | (np.isnan(chain) & np.isnan(direct))
    for i in np.flatnonzero(matters & ~(defined & same)):
        return values[i].item(), chain[i].item(), direct[i].item() if defined[i] else "undefined"
    return None


def _run_both_ways(
    rule: Rule, value: Any, source: str, middle: str, target: str
) -> tuple[Any, Any]:
    """Run two casts on a value, as written and as the pass leaves them."""
    x = mt.var("x", shape=(), dtype=source)
    chain = mt.IRModule.from_expr(mt.cast(mt.cast(x, middle), target))
    data = np.array(value, source)
    require(is_float(source) or data == value, f"{value} is no value of `{source}`.")
    require(cast(data, middle, target)[1], "That float does not fit: its cast is undefined.")
    return mt.evaluate(chain, data), mt.evaluate(Simplify(rule)(chain), data)


predict = ask(
    "Suppose that the program casts to `int8` in place of `bool`, and then back to `int32`. "
    "An `int8` holds −128 to 127. What does the input 300 give after the faulty pass?",
    {
        "300: the cast to int8 is dropped too": "That is a fair guess, but the pass is not so "
        "careless. It keeps this cast.",
        "44: the cast to int8 stays": "Yes. The pass sees that `int8` is too narrow, and 300 wraps "
        "round to 300 − 256. So why does it not see that `bool` is narrower still?",
        "127: the cast to int8 stays": "The cast does stay. But a number that is too large does "
        "not stop at the limit: it wraps round.",
    },
)


def _draw(rule: Rule, source: str, middle: str, target: str) -> views.Panel:
    marks = {}
    for (i, start), (j, via) in product(enumerate(DTYPES), repeat=2):
        state = "bad" if counterexample(start, via, target) else "good"
        marks[i, j] = state if rule(start, via, target) else "faint"
    state = marks[DTYPES.index(source), DTYPES.index(middle)]
    story = "Every edge value gives the same result with that cast as without it."
    if found := counterexample(source, middle, target):
        story = "It is needed: {} gives {} with it, and {} without.".format(*found)
    if found and state == "bad":
        written, simplified = _run_both_ways(rule, found[0], source, middle, target)
        story = f"For {found[0]}, the program gave {written.item()}, and now {simplified.item()}."
    verb = "keeps" if state == "faint" else "drops"
    verdict = f"`{source} → {middle} → {target}`, at the ●: the pass {verb} the middle cast."
    cells = [["●" if (a, b) == (source, middle) else "" for b in DTYPES] for a in DTYPES]
    short = [name if name == "bool" else f"{name[0]}{describe(name)[1]}" for name in DTYPES]
    wrong = list(marks.values()).count("bad")
    return views.column(
        views.text(f"{verdict}\n{story}", state),
        views.column(
            views.table(cells, marks, header=short, index=DTYPES),
            title=f"From a source (row), by a middle (column), to {target}: {wrong} wrong",
        ),
        views.legend(
            {"bad": "dropped, and a value changes", "good": "dropped safely", "faint": "kept"}
        ),
    )


def investigate() -> views.View:
    """Map the chains that a rule simplifies, and those in which that changes a value."""
    rules = {"Before the commit": before, "After the commit": upstream, "Our compiler": after}
    return views.explore(
        _draw,
        rule=views.choice("Rule", rules),
        source=views.choice("Source", DTYPES, "int32"),
        middle=views.choice("Middle", DTYPES, "bool"),
        target=views.choice("Target", DTYPES, "int32"),
    )


read_source = ask(
    "In which of these chains does our compiler keep the middle cast?",
    {
        "`int16 → int32 → int8`": "The middle is no float, so `via_float` is false and the cast "
        "goes. A number such as 300 wraps round to 44 either way.",
        "`int16 → float32 → int32`": "Here `via_float` is true. But `int32` holds every `int16`, "
        "so the last line still lets the cast go.",
        "`int16 → float32 → int8`": "Yes. `via_float` is true, and `int8` cannot hold every "
        "`int16`. The cast of 300.0 to `int8` is undefined, and our compiler takes care not to "
        "change even what your machine makes of that.",
    },
)


def _judge_case(rule: Rule, case: tuple[Any, ...]) -> None:
    message = 'A case is `(value, source, middle, target)`, with dtypes such as `"int8"`.'
    require(len(case) == 4 and all(dtype in DTYPES for dtype in case[1:]), message)
    compare(*_run_both_ways(rule, *case), exact=True)


_FAULTY: dict[str, Rule] = {
    "the original": before,
    "the original, with an exception for bool": lambda s, m, t: before(s, m, t) and m != "bool",
    "the commit's own fix, which only counts bits": upstream,
    "careful with floats, but trusts a wider uint": lambda s, m, t: (
        upstream(s, m, t) if np.issubdtype(m, np.unsignedinteger) else after(s, m, t)
    ),
    "trusts what NumPy calls a safe cast": lambda s, m, t: np.can_cast(s, m),
}
check_pin = Pin("cast_chain.pin", "chains", _judge_case, after, _FAULTY, kind=list[tuple[Any, ...]])


def _plain_widening(source: str, middle: str, target: str) -> bool:
    (family, bits), (middle_family, middle_bits) = describe(source), describe(middle)
    if family == middle_family:
        return bits <= middle_bits
    if middle == "float32":
        return bits <= 16 and is_float(target)
    return (family, middle_family) == (UINT, INT) and bits < middle_bits


def _judge(rule: Rule, chain: tuple[str, str, str]) -> None:
    answer = rule(*chain)
    require(answer in (True, False), "Return True or False.", your_result=answer)
    if not answer:
        require(not _plain_widening(*chain), "This is a plain widening, so the cast must go.")
    elif found := counterexample(*chain):
        evidence = zip(["Value", "With the cast", "Without it"], map(str, found), strict=True)
        raise Wrong("You drop a cast that is needed.", dict(evidence))


_TRIED_FIRST = [
    ("int32", "bool", "int32"),
    ("int8", "uint8", "int32"),
    ("int32", "float32", "int32"),
]
_CHAINS = list(dict.fromkeys([*_TRIED_FIRST, *product(DTYPES, repeat=3)]))
check = Check("cast_chain.fix", "can_skip", _judge, _CHAINS, show=" → ".join)


def _clips(steps: list[Any], dtype: str = "float32") -> mt.Function:
    """Chain a `clip` for each pair of bounds. Any other step is a function of the chain so far."""
    x = mt.var("x", shape=(None,), dtype=dtype)
    body: mt.Expr = x
    for step in steps:
        body = step(body) if callable(step) else mt.clip(body, *sorted(step))
    return mt.Function([x], body)


def _node_count(function: mt.Expr) -> int:
    return sum(not isinstance(node, mt.Op | mt.Constant) for node in mt.post_order(function))


def _require_same_results(function: mt.Function, result: mt.Expr) -> None:
    """Run both programs on the edge values. If they differ, find one value that shows it."""
    input_type: Any = function.params[0].type_annotation
    values = edge_values(input_type.dtype)
    expected, actual = mt.evaluate(function, values), mt.evaluate(result, values)
    if not debug.same_value(expected, actual, exact=True):
        for x in [*values.reshape(-1, 1), values]:
            expected, actual = mt.evaluate(function, x), mt.evaluate(result, x)
            evidence = {"your_result": result, "on": x, "expected": expected, "actual": actual}
            same = debug.same_value(expected, actual, exact=True)
            require(same, "The result changes.", **evidence)


def _judge_clips(mutator: type[mt.ExprMutator], function: mt.Function) -> None:
    result = mutator().visit(function)
    _require_same_results(function, result)
    require(
        _node_count(result) <= _node_count(function), "The program has grown.", your_result=result
    )
    for node in mt.post_order(result):
        match node:
            case mt.Call(mt.clip, [mt.Call(mt.clip, _, inner)], outer):
                apart = min(inner.a_max, outer.a_max) <= max(inner.a_min, outer.a_min)
                require(apart, "Two clips in a row still overlap.", your_result=result)


_CLIP_CHAINS: list[list[Any]] = [
    [(-3, 2), (0, 3)],
    [(0, 3), (-3, 2)],
    [(-3, -1), (1, 2)],
    [(1, 2), (-3, -1)],
    [(-3, 3), (-2, 3), (-3, 1)],
    [(-3, 3), (0, 2), mt.negative, (-1, 3)],
    [(-2.5, 0.75), (-0.25, 1.5)],
    [(0.25, 0.5), (0, 1)],
    [(-3, 1), (1, 3)],
    [(1, 1), (-3, 3)],
    [(1.0001, 2), (0, 1)],
    [(0, 1), (0.9999, 2)],
    [(-1e9, np.inf), (-np.inf, 1e9)],
    [(0, np.inf), (1, np.inf)],
    [(1, 2), (-3, -1), (-2, 3)],
    [(-3, -1), mt.abs, (-2, 2)],
    [(-3, 2), lambda inner: inner - mt.clip(inner, 0, 3)],  # The inner clip has a second user.
    [(-3, 2), (0, 3), lambda chain: mt.zeros((), "float32") - chain],
    [(-20 + n, 20 + n) for n in range(12)],
]
_PROGRAMS = [_clips(steps) for steps in _CLIP_CHAINS]
_PROGRAMS += [_clips([(-1 / 3, 2), (-2, 0.1)], "float64"), _clips([(-3, 2), (0, 3)], "int32")]
_BOUND = st.integers(-12, 12).map(lambda quarters: quarters / 4)
_STEPS = st.sampled_from([mt.negative, mt.nn.relu]) | st.tuples(_BOUND, _BOUND)
check_transfer = Check(
    "cast_chain.transfer",
    "MergeClips",
    _judge_clips,
    _PROGRAMS,
    st.lists(_STEPS, max_size=5).map(_clips),
    kind=type[mt.ExprMutator],
)
