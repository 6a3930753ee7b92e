import re
import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pytest
from onnx.helper import make_graph, make_node

import minitvm as mt
from minitvm.frontend import Importer, from_onnx

X = np.arange(24, dtype="float32").reshape(2, 3, 4)


def node(op, inputs="x", outputs="y", **attrs):
    return make_node(op, inputs.split(), outputs.split(), **attrs)


def result_type(mod):
    return mt.infer_type(mod)[mod["main"].body]


def test_flatten_at_axis_0_gives_one_row(model_of):
    mod = from_onnx(model_of([node("Flatten", axis=0)], {"x": (2, 3)}))
    assert result_type(mod).shape == (1, 6)


def test_weights_are_constants_even_if_listed_as_inputs(model_of):
    model = model_of([node("Add", "gpu/x:0 w")], {"gpu/x:0": X, "w": X}, {"w": X}, opset=9)
    mod = from_onnx(model)
    assert isinstance(mod["main"].body.args[1], mt.Constant)
    np.testing.assert_array_equal(mt.evaluate(mod, inputs={"gpu/x:0": X}), 2 * X)
    assert mt.structural_equal(mt.parse(mod.astext()), mod)


@pytest.mark.parametrize("batch", ["N", None, -1])
def test_a_symbolic_batch_is_any(model_of, batch):
    nodes = [node("Softmax", "x", "s", axis=1), node("Reshape", "s shape")]
    mod = from_onnx(model_of(nodes, {"x": (batch, 3, 4)}, {"shape": [0, -1]}, opset=11))
    assert result_type(mod).shape == (None, 12)
    for rows in 1, 2:
        np.testing.assert_allclose(mt.evaluate(mod, X[:rows]).sum(1), np.ones(rows), rtol=1e-6)


@pytest.mark.parametrize("batches", [(1, 3), (3, 1), (3, 3)])
def test_matmul_broadcasts_symbolic_batches(model_of, batches):
    model = model_of([node("MatMul", "a b")], {"a": ("M", 2, 3, 4), "b": ("N", 1, 4, 3)})
    a = np.stack([X + i for i in range(batches[0])])
    b = np.stack([X[:1].mT - i for i in range(batches[1])])
    np.testing.assert_array_equal(mt.evaluate(from_onnx(model), a, b), a @ b)


def test_a_target_shape_may_be_computed_from_fixed_extents(model_of):
    nodes = [
        node("Shape", "x", "shape"),
        node("Constant", "", "zero", value_int=0),
        node("Gather", "shape zero", "batch"),
        node("Unsqueeze", "batch axes", "head"),
        node("Concat", "head rest", "target", axis=0),
        node("Reshape", "x target"),
    ]
    mod = from_onnx(model_of(nodes, {"x": X}, {"axes": [0], "rest": [-1]}))
    assert str(mod["main"].body).endswith("reshape(%x, newshape=[2, -1])")


SIZES = {"zero": 0, "one": 1, "front": [0], "next": [1], "rest": [-1]}


def viewing(model_of, head, target="head rest", data="x", shape=("N", 3, 4), **attrs):
    nodes = [node("Shape", "x", "shape"), *head, node("Concat", target, "target", axis=0)]
    nodes.append(node("Reshape", f"{data} target", **attrs))
    return from_onnx(model_of(nodes, {"x": shape, "other": shape}, SIZES, opset=15))


def size(axis):
    return [node("Gather", f"shape {axis}", "size"), node("Unsqueeze", "size front", "head")]


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize(
    "head",
    [
        size("zero"),
        [node("Slice", "shape front next", "head")],
        [node("Shape", "x", "head", end=1)],
    ],
)
def test_a_reshape_may_keep_a_symbolic_batch(model_of, head, allowzero):
    mod = viewing(model_of, head, allowzero=allowzero)
    assert result_type(mod).shape == (None, 12)
    for x in X[:1], X:
        np.testing.assert_array_equal(mt.evaluate(mod, x, x), x.reshape(len(x), -1), strict=True)


