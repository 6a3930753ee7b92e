"""Lesson 13: a list that equals an integer (Apache TVM, commit 29a3d3a66f)."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.lessons.checker import Check, Pin, compare, require
from minitvm.lessons.checker.judging import fresh
from minitvm.lessons.questions import ask
from minitvm.text.printer import setting_text
from minitvm.text.values import format_value

Equality = Callable[[Any, Any], bool]


def before(a: Any, b: Any) -> bool:
    """Compare two attribute values as TVM did before the commit."""
    if a is None or b is None:
        return a is b
    if isinstance(a, tuple):
        if isinstance(b, tuple):
            return len(a) == len(b) and all(map(before, a, b))
        return True
    return bool(a == b)


def after(a: Any, b: Any) -> bool:
    """Compare two attribute values."""
    if a is None or b is None:
        return a is b
    if isinstance(a, tuple):
        if isinstance(b, tuple):
            return len(a) == len(b) and all(map(after, a, b))
        return False
    return bool(a == b)


class CSE(mt.transform.EliminateCommonSubexpr):
    """The compiler's pass, with `equal` to compare the values of attributes."""

    def __init__(self, equal: Equality) -> None:
        self.equal = equal

    def same_attrs(self, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
        """Ask, as TVM does, whether the later call's values equal the earlier call's."""
        return a.keys() == b.keys() and all(self.equal(b[name], a[name]) for name in a)


predict = ask(
    "Suppose that we swap the two sums, so that the pass meets the split at `[1]` first, and "
    "the split into `2` second. The program should now give (1, 3). What does it give after "
    "the faulty pass?",
    {
        "(1, 1)": "You would get that if the two splits were merged again. In this order, the "
        "pass leaves both of them alone.",
        "(3, 3)": "A merge keeps the earlier call, and that is now the split at `[1]`. So a merge "
        "could not give a 3.",
        "(1, 3)": "Yes. In this order the pass merges nothing, and so the result is right. The "
        "table below shows why the order matters.",
        "A type error": "Each first part is summed to a single number. So the types would fit "
        "even if the splits were merged.",
    },
)


_SPLIT_SETTINGS = {setting_text(cuts): cuts for cuts in [1, 2, 4, (1,), (2,), (1, 3)]}


def _draw(one: Any, other: Any, swapped: bool, fixed: bool) -> views.Panel:
    equal, cuts = after if fixed else before, list(_SPLIT_SETTINGS.values())
    earlier, later = (other, one) if swapped else (one, other)
    x = mt.var("x", shape=(4,))
    sums = [mt.sum(mt.TupleGetItem(mt.split(x, each), 0)) for each in (earlier, later)]
    mod = mt.IRModule.from_expr(mt.Tuple(sums))
    result = CSE(equal)(mod)
    wanted, found = (format_value(mt.evaluate(m, [1, 2, 3, 4])) for m in (mod, result))

    answers = [["yes" if equal(a, b) else "no" for b in cuts] for a in cuts]
    cells = product(range(len(cuts)), repeat=2)
    marks = {(i, j): "bad" for i, j in cells if answers[i][j] == "yes" != answers[j][i]}
    marks[cuts.index(later), cuts.index(earlier)] = "current"
    table = views.column(
        views.table(answers, marks, header=_SPLIT_SETTINGS, index=_SPLIT_SETTINGS),
        views.legend({"current": "the pass asks this", "bad": "equal in one order only"}),
    )
    answer = "yes, so it merges the calls" if equal(later, earlier) else "no, so both calls stay"
    sentence = (
        f"The pass asks whether `{setting_text(later)}` equals `{setting_text(earlier)}`. "
        f"The answer is {answer}. "
        f"The program gave {wanted}, and now gives {found}."
    )
    titles = ["Does the later value (row) equal the earlier (column)?", "After the pass"]
    return views.column(
        views.text(sentence, "good" if wanted == found else "bad"),
        views.row(table, views.listing(result["main"].body, height=8), titles=titles),
    )


def investigate() -> views.View:
    """Show the table of equality, and what one of its cells does to two splits."""
    return views.explore(
        _draw,
        one=views.choice("First split", _SPLIT_SETTINGS, 2),
        other=views.choice("Second split", _SPLIT_SETTINGS, (1,)),
        swapped=views.checkbox("Swap them"),
        fixed=views.checkbox("After the commit"),
    )


read_source = ask(
    "Which two sets of attributes get the same key?",
    {
        "`{'axis': 1}` and `{'axis': 1.0}`": "Python's `==` finds these equal. But `repr` writes "
        "`1` for one and `1.0` for the other, so the keys differ.",
        "`{'axis': 1, 'keepdims': True}` and `{'keepdims': True, 'axis': 1}`": "Yes. `sorted` puts "
        "the names in one order before they are written out, so the order in which you gave them "
        "makes no difference.",
        "`{'axis': (0, 1)}` and `{'axis': (1, 0)}`": "`sorted` only puts the attributes in order "
        "of their names. It leaves the numbers inside a value as they are.",
    },
)


def _list_count(a: Any, b: Any) -> int:
    return isinstance(a, tuple) + isinstance(b, tuple)


def _judge_test(version: Equality, test: Callable[[Equality], None]) -> None:
    def equal(a: Any, b: Any) -> bool:
        require(list not in (type(a), type(b)), "Write each list as a tuple, such as `(1,)`.")
        return version(a, b)

    test(equal)


_FAULTY: dict[str, Equality] = {
    "the original": before,
    "finds a list and a number equal in both orders": lambda a, b: before(a, b) or before(b, a),
    "takes a list of one number for that number": lambda a, b: a in (b, (b,)) or b == (a,),
    "stops at the end of the shorter list": lambda a, b: (
        all(map(after, a, b)) if _list_count(a, b) == 2 else after(a, b)
    ),
    "still has the fault for a list inside a list": lambda a, b: (
        before(a, b) and _list_count(a, b) != 1
    ),
    "never finds two lists equal": lambda a, b: after(a, b) and _list_count(a, b) != 2,
}
check_pin = Pin("attr_equality.pin", "test_equal", _judge_test, after, _FAULTY)


def _judge(equal: Equality, pair: tuple[Any, Any]) -> None:
    a, b = pair
    compare(a == b, equal(a, b), "`equal(a, b)` is wrong for this pair.")


_SAMPLES = [2, (1,), 1, (2,), (1, 2), (2, 1), (1, 3), (), None, "NCHW", 0.5, ((1,),), ((1,), 2)]
_SAMPLES += ["2", -1, -2]  # "2" prints as 2 does, and Python gives -1 and -2 one hash.
_SAMPLES += [0, "", 0.5 + 1e-12, 1000, "nchw", tuple("NCHW"), (None,), (1, 1), (1, 2, 3), (1, 0, 3)]
_SAMPLES += [(1, 2, 4), ((1, 2),), (((1,),),), (((2,),),), (*range(9), 0), (*range(9), 1)]
_VALUES = st.recursive(
    st.sampled_from([0, 1, 300, 0.5, "a", "", None]),
    lambda items: st.lists(items, max_size=3).map(tuple),
    max_leaves=5,
)
# The second value is a copy, so that equal values are not one and the same object.
_PAIRS = [(a, fresh(b)) for a, b in product(_SAMPLES, repeat=2)]
check = Check(
    "attr_equality.fix",
    "equal",
    _judge,
    _PAIRS,
    st.tuples(_VALUES, _VALUES),
    show=lambda pair: "a = {!r}\nb = {!r}".format(*pair),
)


def _equal_calls() -> list[tuple[mt.Call, mt.Call]]:
    """List pairs of equal calls, built apart. No two pairs are equal to each other."""
    x, y, z, w = (mt.var(name, shape=(12,)) for name in "xyzw")
    nodes = [x, y, z, w, mt.abs(x)]
    others = [*nodes, mt.var("x", shape=(12,))]  # The last has the name of x, but is another node.
    pairs = [(op(x, other), op(other, x)) for op in (mt.add, mt.multiply) for other in others]
    for n in range(1, 7):
        number = float(n)
        pairs += [
            (mt.subtract(x, mt.const(number)), mt.subtract(x, mt.const(number))),
            (mt.add(y, mt.const(number)), mt.add(mt.const(number), y)),
            (mt.multiply(mt.const(n), mt.const(9)), mt.multiply(mt.const(9), mt.const(n))),
            (mt.split(x, [n]), mt.split(x, [n], axis=0)),
            (mt.clip(x, 0, n), mt.clip(x, 0.0, number)),
        ]
    rows = mt.Tuple([x, y])
    builders: list[Callable[[], mt.Call]] = [
        lambda: mt.divide(x, mt.const([2.0] * 12)),
        lambda: mt.divide(mt.const([[2.0], [3.0]]), x),
        lambda: mt.maximum(x, mt.const([np.nan] * 12)),
        lambda: mt.where(mt.const(True), x, mt.const(0.5)),
        lambda: mt.cast(mt.const(3), "float32"),
        lambda: mt.zeros((12,), "float32"),
        lambda: mt.concatenate(rows),
        lambda: mt.sum(x),
    ]
    pairs += [(build(), build()) for build in builders]
    unary = [mt.exp, mt.log, mt.sqrt, mt.tanh, mt.negative]
    return pairs + [(op(node), op(node)) for op in unary for node in nodes]


def _judge_hash(call_hash: Callable[[mt.Call], int], _: None) -> None:
    buckets = defaultdict(list)
    for one, other in _equal_calls():
        code = call_hash(one)
        require(isinstance(code, int), "A hash is an `int`.", your_result=code)
        # Python hashes a NaN by its address. These floats keep the next NaN from getting the same.
        _in_the_way = np.arange(1000.0).tolist()
        message = "These two calls were built apart. They are equal, but their hashes differ."
        require(code == call_hash(other), message, one=one, the_other=other)
        del _in_the_way
        buckets[code].append(str(one).splitlines()[-1])
    crowd = max(buckets.values(), key=len)
    message = f"Too many unequal calls share one hash: {len(crowd)} of them."
    require(len(crowd) <= 4, message, such_as="\n".join(crowd[:5]))


check_transfer = Check("attr_equality.transfer", "call_hash", _judge_hash)
