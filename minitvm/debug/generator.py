"""Random programs that are well typed, and that run to the end on `random_inputs`."""

from collections.abc import Collection, Sequence
from functools import reduce
from itertools import chain
from random import Random

from hypothesis import strategies as st

from minitvm import ops
from minitvm.arrays import Shape
from minitvm.debug import operator_moves
from minitvm.debug.builder import Builder, Move, at_run_time, map_dims
from minitvm.debug.values import UNKNOWN_EXTENT
from minitvm.errors import suggest
from minitvm.ir import (
    Call,
    Expr,
    Function,
    FuncType,
    GlobalVar,
    If,
    IRModule,
    TensorType,
    Tuple,
    TupleType,
    Type,
    const,
    post_order,
)

STEP_BYTES = 8
_BODY_STEPS = [1, 2, 3, 4]


def _input(b: Builder, shapes: Sequence[Shape] = ((2, 3), (3,), (), (1, 2, 2, 3))) -> None:
    if b.depth == 1:  # A block further in may be one that cannot see main's parameters.
        b.inputs.append(b.var("x", TensorType(b.pick(shapes), b.pick(["float32"] * 3 + ["int32"]))))
        b.add(b.inputs[-1])


def _input_with_unknowns(b: Builder) -> None:
    _input(b, [(None, 3), (None,), (None, None), (None, 2, 2, 3)])


def _constant(b: Builder) -> None:
    b.add(b.constant(b.pick([b.tensor()[1], TensorType(())])))


def _duplicate(b: Builder) -> None:
    call = b.pick([value for value in b.scope[::-1] if isinstance(value, Call)])
    b.add(call.with_children(call.children()))
    b.add(ops.maximum(call, b.scope[-1]))


def _annotation(b: Builder, of: Type) -> Type:
    """Write a type down. With `annotations`, a `?` may come or go wherever that stays true."""
    if _alias not in b.moves:
        return of
    either = [None, UNKNOWN_EXTENT]
    return map_dims(of, lambda dim: b.pick(either) if dim in either else dim)


def _let(b: Builder, value: Expr | None = None) -> None:
    value = value or b.recent()
    its_type, annotated = b.type(value), b.pick([False, True])
    var_type = _annotation(b, its_type) if annotated else its_type
    b.bind(b.var("v", var_type, annotated=annotated), value)


def _alias(b: Builder) -> None:
    """Give a function an annotated name, and call it both with that name and without."""
    function = b.recent(FuncType)
    b.bind(b.var("f", _annotation(b, b.type(function))), function)
    _call(b, b.scope[-1])
    _call(b, function)


def _hazard(b: Builder) -> None:
    """Put a call that would fail in two places that never run, for a pass to merge or fold."""
    value, its_type = b.tensor()
    value = b.pick([value, b.constant(at_run_time(its_type))])
    hazard = b.pick(operator_moves.HAZARDS)
    largest = ops.cast(ops.max(value), "float32")

    def guarded() -> Expr:
        failing = ops.cast(ops.max(hazard(value, largest)), "float32")
        in_branch = If(const(False), failing, largest)
        return b.pick([in_branch, Tuple([Function([], failing), largest])[1]])

    b.add(guarded() + guarded())


def _let_as_value(b: Builder) -> None:
    def result() -> Expr:
        _let(b)
        operator_moves.binary(b)
        return b.scope[-1]

    b.add(b.block(b.scope, b.pick([0, 1, 2]), b.moves, result))


def _branch(b: Builder) -> None:
    value, its_type = b.tensor()
    positive = ops.greater(ops.max(value), const(0, its_type.dtype))
    cond = b.pick([positive, positive, b.like(TensorType((), "bool"))])
    first = b.block(b.scope, b.pick([0, 1, 2]), b.moves, b.recent)
    second = b.block(b.scope, b.pick([0, 1, 2]), b.moves, lambda: b.like(b.type(first)))
    b.add(If(cond, *b.pick([(first, second), (second, first)])))


def _tuple(b: Builder) -> None:
    b.add(Tuple([b.recent() for _ in range(b.pick([2, 1, 3]))]))


def _field(b: Builder) -> None:
    value = b.recent(TupleType)
    its_type = b.type(value)
    assert isinstance(its_type, TupleType)
    b.add(value[b.pick(range(len(its_type.fields)))])


def _call(b: Builder, callee: Expr | None = None) -> None:
    callee = callee or b.recent(FuncType)
    its_type = b.type(callee)
    assert isinstance(its_type, FuncType)
    b.add(Call(callee, [b.like(arg) for arg in its_type.arg_types]))


def _function(b: Builder, outside: Sequence[Expr]) -> Function:
    """Make a function that sees `outside`. It takes a tensor, and maybe one value of any type."""
    samples = [b.tensor()[0], b.recent()][: b.pick([1, 2])]
    params = [b.var("p", _annotation(b, b.type(sample))) for sample in samples]

    def result() -> Expr:
        if isinstance(b.type(params[-1]), FuncType):
            _call(b, params[-1])
        return b.recent()

    body = b.block([*outside, *params], b.pick(_BODY_STEPS), b.moves, result)
    return Function(params, body, b.pick([None, _annotation(b, b.type(body))]))


def _offer(b: Builder, function: Expr) -> None:
    """Bring a function into scope, and usually call it."""
    b.add(function)
    if b.pick([True, True, True, False]):
        _call(b, function)


def _closure(b: Builder) -> None:
    _offer(b, _function(b, b.scope))