def test_a_fixed_extent_may_be_taken_from_beside_a_symbolic_one(model_of):
    assert result_type(viewing(model_of, size("one"), "rest head")).shape == (None, 3)


@pytest.mark.parametrize(
    "changes",
    [
        {"target": "rest head"},
        {"data": "other"},
        {"head": size("one"), "shape": ("N", "M", 4)},
        {"target": "head front", "allowzero": 1},
        {"head": [*size("zero"), node("Add", "head head", "twice")], "target": "twice rest"},
    ],
)
def test_a_symbolic_extent_is_not_mistaken_for_another(model_of, changes):
    with pytest.raises(mt.Error, match=r"\(Reshape\).* depends on a symbolic extent"):
        viewing(model_of, **{"head": size("zero")} | changes)


def test_slice_backwards_from_before_the_start_takes_the_first_element(model_of):
    weights = {"data": [5, 6, 7], "starts": [-9], "ends": [-9], "axes": [0], "steps": [-1]}
    assert mt.evaluate(from_onnx(model_of([node("Slice", " ".join(weights))], {}, weights))) == [5]


@pytest.mark.parametrize(("opset", "dtype"), [(9, "float32"), (10, "bool")])
def test_the_dtype_of_dropouts_mask_follows_the_opset(model_of, opset, dtype):
    mod = from_onnx(model_of([node("Dropout", "x", "y mask", ratio=0.2)], {"x": X}, opset=opset))
    for program in mod, mt.transform.SimplifyInference()(mod):
        data, mask = mt.evaluate(program, X)
        np.testing.assert_array_equal(data, X)
        np.testing.assert_array_equal(mask, np.ones(X.shape, dtype), strict=True)


def test_split_takes_sizes_as_an_attribute_before_opset_13(model_of):
    model = model_of([node("Split", "x", "a b", axis=-1, split=[1, 3])], {"x": X}, opset=11)
    assert [part.shape[2] for part in mt.evaluate(from_onnx(model), X)] == [1, 3]


@pytest.mark.parametrize("target", ["numpy", "llvm"])
def test_no_finite_number_stands_in_for_infinity(model_of, target):
    def run(only, x):
        model = model_of([only], {"x": x}, {"one": np.float32(1)})
        return execute(from_onnx(model), target, x).ravel().tolist()

    x = np.float32([[[-np.inf, 1]]])
    assert run(node("MaxPool", kernel_shape=[2], pads=[1, 1]), x) == [-np.inf, 1, 1]
    assert run(make_node("Clip", ["x", "", "one"], ["y"]), x) == [-np.inf, 1]
    assert run(node("Clip", "x one"), -x) == [np.inf, 1]


def execute(mod, target, *args):
    if target == "numpy":
        return mt.evaluate(mod, *args)
    pytest.importorskip("llvmlite")
    return mt.vm.compile(mod, target=target).run(*args)


@pytest.mark.parametrize("target", ["numpy", "llvm"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_batch_normalization_takes_statistics_wider_than_its_data(model_of, dtype, target):
    x = np.float16([[300, 600]])
    weights = {"scale": np.ones(2, dtype), "bias": np.full(2, 0.5, dtype)}
    weights |= {"mean": np.float32([0, 300]), "var": np.float32([9e4, 9e4])}  # Beyond float16.
    model = model_of([node("BatchNormalization", "x scale bias mean var")], {"x": x}, weights, 15)
    found = execute(from_onnx(model), target, x)
    np.testing.assert_array_equal(found, np.float16([[1.5, 1.5]]), strict=True)


def test_shape_fixes_every_extent_of_that_name(model_of):
    model = model_of([node("Add", "a b")], {"a": ("N", "M", None), "b": ("N", "K", 4)})
    params = from_onnx(model, shape={"a": [np.int64(2), None, 4]})["main"].params
    assert [param.type_annotation.shape for param in params] == [(2, None, 4), (2, None, 4)]


def test_shape_gives_a_rank_to_an_input_that_has_none(model_of):
    mod = from_onnx(model_of([node("Relu")], {"x": None}), shape={"x": (2, 3)})
    assert result_type(mod).shape == (2, 3)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"w": (2, 3)}, "names 'w', but the model's inputs are ['a', 'b']"),
        ({"a": (2,)}, "Input 'a': the model says ['N', 3], of rank 2"),
        ({"a": (2, 4)}, "Input 'a': the model fixes axis 1 at 3"),
        ({"a": (2, 3), "b": (1, 3)}, "Input 'b': shape makes 'N' both 2 and 1"),
        *[({"a": bad}, "whole numbers") for bad in (2, "23", (-1, 3), (2.0, 3))],
        ((2, 3), "to be a dict"),
    ],
)
def test_a_wrong_shape_is_refused(model_of, shape, message):
    model = model_of([node("Add", "a b")], {"a": ("N", 3), "b": ("N", 3), "w": X}, {"w": X})
    with pytest.raises(mt.Error, match=re.escape(message)):
        from_onnx(model, shape=shape)


