"""loco's shape inference. It starts at each `Pull`, and never touches an output's shape."""

from dataclasses import astuple, dataclass, replace

from minitvm.arrays import Dim, Shape
from minitvm.errors import TypeCheckError
from minitvm.loco.graph import (
    AvgPool2D,
    FeatureDecode,
    FeatureEncode,
    Graph,
    Node,
    Pull,
    Push,
    ReLU,
)
from minitvm.ops.window import Window, windows


@dataclass(frozen=True)
class FeatureShape:
    """The shape of a feature map: `count` images, each with `depth` channels."""

    count: Dim
    height: Dim
    width: Dim
    depth: Dim


def infer_shapes(graph: Graph) -> dict[Node, Shape | FeatureShape]:
    """Map each node to its shape, or raise `TypeCheckError` at the first that has none."""
    shapes: dict[Node, Shape | FeatureShape] = {}
    for number, node in enumerate(graph.nodes):
        try:
            if isinstance(node, Pull):
                shapes[node] = tuple(node.shape)
            elif node.input in shapes:
                shapes[node] = _result(node, shapes[node.input])
            else:
                raise TypeCheckError("its input is not an earlier node of this graph.")
        except TypeCheckError as error:
            raise TypeCheckError(f"Node {number}, {type(node).__name__}: {error}") from None
    return shapes


def _result(node: Node, given: Shape | FeatureShape) -> Shape | FeatureShape:
    match node, given:
        case (ReLU(), _) | (Push(), tuple()):
            return given
        case FeatureEncode(), (count, height, width, depth):
            return FeatureShape(count, height, width, depth)
        case AvgPool2D(_, window, strides), FeatureShape(_, height, width, _) as feature:
            down, across = windows(window, strides, dilation=(1, 1), padding=(0,))
            return replace(feature, height=_exactly(down, height), width=_exactly(across, width))
        case FeatureDecode(), FeatureShape() as feature:
            return astuple(feature)
    raise TypeCheckError(f"it cannot take an input of shape {given}.")


def _exactly(window: Window, extent: Dim) -> Dim:
    """Count a window's positions. Where mir rounds down, loco demands that nothing is left over."""
    positions = window.result_dim(extent)
    if extent is not None and (extent - window.size) % window.stride:
        raise TypeCheckError(
            f"window {window.size} with stride {window.stride} misses the edge at {extent}."
        )
    return positions