def _primitive(b: Builder) -> None:
    params = [b.var("p", b.tensor()[1]) for _ in range(b.pick([1, 2]))]
    arithmetic = [operator_moves.unary, operator_moves.binary]
    body = b.block(params, b.pick([1, 2]), arithmetic, lambda: b.scope[-1])
    _let(b, Function(params, body, attrs={"Primitive": 1}))
    if b.pick([False, False, True]):  # A second name for the same function.
        _let(b, b.scope[-1])
    _call(b, b.scope[-1])


def _global(b: Builder) -> None:
    function = _function(b, [value for value in b.scope if isinstance(value, GlobalVar)])
    name = GlobalVar(b.name("g"))
    b.types[name], b.functions[name.name_hint] = b.type(function), function
    _offer(b, name)


def _recursion(b: Builder) -> None:
    """Make a function that applies a block to a tensor, up to three times over."""
    _, its_type = b.tensor()
    times, value = b.var("n", TensorType((), "int32")), b.var("p", its_type)
    signature = FuncType([b.type(times), its_type], its_type)
    is_global = _global in b.moves and b.pick([False, True])
    name = GlobalVar(b.name("g")) if is_global else b.var("f", _annotation(b, signature))
    b.types.setdefault(name, signature)

    def again() -> Expr:
        return name(ops.minimum(times, const(3)) - const(1), b.like(its_type))

    loop = b.block([value] if is_global else [*b.scope, value], b.pick([1, 2]), b.moves, again)
    function = Function([times, value], If(ops.greater(times, const(0)), loop, value), its_type)
    if isinstance(name, GlobalVar):
        b.functions[name.name_hint] = function
    else:
        b.lets.append((name, function))
    _offer(b, name)


_ALWAYS: list[Move] = [operator_moves.unary, operator_moves.binary, operator_moves.binary]
_MOVES: dict[str, list[Move]] = {
    "inputs": [_input],
    "unknown": [_input_with_unknowns],
    "constants": [_constant, operator_moves.filled],
    "duplicates": [_duplicate],
    "dtypes": [operator_moves.logic],
    "shapes": [operator_moves.shapes],
    "chains": [operator_moves.chain],
    "layers": [operator_moves.layer, operator_moves.layer],
    "tuples": [_tuple, _field, operator_moves.parts],
    "let": [_let, _let_as_value],
    "if": [_branch],
    "closures": [_closure, _call],
    "primitives": [_primitive, _call],
    "globals": [_global, _call],
    "recursion": [_recursion],
    "annotations": [_let, _alias, _alias],
    "hazards": [_hazard],
}

EXTRA_FEATURES = ("annotations", "hazards")
"""Features that a program has only if you name them.

`annotations` on lets, parameters and results differ from the inferred types by a `?`. `hazards`
are calls that would fail, in branches that are not taken and functions that are not called.
"""

FEATURES = tuple(name for name in _MOVES if name not in EXTRA_FEATURES)
"""What a program may have besides elementwise arithmetic, with sharing, on a (2, 3) float32 `x`.

`inputs` adds parameters, and `unknown` adds ones with `?`. `chains` are two casts, reshapes or
transposes in a row. A feature brings what it needs: `primitives` are bound by `let`, `recursion`
has `let` and `if`, and some `layers` return tuples.
"""


def programs(features: Collection[str] = FEATURES) -> st.SearchStrategy[IRModule]:
    """Return a Hypothesis strategy for modules with the given `FEATURES`."""
    moves = _moves_for(features)
    steps = st.lists(st.binary(min_size=STEP_BYTES, max_size=STEP_BYTES), max_size=10)
    # Hypothesis keeps a list short, so it takes a few of them to make an interesting program.
    return st.tuples(steps, steps, steps).map(lambda parts: _grow([*chain(*parts)], moves))


def random_program(
    seed: int, features: Collection[str] = FEATURES, *, start: IRModule | None = None
) -> IRModule:
    """Return a module with the given `FEATURES`. One seed always gives the same module.

    With a `start`, it is that module with a few steps more, which use the values of its `main`.
    """
    random = Random(seed)
    steps = random.randint(3, 30) if start is None else random.randint(0, 4)
    return _grow([random.randbytes(STEP_BYTES) for _ in range(steps)], _moves_for(features), start)


def _moves_for(features: Collection[str]) -> list[Move]:
    features = [features] if isinstance(features, str) else features
    for feature in features:
        if feature not in _MOVES:
            advice = suggest(feature, _MOVES) or f" There are: {', '.join(_MOVES)}."
            raise ValueError(f"Unknown feature {feature}.{advice}")
    return _ALWAYS + [move for name in _MOVES if name in features for move in _MOVES[name]]


def _grow(
    recipe: Sequence[bytes], moves: Sequence[Move], start: IRModule | None = None
) -> IRModule:
    b = Builder(recipe, moves)
    if start is not None:
        b.adopt(start)
    body = b.block(b.scope, len(recipe), moves, lambda: _loose_ends(b))
    used = set(post_order(body))
    return IRModule({**b.functions, "main": Function([x for x in b.inputs if x in used], body)})


def _loose_ends(b: Builder) -> Expr:
    """Make main's result from the tensors that no other uses, so that little work is lost."""
    tensors = [value for value in b.scope if isinstance(b.type(value), TensorType)]
    used = {node for value in tensors for node in post_order(value)[:-1]}
    *others, last = [value for value in tensors[:-1] if value not in used] + tensors[-1:]
    # Leaving variables out is what makes some `let`s dead.
    others = [value for value in others if value.children()]
    if others and _tuple in b.moves:
        return Tuple([*others, last])
    alike = [value for value in others if at_run_time(b.type(value)) == at_run_time(b.type(last))]
    last_type = b.type(last)
    is_bool = isinstance(last_type, TensorType) and last_type.dtype == "bool"
    return reduce(ops.maximum if is_bool else ops.add, [*alike, last])