def test_an_import_that_needs_shape_names_the_open_inputs(model_of):
    nodes = [node("Shape", "a", "size"), node("Expand", "c size")]
    model = model_of(nodes, {"a": ("N", 3), "b": (None,), "c": (3,)})
    with pytest.raises(mt.Error, match=re.escape("shape={'a': [N, 3], 'b': [?]})")):
        from_onnx(model)
    assert result_type(from_onnx(model, shape={"a": (2, 3)})).shape == (2, 3)


def test_expand_keeps_a_symbolic_extent(model_of):
    mod = from_onnx(model_of([node("Expand", "x to")], {"x": ("N", 1)}, {"to": [2, 1, 4]}))
    np.testing.assert_array_equal(mt.evaluate(mod, X[0, :, :1]), X[0, :, :1] + 0 * X, strict=True)


def test_a_long_model_needs_no_deep_stack(model_of):
    mod = from_onnx(model_of([node("Sum", "x " * 3000)], {"x": ()}))
    assert mt.evaluate(mod, 1.0) == 3000


def test_one_error_lists_every_operator_that_we_lack(model_of):
    branch = make_graph([node("Det")], "branch", [], [])
    nodes = [node("LRN"), node("Relu"), node("LRN"), node("Relu", domain="acme"), node("read")]
    nodes.append(node("If", then_branch=branch))
    with pytest.raises(mt.Error) as caught:
        from_onnx(model_of(nodes, {"x": X}))
    listed = "Det (1 node), LRN (2 nodes), acme.Relu (1 node), read (1 node)."
    assert listed in str(caught.value) and "Adding an operator" in str(caught.value)


IMAGE, ANY_IMAGE = (1, 1, 4, 4), (1, 1, "H", "W")
POOL = {"kernel_shape": [2, 2], "strides": [2, 2]}


