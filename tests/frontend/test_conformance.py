"""ONNX's own node tests and networks, and the table of them in docs/onnx.md."""

import re
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import minitvm as mt
from minitvm.frontend import Importer, from_onnx
from minitvm.ir.traversal import op_name

DOCS = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
CLAIMED = sorted(name for name in dir(Importer) if onnx.defs.has(name))
REASONS = {
    "dtype": "has no dtype for|attribute saturate",
    "recurrent": "attribute (layout|clip|activations)|sequence_lens and P",
    "equation": "no ... or diagonal",
    "disputed": "align_corners with|ceil_mode and count_include_pad",
    "resize": "tf_crop_and_resize|keep_aspect_ratio_policy|extrapolation_value",
    "reduction": "attribute reduction",
    "training": "training_mode is not supported",
    "indices": "output Indices|attribute storage_order",
    "not a tensor": "expected a tensor of known rank|lacks: (Optional|Sequence)",
    "empty": "at least one element|expected rising indices",
}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case):
    """Run a test. Say "as given" or "with constants" if it passes, or else why it is refused."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    [node], [opset] = model.graph.node, model.opset_import
    if (
        onnx.defs.get_schema(node.op_type, 9 if opset.version < 9 else opset.version).since_version
        == opset.version
        < 9
    ):
        opset.version = 9  # The operator has not changed since, so this is the same test.
    [(values, expected)] = case.data_sets
    inputs = {x.name: as_array(value) for x, value in zip(model.graph.input, values, strict=True)}
    while True:
        try:
            mod = from_onnx(model)
            break
        except mt.Error as error:
            wanted = re.search("depends on '(.*)'", error.message)
            if not wanted:
                reasons = [why for why, text in REASONS.items() if re.search(text, error.message)]
                assert reasons, f"{case.name} is refused for no stated reason: {error}"
                return reasons[0]
            value = np.asarray(inputs.pop(wanted[1]))
            model.graph.initializer.append(numpy_helper.from_array(value, wanted[1]))
    found = mt.evaluate(mod, inputs=inputs)
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        np.testing.assert_allclose(
            ours, as_array(theirs), case.rtol, case.atol, err_msg=case.name, strict=True
        )
    return "as given" if len(inputs) == len(values) else "with constants"


def table(outcomes):
    rows = []
    for name in CLAIMED:
        counts = Counter(outcomes[name])
        passes = [counts.pop(how, 0) for how in ("as given", "with constants")]
        refused = ", ".join(f"{count} {why}" for why, count in sorted(counts.items()))
        rows.append(f"| {name} | {passes[0] or ''} | {passes[1] or ''} | {refused} |")
    return "\n".join(rows)


def test_every_node_test_passes_or_is_refused_as_the_docs_say():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ONNX's tests overflow on purpose.
        cases = collect_testcases(None)
    outcomes = defaultdict(list)
    for case in cases:
        first, *others = case.model.graph.node
        # An "expanded" test is one of another operator, written out in simpler ones.
        if first.op_type in CLAIMED and not others and "_expanded" not in case.name:
            outcomes[first.op_type].append(outcome(case))
    assert sorted(outcomes) == CLAIMED
    if f"onnx {'.'.join(onnx.__version__.split('.')[:2])}" in DOCS:  # Each release adds tests.
        assert f"|---|\n{table(outcomes)}\n\n" in DOCS, f"The table should be:\n{table(outcomes)}"
        totals = Counter(how for each in outcomes.values() for how in each)
        passes = totals["as given"] + totals["with constants"]
        assert f"{totals.total()} node tests" in DOCS
        assert f"{passes} pass" in DOCS


def test_the_docs_list_every_operator_and_every_reason():
    assert re.findall(r"^\| (\w+) \| \d* \|", DOCS, re.MULTILINE) == CLAIMED
    assert f"{len(CLAIMED)} operators" in DOCS
    assert all(f"\n| {why} | " in DOCS for why in REASONS)


def test_the_examples_in_the_docs_run():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL):
        exec(code, names)
    np.testing.assert_allclose(names["result"], [[0.5, -0.75]])


@pytest.mark.parametrize("name", ["resnet50", "squeezenet", "densenet121"])
def test_light_networks_import_type_and_run(name):
    mod = from_onnx(LIGHT / f"light_{name}.onnx")
    expected = numpy_helper.to_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    assert mt.infer_type(mod)[mod["main"].body] == mt.TensorType(expected.shape)
    shape = (1, 3, 224, 224)
    image = (np.arange(np.prod(shape)) / np.prod(shape)).reshape(shape).astype("float32")
    main = mod["main"]
    scores = [node.args[0] for node in mt.post_order(main) if op_name(node) == "nn.softmax"]
    found, *scores = mt.evaluate(mt.Function(main.params, mt.Tuple([main.body, *scores])), image)
    if scores:
        # Every class has one huge score, so its last bit, which varies with the BLAS, decides the
        # softmax. The recorded output says that the scores are equal.
        assert np.ptp(expected) < 1e-6 and found.sum() == pytest.approx(1, rel=1e-4)
        assert 0 < scores[0].max() == pytest.approx(scores[0].min(), rel=1e-5)
    else:
        np.testing.assert_allclose(found, expected, rtol=2e-3)
