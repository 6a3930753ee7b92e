"""Finding the calls in a typed dump that have the name of an operator of ours, but not its form.

`nn.pad` once took one argument, and `power` of bools is a call that our rule refuses. Where a
`/* ty=... */` claims that such a call has a type, the parser makes it a placeholder.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from minitvm import ops
from minitvm.errors import Error, TypeCheckError
from minitvm.infer import TypeInferencer, expect
from minitvm.ir import Expr, IRModule, Type
from minitvm.ops import indexing, nn

PARTLY_COVERED = {
    ops.broadcast_to, ops.cos, ops.erf, ops.power, ops.sin, ops.strided_slice, ops.take,
    indexing.pad, nn.layer_norm, nn.log_softmax,
}  # fmt: skip
"""The operators whose claims count. For any other, a call that its rule refuses is a type error."""


class Claim(NamedTuple):
    """Where a call starts in the text, and the type that its comment gives."""

    start: int
    type: Type


class _Checker(TypeInferencer):
    def __init__(self, claims: Mapping[Expr, Claim]) -> None:
        self.claims = claims
        self.reasons: dict[int, str] = {}

    def type_of(self, node: Expr) -> Type:
        if node not in self.claims:
            return super().type_of(node)
        claim = self.claims[node]
        try:
            found = super().type_of(node)
            expect(claim.type, found, "the result, which is what its /* ty=... */ says")
        except TypeCheckError as error:
            self.reasons[claim.start] = error.message
            return claim.type
        return found


def misfits(mod: IRModule, claims: Mapping[Expr, Claim]) -> dict[int, str]:
    """Say, by its place, why each call does not get its claimed type from our shape rule."""
    checker = _Checker(claims)
    if claims:
        with suppress(Error):  # Any other fault is for `infer_type` to report.
            checker.infer(mod)
    return checker.reasons