@pytest.mark.parametrize(
    ("faulty", "shape", "opset", "message"),
    [
        (node("Relu"), (2,), 8, "follows opset 8"),
        (node("Relu"), (2,), 999, "follows opset 999"),
        (node("Relu"), None, 13, "Input 'x': expected a tensor of known rank"),
        (node("Relu", "z", name="first"), (2,), 13, "Node 0 (Relu 'first'): 'z' is not an input"),
        (node("Relu", alpha=1.0), (2,), 13, "Unrecognized attribute: alpha"),
        (node("Unsqueeze", axes=[0]), (2,), 13, "not valid at opset 13"),
        (node("Unsqueeze", axes=[1, -2]), (2,), 11, "each axis at most once"),
        (node("Unsqueeze", axes=[2]), (2,), 11, "axis 2 is out of range"),
        (node("Reshape", "x x"), (2,), 13, "depends on 'x'"),
        (node("Reshape", "x codes"), (2,), 13, "from -1 up"),
        (node("Reshape", "x half"), (2,), 13, "whole numbers"),
        (node("Add", "x codes"), (2,), 13, "Node 0 (Add): add: expected operands of one dtype"),
        (node("Flatten", axis=2), (2,), 13, "axis 2 is out of range"),
        (node("Flatten", axis=2), ("N", 2, "M"), 13, "only one ?"),
        (node("Shape"), ("N", 2), 13, "only Reshape can use a symbolic extent"),
        (node("Gather", "codes codes"), (2,), 13, "bad indices"),
        (node("Constant", "", value_string="a"), (2,), 13, "attribute value_string"),
        (node("Gather", "x far"), (2,), 13, "2 is out of range for extent 2"),
        (node("GatherElements", "x far"), (2,), 13, "2 is out of range for extent 2"),
        (node("GatherElements", "x table"), (2,), 13, "of rank 1"),
        (node("GatherND", "x table", batch_dims=1), (2,), 13, "do not fit"),
        (node("Gelu", approximate="erf"), (2,), 20, "'none' or 'tanh'"),
        (node("Pad", "x codes"), (2,), 13, "expected 2 pads"),
        (node("Pad", pads=[1, 1], mode="mirror"), (2,), 9, "unknown mode"),
        (node("Pad", pads=[1, -2], mode="edge"), (2,), 9, "no elements left"),
        (node("Range", "zero far zero"), (2,), 13, "in steps of 0"),
        (node("ReduceProd"), (2,), 13, "depends on 'x'"),
        (node("Tile", "x codes"), (2,), 13, "repeats of 0 or more"),
        (node("Trilu"), (2,), 14, "rank 2 or more"),
        (node("Trilu"), ("N", 2), 14, "shape={'x': [N, 2]}"),
        (node("Constant", ""), (2,), 13, "expected one value"),
        (node("Split", "x", "a b", split=[1, 2]), (4,), 11, "add up to 4"),
        (node("Split", "x", "a b", num_outputs=3), (6,), 18, "num_outputs to be 2"),
        (node("Gemm", "table table", alpha=0.5), (2,), 13, "whole number to go with int64"),
        (node("MatMul", "x x"), (), 13, "found a scalar"),
        (node("BatchNormalization", "x" + " half" * 4, "y a b c d"), (2, 1), 9, "output mean"),
        (node("MaxPool", "x", "y i", **POOL), IMAGE, 13, "the output Indices"),
        (node("MaxPool", kernel_shape=[2]), IMAGE, 13, "for 2 spatial axes"),
        (node("MaxPool", auto_pad="SAME", **POOL), IMAGE, 13, "unknown auto_pad"),
        (node("MaxPool", auto_pad="VALID", pads=[1] * 4, **POOL), IMAGE, 13, "found both"),
        (node("MaxPool", auto_pad="SAME_UPPER", **POOL), ANY_IMAGE, 13, "auto_pad with a stride"),
        (node("MaxPool", ceil_mode=1, pads=[1] * 4, **POOL), ANY_IMAGE, 13, "ceil_mode with"),
    ],
)
def test_what_we_cannot_honour_is_refused_by_name(model_of, faulty, shape, opset, message):
    weights = {"codes": [-2], "half": np.float32([0.5]), "table": [[1]], "far": [2], "zero": 0}
    with pytest.raises(mt.Error, match=re.escape(message)):
        from_onnx(model_of([faulty], {"x": shape}, weights, opset))


def test_a_subclass_changes_only_itself(model_of):
    class Doubling(Importer):
        def Relu(self, x):
            return x + x

    model = model_of([node("Relu")], {"x": X})
    assert Doubling().read(model)["main"].body.op is mt.add
    assert from_onnx(model)["main"].body.op is mt.nn.relu


def test_a_method_that_returns_nothing_is_named(model_of):
    class Forgetful(Importer):
        def Relu(self, x):
            mt.nn.relu(x)

    with pytest.raises(mt.Error, match=r"\(Relu\): expected an expression, found NoneType"):
        Forgetful().read(model_of([node("Relu")], {"x": X}))


@pytest.fixture
def model(model_of):
    return model_of([node("Add", "x w")], {"x": X}, {"w": X})


