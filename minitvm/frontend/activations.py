"""ONNX's activation functions, written with the few that Relay gives us."""

import math

from minitvm import ops
from minitvm.errors import Error
from minitvm.frontend.reader import Reader
from minitvm.ir import Expr
from minitvm.ops import nn


class Activations(Reader):
    """The part of `Importer` that bends each element. Fusion makes one loop of each formula."""

    def PRelu(self, x: Expr, slope: Expr) -> Expr:
        return ops.where(ops.less(x, self.scalar(0, x)), x * slope, x)

    def LeakyRelu(self, x: Expr, *, alpha: float) -> Expr:
        return self.PRelu(x, self.scalar(alpha, x))

    def Elu(self, x: Expr, *, alpha: float) -> Expr:
        curve = self.scalar(alpha, x) * self._exp_minus_one(x)
        return ops.where(ops.less(x, self.scalar(0, x)), curve, x)

    def _exp_minus_one(self, x: Expr) -> Expr:
        """Near 0, `exp(x) - 1` would lose its digits. This is the same, for any x below 0."""
        return ops.tanh(x * self.scalar(0.5, x)) * (ops.exp(x) + self.scalar(1, x))

    def Selu(self, x: Expr, *, alpha: float, gamma: float) -> Expr:
        return self.scalar(gamma, x) * self.Elu(x, alpha=alpha)

    def Celu(self, x: Expr, *, alpha: float) -> Expr:
        curve = self.scalar(alpha, x) * self._exp_minus_one(x / self.scalar(alpha, x))
        return ops.where(ops.less(x, self.scalar(0, x)), curve, x)

    def HardSigmoid(self, x: Expr, *, alpha: float, beta: float) -> Expr:
        return ops.clip(x * self.scalar(alpha, x) + self.scalar(beta, x), 0, 1)

    def HardSwish(self, x: Expr) -> Expr:
        return x * self.HardSigmoid(x, alpha=1 / 6, beta=0.5)

    def Softplus(self, x: Expr) -> Expr:
        """This is `log(1 + exp(x))`, arranged so that it neither overflows nor rounds to 0."""
        one, small = self.scalar(1, x), ops.exp(-ops.abs(x))
        total = one + small
        lost = small - (total - one)  # What the addition rounded away.
        return nn.relu(x) + (ops.log(total) + lost / total)

    def Mish(self, x: Expr) -> Expr:
        return x * ops.tanh(self.Softplus(x))

    def Gelu(self, x: Expr, *, approximate: str) -> Expr:
        if approximate == "none":
            curve = ops.erf(x * self.scalar(math.sqrt(0.5), x))
        elif approximate == "tanh":
            cubic = x + self.scalar(0.044715, x) * x * x * x
            curve = ops.tanh(cubic * self.scalar(math.sqrt(2 / math.pi), x))
        else:
            raise Error(f"expected 'none' or 'tanh' as approximate, found {approximate!r}.")
        return x * self.scalar(0.5, x) * (curve + self.scalar(1, x))
