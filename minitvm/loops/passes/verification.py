"""The verifier: what must be true of any kernel before our own passes and the renderer trust it.

A learner's pass may compute the wrong thing. It may not make loops that have no meaning.
"""

from math import prod
from typing import Any

from minitvm.arrays import check_size
from minitvm.errors import MAX_LANES, MAX_LOOPS, MAX_STEPS, MAX_TILE, Error, LimitError
from minitvm.loops import formulas
from minitvm.loops.kernel import Kernel
from minitvm.loops.scalars import (
    INDEX,
    Apply,
    Const,
    Require,
    Scalar,
    Var,
    apply,
    const,
    convert,
    shared,
)
from minitvm.loops.statements import (
    KINDS,
    WIDEST_VECTOR,
    Allocate,
    Block,
    For,
    If,
    Stage,
    Store,
    check_steps,
    walk,
)
from minitvm.loops.tensors import Load, Tensor, check_dtype, loads, placeholder
from minitvm.loops.traversal import post_order


def verify(kernel: Any, before: Kernel, who: str) -> None:
    """Refuse an ill-formed kernel. It has to take and give the same tensors as `before`."""
    try:
        _demand(isinstance(kernel, Kernel), "Expected a kernel, found {!r:.60}.", kernel)
        same = [*kernel.inputs, None, *kernel.outputs] == [*before.inputs, None, *before.outputs]
        _demand(same, "A pass cannot change the inputs or the outputs.")
        ready = set(kernel.inputs)
        for stage in kernel.stages:
            _verify_stage(stage, ready)
            ready.add(stage.tensor)
        _demand(ready >= set(kernel.outputs), "An output has no stage.")
    except Error as error:
        raise type(error)(f"{who} ill-formed loops. {error.message}") from None
    except Exception as error:  # Some part is too far gone even to be printed.
        raise Error(f"{who} ill-formed loops: {error!r}.") from error


def _demand(holds: bool, message: str, *parts: object) -> None:
    if not holds:
        raise Error(message.format(*parts))


def _verify_stage(stage: Stage, ready: set[Tensor]) -> None:
    _demand(isinstance(stage, Stage), "Expected a stage, found {!r:.60}.", stage)
    _verify_new(stage.tensor, ready)
    _verify_block(stage.body, ready, {stage.tensor}, [])
    _verify_sharing(stage.body)
    local = {x.tensor for x in walk(stage.body) if isinstance(x, Allocate)}
    # They go on the stack, each with a margin at both ends. A long sum needs two whole tiles.
    if sum(prod(x.shape) + 2 * WIDEST_VECTOR for x in local) > 3 * MAX_TILE:
        raise LimitError(f"Its local arrays are past the limit of {3 * MAX_TILE:,} elements.")


def _verify_sharing(block: Block) -> None:
    """Each thread runs the whole stage, with its own local arrays and its share of one loop."""
    shared_out = [x for x in walk(block) if isinstance(x, For) and x.kind == "parallel"]
    _demand(len({x.var for x in shared_out}) <= 1, "Only one loop of a stage can be parallel.")
    inside = {statement for loop in shared_out for statement in walk(loop.body)}
    for store in walk(block) if shared_out else []:
        if isinstance(store, Store) and store not in inside:
            raise Error(f"A store to {store.tensor.name} is outside its stage's parallel loop.")


def _verify_new(tensor: Tensor, taken: set[Tensor]) -> None:
    is_new = isinstance(tensor, Tensor) and tensor not in taken
    _demand(is_new, "Expected a tensor that has no array yet, found {!r:.60}.", tensor)
    check_size(placeholder(tensor.shape, tensor.dtype).shape, tensor.dtype)


def _verify_block(block: Any, ready: set[Tensor], written: set[Tensor], around: list[For]) -> None:
    """`ready` has the arrays that are filled already, and `written` those that this stage fills."""
    _demand(isinstance(block, list), "Expected a list of statements, found {!r:.60}.", block)
    bound = {loop.var for loop in around}
    lane = next((x.var for x in around if x.kind == "vectorized" and x.var.extent > 1), None)
    for statement in block:
        match statement:
            case For(Var(name, int(extent)) as var, kind, body) if extent >= 0:
                _demand(kind in KINDS, "Expected one of the kinds {}, found {!r}.", KINDS, kind)
                _demand(var.dtype == INDEX and var not in bound, "{} has two loops.", name)
                _demand(lane is None, "The loop over {} is inside a vectorized loop.", name)
                _verify_size([*around, statement])
                _verify_block(body, ready, written, [*around, statement])
            case If(Scalar(dtype="bool") as condition, body):
                _verify_formula(condition, bound, ready | written)
                # What a guard tells of the bounds must still hold after the stores under it.
                is_steady = not written & {load.tensor for load in loads(condition)}
                _demand(is_steady, "`if {}` reads an array that its stage writes.", condition)
                _verify_block(body, ready, written, around)
            case Store(Tensor() as tensor, indices, value):
                _demand(tensor in written, "This stage cannot write to {}.", tensor.name)
                for x in *indices, value:
                    _demand(
                        isinstance(x, Scalar), "Expected a formula or loops.const, found {}.", x
                    )
                place = tensor[tuple(indices)]
                _demand(value.dtype == tensor.dtype, "{} cannot hold {}.", tensor, value.dtype)
                collides = lane in value.variables and lane not in place.variables
                _demand(not collides, "Each lane of a vectorized loop writes to {}.", place)
                for formula in tensor.at(tuple(indices)), value:
                    _verify_formula(formula, bound, ready | written)
            case Allocate(tensor):
                _verify_new(tensor, ready | written)
                written = written | {tensor}
            case _:
                raise Error(
                    "Expected For(a loop's var, kind, body), If(a comparison of formulas, body) or "
                    f"Store(tensor, indices, value), found {statement!r:.60}."
                )


def _verify_size(loops: list[For]) -> None:
    if len(loops) > MAX_LOOPS:
        raise LimitError(f"They are nested past the limit of {MAX_LOOPS} loops.")
    written_out = [loop.var for loop in loops if loop.kind in ("unrolled", "vectorized")]
    check_steps(written_out, MAX_LANES, "unrolled and vectorized loops", "a stage")
    check_steps([loop.var for loop in loops], MAX_STEPS, "loops", "a stage")


def _verify_formula(formula: Scalar, bound: set[Var], readable: set[Tensor]) -> None:
    for var in formula.variables - bound:
        raise Error(f"{var.name} is used outside its loop.")
    for node in post_order(formula):
        if isinstance(node, Load) and node.tensor not in readable:
            raise Error(f"{node.tensor.name} is read, but has no array there.")
        if _remade(node) is not shared(node):
            raise Error(f"`{node}` is not for loops. Use Python's operators, and loops.const.")


def _remade(node: Scalar) -> Scalar | None:
    """Make a node again with the function that checks its parts. Equal nodes are one node."""
    match node:
        case Var():
            return node
        case Const(value):
            return const(value, node.dtype)
        case Load(tensor):
            return tensor[node.args]
        case Require(message, args=(condition, value)):
            return formulas.require(condition, value, message)
        case Apply("cast", args=(value,)):
            return convert(value, node.dtype if node.dtype == INDEX else check_dtype(node.dtype))
        case Apply("where" | "if_then_else" as op, args=(_, _, _)):
            return formulas.choose(op, *node.args)
        case Apply(op):
            return apply(op, *node.args)
    return None