def test_weights_may_be_in_a_file_beside_the_model(model, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    np.testing.assert_array_equal(mt.evaluate(from_onnx(str(path)), X), 2 * X)
    (tmp_path / "weights").unlink()
    with pytest.raises(mt.ParseError, match=r"model\.onnx.*weights"):
        from_onnx(path)


def test_files_that_are_not_models_are_refused(model, tmp_path):
    path, whole = tmp_path / "model.onnx", model.SerializeToString()
    for missing in path, tmp_path:
        with pytest.raises(mt.ParseError, match="Cannot read"):
            from_onnx(missing)
    for content in [b"def @main() { 1 }", b"PK\3\4", *[whole[:n] for n in range(len(whole))]]:
        path.write_bytes(content)
        with pytest.raises(mt.ParseError, match=r"model\.onnx is not (an|a whole) ONNX model"):
            from_onnx(path)
    with pytest.raises(mt.Error, match="found bytes"):
        from_onnx(whole)


@pytest.mark.parametrize("name", [b"Softmax", b"axis", b"data"])
def test_a_damaged_name_is_refused(model_of, tmp_path, name):
    whole = model_of([node("Softmax", "data", axis=0)], {"data": X}).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(whole.replace(name, b"\xff" + name[1:]))
    with pytest.raises(mt.Error, match=r"lacks|damaged|name"):
        from_onnx(tmp_path / "model.onnx")


def test_a_weight_with_too_little_data_is_named(model):
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(mt.ParseError, match="Initializer 'w'"):
        from_onnx(model)


def test_importing_minitvm_does_not_load_onnx():
    code = "import sys, minitvm; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def runners(mod):
    return [partial(mt.evaluate, mod), *[mt.vm.compile(mod, target=x).run for x in (None, "llvm")]]


@pytest.mark.parametrize(
    ("op", "shape", "indices", "last"),
    [
        ("Gather", (3,), lambda i: [i], [2]),
        ("Gather", ("N",), lambda i: [i], [2]),
        ("GatherElements", (3, 2), lambda i: [[0, i]], [[0, 5]]),
        ("GatherND", (2, 3), lambda i: [[0, i]], [2]),
    ],
)
def test_an_index_out_of_range_is_named_when_it_arrives(model_of, op, shape, indices, last):
    mod = from_onnx(model_of([node(op, "x i")], {"x": shape, "i": np.array(indices(0), "int64")}))
    x = X.ravel()[: 3 * len(shape)].reshape(shape if shape[1:] else -1)
    for run in runners(mod):
        assert run(x, indices(2)).tolist() == run(x, indices(-1)).tolist() == last
        for index in 3, 4, -4:
            with pytest.raises(mt.EvaluationError, match=f"index {index} is out of range"):
                run(x, indices(index))


@pytest.mark.parametrize(
    ("base", "dtype", "exponent"),
    [("int32", "int64", 2**32), ("int32", "uint32", 2**31), ("int64", "uint64", 2**63)],
)
def test_pow_does_not_narrow_its_exponent(model_of, base, dtype, exponent):
    x = np.array([0, 1, -1, -1, 2, -3], base)
    n = np.array([exponent] * 3 + [exponent + 1, 3, 3], dtype)
    for run in runners(from_onnx(model_of([node("Pow", "x n")], {"x": x, "n": n}))):
        np.testing.assert_array_equal(run(x, n), np.array([0, 1, 1, -1, 8, -27], base), strict=True)


def test_layer_normalization_over_several_axes_keeps_its_digits(model_of):
    x, scale = np.float32([[[0, 1], [2, 3]]]) + 1e7, np.ones((2, 2), "float32")
    model = model_of([node("LayerNormalization", "x s", axis=1)], {"x": x}, {"s": scale}, opset=17)
    for run in runners(from_onnx(model)):
        np.testing.assert_allclose(run(x)[0], [[-1.342, -0.447], [0.447, 1.342]], atol=1e-3)
