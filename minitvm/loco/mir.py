"""mir, the IR that the converter reads. An operation's shape is worked out when it is made."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from minitvm.arrays import Shape, shape_text
from minitvm.errors import TypeCheckError
from minitvm.ir.types import TensorType
from minitvm.ops.rules import require_rank
from minitvm.ops.window import Pair, windows


@dataclass(frozen=True, eq=False)
class InputOp:
    """A tensor that the caller supplies."""

    name: str
    shape: Shape


@dataclass(frozen=True, eq=False)
class ReluOp:
    """Replaces each negative element with zero."""

    input: "Producer"
    shape: Shape


@dataclass(frozen=True, eq=False)
class AvgPool2DOp:
    """Averages each position of a window over the height and width of an NHWC tensor."""

    input: "Producer"
    window: Pair
    strides: Pair
    shape: Shape


@dataclass(frozen=True, eq=False)
class OutputOp:
    """Hands a tensor to the caller. It makes no tensor, so it has no shape of its own."""

    name: str
    input: "Producer"


Producer = InputOp | ReluOp | AvgPool2DOp
Operation = Producer | OutputOp
Added = TypeVar("Added", bound=Operation)


@dataclass(eq=False)
class Graph:
    """Operations, each after the one that it reads. Every method adds one and returns it."""

    operations: list[Operation] = field(default_factory=list)

    def input(self, name: str, shape: Iterable[int]) -> InputOp:
        """Add an input. A scalar has the shape `()`."""
        extents = TensorType(shape).shape
        if None in extents:
            raise TypeCheckError(f"Expected known extents for {name}, found {shape_text(extents)}.")
        return self._add(InputOp(name, extents))

    def relu(self, data: Producer) -> ReluOp:
        """Add a ReLU."""
        return self._add(ReluOp(data, self._shape_of(data)))

    def avg_pool(self, data: Producer, window: Pair, strides: Pair) -> AvgPool2DOp:
        """Add average pooling. Rows and columns that no whole window reaches are left out."""
        require_rank("an input to avg_pool", TensorType(self._shape_of(data)), 4)
        if any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in (window, strides)):
            raise TypeCheckError(
                f"Expected two pairs as window and strides, found {window} and {strides}."
            )
        batch, height, width, channels = data.shape
        down, across = windows(window, strides, dilation=(1, 1), padding=(0,))
        result = TensorType((batch, down.result_dim(height), across.result_dim(width), channels))
        return self._add(AvgPool2DOp(data, window, strides, result.shape))

    def output(self, name: str, data: Producer) -> OutputOp:
        """Make a tensor one of the graph's results."""
        self._shape_of(data)
        return self._add(OutputOp(name, data))

    def _shape_of(self, data: Producer) -> Shape:
        """Check that an operation can be read here, and return the shape of its tensor."""
        if not isinstance(data, Producer) or data not in reversed(self.operations):
            raise TypeCheckError(f"Expected a tensor of this graph, found {data!r:.60}.")
        return data.shape

    def _add(self, operation: Added) -> Added:
        self.operations.append(operation)
        return operation
