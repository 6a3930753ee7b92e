"""Random programs that are grown from a piece of the user's, and so hold its patterns."""

from collections.abc import Collection, Mapping
from random import Random

from numpy.random import default_rng

from minitvm.debug.generator import random_program
from minitvm.debug.reduction import substitute, with_main
from minitvm.debug.values import random_value
from minitvm.infer import infer_type
from minitvm.ir import Constant, Expr, IRModule, TensorType, Type, Var, post_order


def variation(mod: IRModule, seed: int, features: Collection[str]) -> IRModule:
    """Cut a piece out of a program, change some of its constants, and build on it at random."""
    random, types = Random(seed), infer_type(mod)
    nodes = post_order(mod["main"], enter_primitives=False)[:-1]
    results = [n for n in nodes if n.children() and isinstance(types[n], TensorType)]
    result = random.choice(results or [mod["main"].body])
    piece = substitute(result, _cuts(result, types, random))
    return random_program(seed, features, start=with_main(mod, piece, types))


def _cuts(result: Expr, types: Mapping[Expr, Type], random: Random) -> dict[Expr, Expr]:
    """Choose stand-ins: parameters for what is far from the result, and some other constants."""
    reach = random.randint(2, 6)
    distance, cuts = {result: 0}, dict[Expr, Expr]()
    for node in reversed(post_order(result, enter_primitives=False)):
        for child in node.children():
            distance.setdefault(child, distance[node] + 1)
        node_type = types.get(node)
        if isinstance(node, Constant) and random.random() < 0.3:
            cuts[node] = Constant(random_value(node_type, default_rng(random.getrandbits(32))))
        elif distance[node] >= reach and node.children() and isinstance(node_type, TensorType):
            cuts[node] = Var(f"in{len(cuts)}", node_type)
    return cuts
