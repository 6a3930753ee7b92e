"""The walk over an ONNX graph. It knows no operator: a subclass has a method for each."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from minitvm import ops
from minitvm.arrays import Array, Shape, shape_text
from minitvm.errors import Error, ParseError, plural
from minitvm.frontend import files
from minitvm.frontend.files import place
from minitvm.frontend.inputs import OpenExtent, Shapes, parameters, remedy
from minitvm.infer import GrowingTypes
from minitvm.interpreter import evaluate
from minitvm.ir import (
    Constant,
    Expr,
    Function,
    IRModule,
    TensorType,
    Tuple,
    Var,
    const,
    free_vars,
    post_order,
)

if TYPE_CHECKING:
    import onnx

ADD_IT = 'You can teach the importer: see "Adding an operator" in docs/onnx.md.'


class Reader:
    """Translates each node in turn, by calling the method that has its operator's name.

    The method gets the node's inputs by position, with None for one that is left out, and its
    attributes by name, with the opset's defaults filled in. It returns an expression, or a list
    with one for each output. An attribute that it has no parameter for is refused unless it is at
    its default, and so is an output that it does not return.
    """

    first_setting: ClassVar[Mapping[str, int]] = {}
    """For some operators, the position from which inputs must be known before the program runs.

    The method gets these as lists of numbers. So `axes` looks the same to it in an old opset,
    where that is an attribute, and in a new one, where it is an input.
    """

    def begin_model(self, opset: int) -> None:
        """Forget any earlier model. After this, the operators' methods can be called."""
        self.opset, self._types = opset, GrowingTypes()
        self._values: dict[str, Expr] = {}
        self._tables: dict[Expr, Array] = {}  # What each stand-in for a shape with a ? holds.

    def read(self, source: files.Source, shape: Shapes | None = None) -> IRModule:
        """Translate a model, as `from_onnx` does."""
        graph, opset = files.open_model(source)
        self.begin_model(opset)
        if lacking := Counter(self._lacking(graph)):
            uses = [f"{name} ({plural(count, 'node')})" for name, count in sorted(lacking.items())]
            raise Error(
                f"The model uses operators that minitvm lacks: {', '.join(uses)}.\n{ADD_IT}"
            )
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [x for x in graph.input if x.name not in weights]  # Older models list both.
        params = parameters(inputs, {} if shape is None else shape)
        self._values |= {param.name_hint: param for param in params}
        try:
            return IRModule({"main": self._function(graph, params)})
        except OpenExtent as error:
            raise Error(f"{error.message} {remedy(inputs, params)}") from None

    def _function(self, graph: onnx.GraphProto, params: list[Var]) -> Function:
        results = self.read_graph(graph)
        with place("The graph's outputs"):
            main = Function(params, Tuple(results) if results[1:] else results[0])
            if free := free_vars(main):
                raise OpenExtent(f"only Reshape can use {free[0].name_hint}, which is not fixed.")
        return main

    def read_graph(self, graph: onnx.GraphProto) -> list[Expr]:
        """Translate a graph, whose inputs have their values already, and return its outputs."""
        if graph.sparse_initializer:
            raise Error("The model has a sparse_initializer, and minitvm has no sparse tensors.")
        for tensor in graph.initializer:
            with place(f"Initializer {tensor.name!r}"):
                self._values[tensor.name] = files.constant(tensor)
        for number, node in enumerate(graph.node):
            label = f" {node.name!r}" if node.name else ""
            with place(f"Node {number} ({node.op_type}{label})"):
                self._translate(node)
        with place("The graph's outputs"):
            return [self._lookup(output.name) for output in graph.output]

    def _lacking(self, graph: onnx.GraphProto) -> Iterator[str]:
        for node in graph.node:
            name = str(node.op_type)  # In a damaged file, a name may come as bytes.
            if node.domain not in files.STANDARD:
                yield f"{node.domain}.{name}"
            elif not (files.is_operator(name) and hasattr(self, name)):
                yield name
            for stored in node.attribute:  # `If` and `Loop` hold graphs of their own.
                yield from self._lacking(stored.g)

    def _translate(self, node: onnx.NodeProto) -> None:
        self.node, schema = node, files.checked_schema(node, self.opset)
        attrs = self._attributes(node, schema)
        inputs: list[Any] = [self._lookup(name) if name else None for name in node.input]
        first = self.first_setting.get(node.op_type, len(inputs))
        inputs[first:] = [None if x is None else self._setting(x) for x in inputs[first:]]
        results = getattr(self, node.op_type)(*inputs, **attrs)
        results = results if isinstance(results, list) else [results]
        for position, name in enumerate(node.output):
            if name and position >= len(results):
                role = schema.outputs[min(position, len(schema.outputs) - 1)].name
                raise Error(f"the output {role} is not supported.\n{ADD_IT}")
            if name:
                self.type_of(results[position])  # A type error is then blamed on this node.
                self._values[name] = results[position]

    def _attributes(self, node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> dict[str, Any]:
        """Return the attributes that a node's method takes."""
        defaults = {
            name: files.attribute(entry.default_value)
            for name, entry in schema.attributes.items()
            if entry.default_value.type
        }
        attrs = defaults | {stored.name: files.attribute(stored) for stored in node.attribute}
        taken = inspect.signature(getattr(self, node.op_type)).parameters
        for name, value in attrs.items():
            if name not in taken and value != defaults.get(name):
                raise Error(f"the attribute {name} is not supported.\n{ADD_IT}")
        return {name: value for name, value in attrs.items() if name in taken}

    def _lookup(self, name: str) -> Expr:
        if name not in self._values:
            raise ParseError(f"{name!r} is not an input, a weight or an earlier node's output.")
        return self._values[name]

    def _setting(self, expr: Expr) -> list[int]:
        value = self.value_of(expr)
        if value.dtype.kind != "i" or value.ndim > 1:
            raise Error(f"expected a list of whole numbers, found {self.type_of(expr)}.")
        return [int(number) for number in value.flat]

    def value_of(self, expr: Expr) -> Array:
        """Compute an expression now. It must not depend on the graph's inputs."""
        if isinstance(expr, Constant):
            return expr.data
        if free := free_vars(expr):
            inputs = [var for var in free if var not in self._tables]
            cause = repr(inputs[0].name_hint) if inputs else free[0].name_hint
            kind = Error if inputs else OpenExtent
            raise kind(f"expected a constant, found a value that depends on {cause}.")
        value: Array = evaluate(expr)
        return value

    def number_of(self, expr: Expr) -> float:
        """As `value_of`, for a tensor of one element."""
        if (value := self.value_of(expr)).size != 1:
            raise Error(f"expected one number, found {self.type_of(expr)}.")
        number: float = value.item()
        return number

    def is_constant(self, expr: Expr) -> bool:
        """Say whether `value_of` can compute an expression."""
        return not any(isinstance(node, Var) for node in post_order(expr))

    def scalar(self, value: float, like: Expr) -> Expr:
        """Make a constant with the dtype of another tensor."""
        dtype = self.type_of(like).dtype
        if not dtype.startswith("float") and value % 1:
            raise Error(f"expected a whole number to go with {dtype}, found {value}.")
        with np.errstate(over="ignore"):  # A float32 attribute may be infinite as a float16.
            return const(value, dtype)

    def cast(self, data: Expr, dtype: str) -> Expr:
        """Convert a tensor, unless it has that dtype already."""
        return data if self.type_of(data).dtype == dtype else ops.cast(data, dtype)

    def type_of(self, expr: Expr) -> TensorType:
        """Return the type of a tensor."""
        if not isinstance(expr, Expr):  # A subclass's method may have forgotten to return.
            raise Error(f"expected an expression, found {type(expr).__name__}.")
        if not isinstance(found := self._types[expr], TensorType):
            raise Error(f"expected a tensor, found {found}.")
        return found

    def shape_of(self, expr: Expr) -> Shape:
        """Return the shape of a tensor, with None for each `?`."""
        return self.type_of(expr).shape


def reshape_to(data: Expr, shape: Shape) -> Expr:
    """Reshape to exactly this shape. One `?` can be left for the run to work out."""
    if shape.count(None) > 1:
        raise OpenExtent(f"needs a reshape to {shape_text(shape)}, which may have only one ?.")
    return ops.reshape(data, [-1 if dim is None else dim for dim in shape], allowzero=0 in shape)
