"""What an ONNX file holds, turned into our own values: the model, its tensors and their types.

Only these functions load the onnx package. So an `Importer`'s methods also work in a browser, which
cannot load it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minitvm.arrays import DTYPES
from minitvm.errors import Error, ParseError
from minitvm.ir import Constant

if TYPE_CHECKING:
    import onnx

Source: TypeAlias = "onnx.ModelProto | str | os.PathLike[str]"

OLDEST_OPSET = 9
"""An opset is a numbered edition of ONNX's operators. Each model says which one it follows."""

STANDARD = ("", "ai.onnx")
"""The two names of the domain that holds ONNX's own operators."""


def open_model(source: Source) -> tuple[onnx.GraphProto, int]:
    """Return a model's graph and its opset."""
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    if isinstance(source, onnx.ModelProto):
        model, name = source, "The model"
    elif isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        try:
            model = onnx.load(name, format="protobuf")
        except DecodeError:
            raise ParseError(f"{name} is not an ONNX model, or has been cut short.") from None
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise ParseError(f"Cannot read {name}: {error}") from None
    else:
        raise Error(f"Expected an onnx.ModelProto or a path, found {type(source).__name__}.")
    opsets = [entry.version for entry in model.opset_import if entry.domain in STANDARD]
    if not model.graph.output or not opsets:
        missing = "opset for ONNX's own operators" if model.graph.output else "graph with an output"
        raise ParseError(f"{name} is not a whole ONNX model: it has no {missing}.")
    newest = onnx.defs.onnx_opset_version()
    if not OLDEST_OPSET <= opsets[0] <= newest:
        raise Error(
            f"{name} follows opset {opsets[0]}. Expected {OLDEST_OPSET} to {newest}, "
            "the newest that the installed onnx package knows."
        )
    return model.graph, opsets[0]


def is_operator(name: str) -> bool:
    """Tell whether ONNX has an operator of this name."""
    import onnx

    return bool(onnx.defs.has(name))


def checked_schema(node: onnx.NodeProto, opset: int) -> onnx.defs.OpSchema:
    """Check a node against what an opset says of its operator, and return what that says."""
    import onnx

    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = dict.fromkeys(STANDARD, opset)
    standard = onnx.helper.make_node(node.op_type, node.input, node.output)
    standard.attribute.extend(node.attribute)
    for branch in (stored.g for stored in standard.attribute if stored.HasField("g")):
        branch.CopyFrom(onnx.GraphProto(name="branch"))  # Its nodes are checked as they are read.
    try:
        onnx.checker.check_node(standard, context)
    except onnx.checker.ValidationError as error:
        raise ParseError(f"not valid at opset {opset}. {error}".split("\n")[0]) from None
    return onnx.defs.get_schema(node.op_type, opset)


def dtype_of(code: int) -> str:
    """Return our name for one of ONNX's element types."""
    import onnx

    # Not the other way round: onnx 1.18 gives float32 for bfloat16 and its other narrow floats.
    ours = {int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))): name for name in DTYPES}
    if code not in ours:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise Error(f"minitvm has no dtype for {names.get(code, code)}.")
    return ours[code]


def constant(tensor: onnx.TensorProto) -> Constant:
    """Return a stored tensor as a constant."""
    import onnx

    dtype_of(tensor.data_type)
    try:
        return Constant(onnx.numpy_helper.to_array(tensor))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ParseError(f"cannot read the tensor's data: {error}") from None


def attribute(stored: onnx.AttributeProto) -> Any:
    """Return an attribute as a number, a string, a list or a constant."""
    import onnx

    value = onnx.helper.get_attribute_value(stored)
    if isinstance(value, onnx.TensorProto):
        return constant(value)
    if stored.strings:
        return [text.decode(errors="replace") for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@contextmanager
def place(where: str) -> Iterator[None]:
    """Start the message of any error with the part of the model at fault."""
    try:
        yield
    except Error as error:
        error.message = f"{where}: {error.message}"
        raise
    except UnicodeDecodeError:
        raise ParseError(f"{where}: a name is not UTF-8, so the file is damaged.") from None
