"""Lesson 07: where one branch of an `if` had `?`, inference took the other branch's extent."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

import minitvm as mt
from minitvm import views
from minitvm.arrays import Dim, Shape
from minitvm.infer import TypeInferencer
from minitvm.ir.types import Type, compatible
from minitvm.lessons.checker import Check, Pin, agrees_with
from minitvm.lessons.questions import ask


class KeepsKnownExtents(TypeInferencer):
    """Inference before the commit."""

    def join_dim(self, a: Dim, b: Dim) -> Dim:
        return b if a is None else a


before, after = KeepsKnownExtents, TypeInferencer


def _type_of_if(inferencer: type[TypeInferencer], a: Type, b: Type) -> Type:
    """Infer the type of an `if` whose two branches have these types."""
    choice = mt.If(mt.var("c", dtype="bool"), mt.Var("a", a), mt.Var("b", b))
    return inferencer().infer(choice)[choice]


predict = ask(
    "Another program adds that same `if` to a tensor of shape `(6)`. We mean to run it with "
    "`%c` false and six elements in `%b`. What does the old inference do?",
    {
        "It refuses the program": "Yes. It believes that the `if` has 3 elements, and those cannot "
        "be added to 6. So the same fault can also turn away a program that works.",
        "It gives the sum the shape `(6)`": "No, although it should. The shape rule of `add` is "
        "never told about the `?`. It sees only the type of the `if`, which says 3.",
        "It gives the sum the shape `(3)`": "No. The shape rule of `add` looks at both of its "
        "arguments. Can a vector of 3 be added to a vector of 6?",
    },
)


read_source = ask(
    "One branch returns a tuple of two tensors, with the shapes `(3)` and `(2, 5)`. The other "
    "returns a tuple with `(?)` and `(2, 5)`. How many times is `join_dim` called?",
    {
        "Never": "No. The case for tuples calls `join` again on each pair of fields, and those "
        "are tensors.",
        "Once": "No. Only one pair of extents differs, but nothing here skips the equal ones.",
        "Twice": "No. It is `join` that runs once for each field. What does that do with a matrix?",
        "Three times": "Yes. `join` calls itself on each pair of fields, and then calls "
        "`join_dim` for every axis: once for the vectors, and twice for the matrices.",
    },
)


_SIZES = range(1, 5)


def _draw_grid(inferencer: type[TypeInferencer], a: Type, b: Type) -> views.Panel:
    """Show, for each small matrix, which branches can return it and whether the type allows it."""
    try:
        claim = _type_of_if(inferencer, a, b)
    except mt.TypeCheckError as error:
        return views.text(f"Refused. {error.message}", "marked")
    cells, marks = [["" for _ in _SIZES] for _ in _SIZES], {}
    for i, j in product(range(len(_SIZES)), repeat=2):
        real = mt.TensorType((_SIZES[i], _SIZES[j]))
        names = [name for name, x in {"a": a, "b": b}.items() if compatible(x, real)]
        cells[i][j] = " ".join(names)
        if compatible(claim, real):
            marks[i, j] = "good" if names else "faint"
        elif names:
            marks[i, j] = "bad"
    broken = "bad" in marks.values()
    verdict = f"`{claim}` {'misses some results' if broken else 'covers every result'}."
    header, index = [f"(_, {n})" for n in _SIZES], [f"({n}, _)" for n in _SIZES]
    table = views.table(cells, marks, header=header, index=index)
    return views.column(views.text(verdict, "bad" if broken else "good"), table)


def investigate() -> views.View:
    """Set the shapes of two branches, and see what each version's type allows."""

    def draw(a_rows: Dim, a_columns: Dim, b_rows: Dim, b_columns: Dim) -> views.Panel:
        a, b = mt.TensorType((a_rows, a_columns)), mt.TensorType((b_rows, b_columns))
        key = {
            "good": "can happen, and the type allows it",
            "bad": "can happen, but the type rules it out",
            "faint": "allowed, but cannot happen",
        }
        return views.column(
            f"One branch is `a: {a}`, and the other is `b: {b}`.",
            views.row(
                _draw_grid(before, a, b),
                _draw_grid(after, a, b),
                titles=["Before the commit", "After the commit"],
            ),
            views.legend(key),
        )

    extents = {"?": None, "1": 1, "2": 2, "3": 3}
    return views.explore(
        draw,
        a_rows=views.slider("Rows of a", extents, 3),
        a_columns=views.slider("Columns of a", extents),
        b_rows=views.slider("Rows of b", extents),
        b_columns=views.slider("Columns of b", extents, 2),
    )


