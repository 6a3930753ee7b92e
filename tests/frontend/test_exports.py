"""What PyTorch's two exporters write, against PyTorch's own results. See tools/export_onnx.py."""

from pathlib import Path

import numpy as np
import pytest

import minitvm as mt
from minitvm.frontend import from_onnx

DATA = Path(__file__).parents[1] / "data" / "onnx"


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("name", ["encoder", "gpt", "mnist", "mobile", "unet", "decoder"])
def test_an_export_gives_pytorchs_result(name, exporter):
    mod = from_onnx(DATA / f"{name}_{exporter}.onnx")
    with np.load(DATA / f"{name}.npz") as recorded:
        x, y = recorded["x"], recorded["y"]
    np.testing.assert_allclose(mt.evaluate(mod, x), y, 1e-4, 1e-5, strict=True)
    assert mt.structural_equal(mt.parse(mod.astext()), mod)
    pytest.importorskip("llvmlite")
    exe = mt.vm.compile(mod, target="llvm")
    np.testing.assert_allclose(exe.run(x), y, 1e-4, 1e-5, strict=True)
    assert not exe.fallbacks
