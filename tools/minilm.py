"""Check a published model, all-MiniLM-L6-v2, against onnx.reference. It downloads 90 MB.

It needs `pip install -e ".[llm]"`. `.ci/run` runs it, and the tests do not.
"""

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator

import minitvm as mt
from minitvm.frontend import from_onnx

REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def model_and_inputs(tokens: int = 128) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """Return the model, and one seeded sentence whose last quarter is padding."""
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", revision=REVISION)
    length = tokens - tokens // 4
    ids = np.zeros((1, tokens), "int64")
    ids[0, :length] = np.random.default_rng(0).integers(2000, 30000, length)
    ids[0, [0, length - 1]] = 101, 102  # The tokens that open and close a sentence.
    mask = (ids != 0).astype("int64")
    return onnx.load(path), {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}


def main() -> None:
    model, inputs = model_and_inputs()
    [expected] = ReferenceEvaluator(model).run(None, inputs)
    mod = from_onnx(model, shape={name: value.shape for name, value in inputs.items()})
    exe = mt.vm.compile(mod, target="llvm")
    results = {"interpreter": mt.evaluate(mod, inputs=inputs), "llvm": exe.run(inputs=inputs)}
    for name, found in results.items():
        print(f"all-MiniLM-L6-v2, {name}: differs by at most {abs(found - expected).max():.1e}")
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4, equal_nan=False, strict=True)
    if exe.fallbacks:
        raise SystemExit(f"Some kernels are not machine code: {exe.fallbacks}")


if __name__ == "__main__":
    main()