def _judge(inferencer: type[TypeInferencer], branches: tuple[Any, Any]) -> None:
    if len(branches) != 2:
        raise mt.Error(f"Expected a pair of shapes, found {branches}.")
    a, b = (x if isinstance(x, Type) else mt.TensorType(x) for x in branches)
    agrees_with(partial(_type_of_if, after))(partial(_type_of_if, inferencer), (a, b))


def _half_fix(rule: Callable[[Dim, Dim], Dim]) -> type[TypeInferencer]:
    class HalfFix(TypeInferencer):
        def join_dim(self, a: Dim, b: Dim) -> Dim:
            return rule(a, b)

    return HalfFix


class _AllOrNothing(TypeInferencer):
    def join(self, a: Type, b: Type) -> Type:
        joined = super().join(a, b)
        if isinstance(joined, mt.TensorType) and a != b:
            return mt.TensorType([None] * joined.rank, joined.dtype)
        return joined


def _describe(branches: tuple[Any, Any]) -> str:
    return f"true branch:  {branches[0]}\nfalse branch: {branches[1]}"


check_pin = Pin(
    "any_join.pin",
    "branches",
    _judge,
    after,
    {
        "the version before the commit": before,
        "one that copies the shape of the true branch": _half_fix(lambda a, b: a),
        "one that copies the shape of the false branch": _half_fix(lambda a, b: b),
        "one that forgets every extent": _half_fix(lambda a, b: None),
        "one that forgets every extent once the shapes differ": _AllOrNothing,
    },
    kind=list[tuple[Any, ...]],
    show=_describe,
)

_EXTENTS = [3, None, 1, 0, 2, 1000]
_ONE_AXIS = [((a,), (b,)) for a, b in product(_EXTENTS, repeat=2)]
_extents = st.sampled_from(_EXTENTS)
_same_rank = st.lists(st.tuples(_extents, _extents), min_size=1, max_size=3)

check = Check(
    "any_join.fix",
    "Inferencer",
    _judge,
    [
        *_ONE_AXIS,
        ((0, 1, 1000), (0, None, 1000)),
        ((3, None, 5, None), (None, 4, 5, None)),
        tuple(mt.TupleType([mt.TensorType((n,), "int8")]) for n in (3, None)),
    ],
    _same_rank.map(lambda pairs: tuple(zip(*pairs, strict=True))),
    kind=type[TypeInferencer],
    show=_describe,
)


def _every_broadcast(a: Shape, b: Shape) -> Shape:
    """Put numbers in place of each `?`, ask NumPy, and keep what all its answers agree on."""
    known = {dim for dim in a + b if dim is not None}
    candidates = known | {1, max(known, default=1) + 2}  # Any other extent acts like the last.
    results = []
    for dims in product(*[candidates if dim is None else {dim} for dim in a + b]):
        with suppress(ValueError):
            results.append(np.broadcast_shapes(dims[: len(a)], dims[len(a) :]))
    if not results:
        raise mt.TypeCheckError("No run can succeed.")
    return tuple(seen[0] if len(set(seen)) == 1 else None for seen in zip(*results, strict=True))


_shapes = st.lists(st.sampled_from([1, 3, None, 2]), max_size=3).map(tuple)

check_transfer = Check(
    "any_join.transfer",
    "broadcast_shape",
    agrees_with(_every_broadcast),
    [
        ((2, 1), (1, 3)),
        ((2, 3), (3,)),
        ((2,), (3,)),
        *_ONE_AXIS,
        ((), ()),
        ((), (None, 2)),
        ((None, 2), ()),
        ((3,), (2, 1)),
        ((0, 0), (1, None)),
        ((2, None), (3, None)),
        ((None, 2), (None, 3)),
        ((2, 3), (3, 2)),
        ((None, None), (2, 3)),
        ((5, 1, None, 1, 2), (None, 3, 1)),
        ((None, 1), (4, 5, 1, 3, None)),
    ],
    st.tuples(_shapes, _shapes),
    show=lambda case: f"a={case[0]}, b={case[1]}",
)
