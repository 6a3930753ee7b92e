"""loco, the IR that the converter writes. Passes change it in place.

A graph has nodes, which compute, and inputs and outputs, which describe it to its caller. Every
class has slots, so that setting a field that does not exist is an error.
"""

from dataclasses import dataclass, field
from typing import TypeVar

from minitvm.arrays import Shape
from minitvm.ops.window import Pair


@dataclass(eq=False, slots=True)
class Boundary:
    """A node at which a tensor enters or leaves. `link` gives it an index."""

    index: int | None = field(default=None, kw_only=True)

    @property
    def indexed(self) -> bool:
        """Whether the node is linked to one of the graph's inputs or outputs."""
        return self.index is not None


@dataclass(eq=False, slots=True)
class Pull(Boundary):
    """Brings a tensor in. Shape inference starts from its shape."""

    shape: Shape


@dataclass(eq=False, slots=True)
class Push(Boundary):
    """Sends a tensor out. ONE calls its argument `from`."""

    input: "Node"


@dataclass(eq=False, slots=True)
class ReLU:
    """Replaces each negative element with zero."""

    input: "Node"


@dataclass(eq=False, slots=True)
class FeatureEncode:
    """Reads an NHWC tensor as a feature map, whose axes have meanings and no order."""

    input: "Node"


@dataclass(eq=False, slots=True)
class AvgPool2D:
    """Averages each position of a window over a feature map."""

    input: "Node"
    window: Pair
    strides: Pair


@dataclass(eq=False, slots=True)
class FeatureDecode:
    """Lays a feature map out as an NHWC tensor."""

    input: "Node"


Node = Pull | Push | ReLU | FeatureEncode | AvgPool2D | FeatureDecode
Added = TypeVar("Added", bound=Node)


@dataclass(eq=False, slots=True)
class Port:
    """An input or output of a graph: ONE's `GraphInput` or `GraphOutput`. It is not a node.

    A shape of `None` means that nobody has set one. That differs from `()`, a scalar's shape.
    """

    index: int
    name: str
    dtype: str
    shape: Shape | None = None


@dataclass(eq=False, slots=True)
class Graph:
    """Nodes, each after the one that it reads, and the graph's inputs and outputs."""

    nodes: list[Node] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)

    def add(self, node: Added) -> Added:
        """Add a node, and return it."""
        self.nodes.append(node)
        return node

    def create_input(self, name: str, dtype: str) -> Port:
        """Add an input with the next index, and return it."""
        self.inputs.append(Port(len(self.inputs), name, dtype))
        return self.inputs[-1]

    def create_output(self, name: str, dtype: str) -> Port:
        """Add an output with the next index, and return it."""
        self.outputs.append(Port(len(self.outputs), name, dtype))
        return self.outputs[-1]


def link(port: Port, node: Pull | Push) -> None:
    """Tie a `Pull` to an input, or a `Push` to an output. Only the index is copied."""
    node.index = port.index
