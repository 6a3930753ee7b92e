"""ONNX import: translate a model that another framework has exported into a module.

`files.py` opens the model, `inputs.py` types its inputs, and `reader.py` walks its graph.
`Importer` has one method for each ONNX operator, and gathers them in `importer.py` from the other
files, by kind. Those that slide a window get help from `windows.py`.
"""

from minitvm.frontend.files import Source
from minitvm.frontend.importer import Importer
from minitvm.frontend.inputs import Shapes
from minitvm.ir import IRModule

__all__ = ["Importer", "from_onnx"]


def from_onnx(model_or_path: Source, shape: Shapes | None = None) -> IRModule:
    """Import an ONNX model of opset 9 or later. Weights become constants, and symbolic sizes `?`.

    `shape` fixes symbolic sizes, as in `shape={"input_ids": (1, 128)}`. Whatever cannot be
    translated faithfully raises an `mt.Error` that names it.
    """
    return Importer().read(model_or_path, shape)
