"""Seeded combinations of opsets and attributes that ONNX's node tests leave out."""

import itertools
import math
import random

import numpy as np
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

import minitvm as mt
from minitvm.frontend import from_onnx

OPSETS = [9, 10, 11, 12, 13, 14, 17, 18]


def floats(r, *shape):
    return np.random.default_rng(r.randrange(2**32)).normal(size=shape).astype("float32")


def tensor(r, least=1, extents=(2, 3, 4)):
    return floats(r, *r.choices(extents, k=r.randint(least, 4)))


def some_axes(r, rank, opset):
    axes = r.sample(range(rank), r.randint(1, rank))
    return [axis - rank * r.randint(0, opset >= 11) for axis in axes]


def moved(name, value, is_input):
    """Give a setting as an input or as an attribute."""
    return ([np.array(value, "int64")], {}) if is_input else ([], {name: value})


def unsqueeze(r, opset):
    x = tensor(r, 0)
    rank = x.ndim + r.randint(1, 3)
    axes = [a - rank * r.randint(0, opset >= 11) for a in r.sample(range(rank), rank - x.ndim)]
    return "Unsqueeze", [x], *moved("axes", axes, opset >= 13), np.expand_dims(x, axes)


def squeeze(r, opset):
    shape = list(tensor(r).shape)
    axes = some_axes(r, len(shape), opset)
    for axis in axes:
        shape[axis] = 1
    x = floats(r, *shape)
    return "Squeeze", [x], *moved("axes", axes, opset >= 13), x.squeeze(tuple(axes))


def flatten(r, opset):
    x = tensor(r)
    return "Flatten", [x], [], {"axis": r.randint(-x.ndim * (opset >= 11), x.ndim)}, None


def reduction(r, opset):
    x, op = tensor(r), r.choice(["ReduceSum", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceL1"])
    since = 13 if op == "ReduceSum" else 18
    settings, attrs = r.choice(
        [([], {}), moved("axes", some_axes(r, x.ndim, opset), opset >= since)]
    )
    if opset >= since:
        attrs["noop_with_empty_axes"] = r.randint(0, 1)
    return op, [x], settings, attrs | {"keepdims": r.randint(0, 1)}, None


def softmax(r, opset):
    x = tensor(r, 2).astype(r.choice(["float32", "float64"]))
    attrs = r.choice([{}, {"axis": r.randrange(-x.ndim * (opset >= 11), x.ndim)}])
    axes = tuple(range(attrs.get("axis", 1) % x.ndim, x.ndim))
    old = np.exp(x) / np.exp(x).sum(axes, keepdims=True)
    op, old = r.choice([("Softmax", old), ("LogSoftmax", np.log(old))])
    return op, [x], [], attrs, old if opset < 13 else None


def gather(r, opset):
    x = tensor(r)
    axis = r.randrange(-x.ndim, x.ndim)
    indices = (floats(r, *r.choice([(), (3,), (2, 2)])) * 9).astype("int32") % 4 - 2
    operands = r.choice([([x, np.asarray(indices)], []), ([x], [indices])])
    return "Gather", *operands, {"axis": axis}, x.take(indices, axis)


def gather_elements(r, opset):
    x = tensor(r)
    axis = r.randrange(x.ndim)
    shape = [r.randint(1, 5 if i == axis else extent) for i, extent in enumerate(x.shape)]
    indices = (floats(r, *shape) * 9).astype("int32") % 4 - 2
    part = x[tuple(slice(None if i == axis else n) for i, n in enumerate(shape))]
    return (
        "GatherElements",
        [x, indices],
        [],
        {"axis": axis},
        np.take_along_axis(part, indices, axis),
    )


def slice_(r, opset):
    x = tensor(r)
    axes = some_axes(r, x.ndim, opset)
    starts = r.choices([-2, -1, 0, 1, 3, 2**63 - 1], k=len(axes))
    ends = r.choices([-(2**63), -5, -1, 0, 2, 2**63 - 1], k=len(axes))
    steps = r.choices([1, 2, -1, -3] if opset >= 10 else [1], k=len(axes))
    expected = x
    for axis, *cut in zip(axes, starts, ends, steps, strict=True):
        expected = expected.take(np.arange(x.shape[axis])[slice(*cut)], axis)
    if opset < 10:
        return "Slice", [x], [], {"starts": starts, "ends": ends, "axes": axes}, expected
    return "Slice", [x], [starts, ends, axes, steps], {}, expected


def pad(r, opset):
    x, mode = tensor(r), r.choice(["constant", "edge", "reflect"])
    pads = [r.randrange(extent) for extent in x.shape * 2]
    if opset < 11:
        return "Pad", [x], [], {"mode": mode, "pads": pads, "value": 1.5}, None
    return "Pad", [x], [pads, np.float32(1.5)][: r.randint(1, 2)], {"mode": mode}, None


def expand(r, opset):
    shapes = [[r.choice([1, n]) for n in (2, 3, 4)][r.randint(0, 3) :] for _ in range(2)]
    return "Expand", [floats(r, *shapes[0])], [np.array(shapes[1], "int64")], {}, None


def cumsum(r, opset):
    x = tensor(r, extents=(1, 2, 5, 8))
    attrs = {"exclusive": r.randint(0, 1), "reverse": r.randint(0, 1)}
    return "CumSum", [x], [r.randrange(x.ndim)], attrs, None


def layer_norm(r, opset):
    x = tensor(r)
    axis = r.randrange(-x.ndim, x.ndim)
    weights = [floats(r, *r.choice([x.shape[axis:], x.shape[-1:], (1,)])) for _ in range(2)]
    return "LayerNormalization", [x], weights[: r.randint(1, 2)], {"axis": axis}, None


def clip(r, opset):
    bounds = {name: r.uniform(-1, 1) for name in r.choice([[], ["min"], ["min", "max"]])}
    if opset < 11:
        return "Clip", [tensor(r)], [], bounds, None
    return "Clip", [tensor(r)], [np.float32(bound) for bound in bounds.values()], {}, None


def gemm(r, opset):
    attrs = {"transA": r.randint(0, 1), "transB": r.randint(0, 1)}
    attrs |= {"alpha": r.choice([1.0, 0.5]), "beta": r.choice([1.0, 0.0, -2.0])}
    a, b, c = floats(r, 2, 3), floats(r, 3, 4), floats(r, *r.choice([(), (4,), (2, 1), (2, 4)]))
    operands = [a.T if attrs["transA"] else a, b.T if attrs["transB"] else b, c]
    return "Gemm", operands[: r.randint(2 if opset >= 11 else 3, 3)], [], attrs, None


def matmul(r, opset):
    def operand(*matrix):
        batch = [r.choice([1, extent]) for extent in (3, 2, 4)][r.randint(0, 3) :]
        return floats(r, *batch, *matrix) if r.random() < 0.85 else floats(r, 5)

    return "MatMul", [operand(2, 5), operand(5, 3)], [], {}, None


def window(r, dilate):
    count = r.choice([1, 2, 2, 3])
    attrs = {name: r.choices([1, 2, 3], k=count) for name in ("kernel_shape", "strides")}
    if dilate:
        attrs["dilations"] = r.choices([1, 2], k=count)
    if r.random() < 0.4:
        attrs["auto_pad"] = r.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])
    else:
        attrs["pads"] = [r.randrange(size) for size in attrs["kernel_shape"] * 2]
    return floats(r, 2, 4, *r.choices(range(5, 9), k=count)), attrs


def conv(r, opset):
    (x, attrs), group = window(r, dilate=True), r.choice([1, 2, 4])
    size = attrs.pop("kernel_shape") if r.random() < 0.5 else attrs["kernel_shape"]
    weights = [floats(r, 4, 4 // group, *size), floats(r, 4)][: r.randint(1, 2)]
    attrs["group"] = group
    # The reference of onnx 1.18 gets `auto_pad` wrong, so it is given the padding spelled out.
    spelled_out = attrs | {"auto_pad": "NOTSET", "pads": pads_by_the_book(x, size, attrs)}
    inputs = dict(zip("xwb", [x, *weights], strict=False))
    node = make_node("Conv", list(inputs), ["y"], **spelled_out)
    return "Conv", [x], weights, attrs, ReferenceEvaluator(node).run(None, inputs)[0]


def conv_transpose(r, opset):
    """The oracle stamps the filter on the result, once for each element."""
    count, group = r.randint(1, 3), r.choice([1, 2])
    size, strides, gaps = (r.choices([1, 2, 3], k=count) for _ in range(3))
    x, w = floats(r, 2, 4, *r.choices([3, 4], k=count)), floats(r, 4, 3, *size)
    pads, extras = r.choices([0, 1], k=2 * count), [r.randrange(n) for n in strides]
    full = (np.array(x.shape[2:]) - 1) * strides + (np.array(size) - 1) * gaps + 1 + extras
    y = np.zeros((2, 3 * group, *full), "float32")
    for channel, *at in np.ndindex(x.shape[1:]):
        axes = zip(at, strides, size, gaps, strict=True)
        cells = [slice(i * step, i * step + (n - 1) * gap + 1, gap) for i, step, n, gap in axes]
        first = channel // (4 // group) * 3
        y[:, first : first + 3, *cells] += np.multiply.outer(x[:, channel, *at], w[channel])
    kept = [slice(pads[i], n - pads[count + i]) for i, n in enumerate(full)]
    attrs = {"strides": strides, "dilations": gaps, "pads": pads, "output_padding": extras}
    return "ConvTranspose", [x], [w], attrs | {"group": group}, y[..., *kept]


def resize(r, opset):
    x, mode = (
        floats(r, 1, 2, r.randint(2, 7), r.randint(2, 7)),
        r.choice(["nearest", "linear", "cubic"]),
    )
    frames = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
    attrs = {"mode": mode, "coordinate_transformation_mode": r.choice(frames)}
    nothing = np.zeros(0, "float32")
    settings = [nothing, nothing, np.array([1, 2, *r.choices([2, 4, 8, 16], k=2)])]
    if mode == "nearest":  # At a tie, the reference's rounding errors decide.
        attrs["nearest_mode"] = r.choice(
            ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
        )
        x = floats(r, 1, 2, *r.choices([2, 4, 8], k=2))
    elif opset >= 18:
        attrs["antialias"] = r.randint(0, 1)
    if r.random() < 0.5 and "align_corners" not in attrs.values():
        settings = [nothing, np.array([1, 1, *r.choices([1, 2, 4, 2.5], k=2)], "float32")]
    return "Resize", [x], settings, attrs, None


def einsum(r, opset):
    extents = dict(zip("abcde", r.choices([1, 2, 3], k=5), strict=True))
    terms = ["".join(r.sample("abcde", r.randint(1, 4))) for _ in range(r.randint(1, 2))]
    letters = sorted(set("".join(terms)))
    equation = f"{','.join(terms)}->{''.join(r.sample(letters, r.randint(0, len(letters))))}"
    operands = [floats(r, *map(extents.get, term)) for term in terms]
    return "Einsum", operands, [], {"equation": equation}, np.einsum(equation, *operands)


def pads_by_the_book(x, kernel_shape, attrs):
    """Give the `pads` that ONNX's specification says `auto_pad` stands for."""
    count, mode = len(kernel_shape), attrs.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        return attrs.get("pads", [0] * 2 * count)
    axes = x.shape[2:], kernel_shape, attrs["strides"], attrs.get("dilations", [1] * count)
    totals = [
        max(0, (math.ceil(extent / step) - 1) * step + (size - 1) * gap + 1 - extent)
        for extent, size, step, gap in zip(*axes, strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if mode == "SAME_UPPER" else more + less


def pool(r, opset):
    op = r.choice(["MaxPool", "AveragePool"])
    x, attrs = window(r, dilate=opset >= (10 if op == "MaxPool" else 19))
    if opset >= 10:
        attrs["ceil_mode"] = int(r.random() < 0.7)
    if op == "AveragePool":
        attrs["count_include_pad"] = r.randint(0, x.ndim < 5 or "dilations" not in attrs)
    return op, [x], [], attrs, pool_by_the_book(op, x, **attrs)


def pool_by_the_book(op, x, kernel_shape, ceil_mode=0, **attrs):
    """Pool cell by cell, from the formulas in ONNX's specification."""
    count, strides, places = len(kernel_shape), attrs["strides"], []
    pads, gaps = pads_by_the_book(x, kernel_shape, attrs), attrs.get("dilations", [1] * count)
    for i, extent in enumerate(x.shape[2:]):
        span, step, head, tail = (kernel_shape[i] - 1) * gaps[i] + 1, strides[i], *pads[i::count]
        rounded = math.ceil if ceil_mode and "auto_pad" not in attrs else math.floor
        starts = [n * step - head for n in range(rounded((extent + head + tail - span) / step + 1))]
        cells = [range(start, start + span, gaps[i]) for start in starts if start < extent]
        places.append(
            [
                ([c for c in cs if 0 <= c < extent], sum(c < extent + tail for c in cs))
                for cs in cells
            ]
        )
    result = np.empty((*x.shape[:2], *map(len, places)), "float32")
    for index in np.ndindex(result.shape[2:]):
        inside, padded = zip(*[axis[i] for axis, i in zip(places, index, strict=True)], strict=True)
        cells = np.stack([x[:, :, *cell] for cell in itertools.product(*inside)])
        divisor = math.prod(padded) if attrs.get("count_include_pad") else len(cells)
        result[:, :, *index] = cells.max(0) if op == "MaxPool" else cells.sum(0) / divisor
    return result


@pytest.mark.parametrize(
    "draw",
    [
        *[unsqueeze, squeeze, flatten, reduction, softmax, clip, gemm, matmul, conv, pool],
        *[gather, gather_elements, slice_, pad, expand, cumsum, layer_norm],
        *[conv_transpose, resize, einsum],
    ],
)
def test_agreement(draw, model_of):
    """The oracle is onnx.reference, unless a case brings its own expected value."""
    r = random.Random(0)
    for _ in range(300 if draw is pool else 60):
        first = {gather_elements: 11, cumsum: 11, layer_norm: 17, resize: 11, einsum: 12}.get(
            draw, 9
        )
        opset = r.choice([*OPSETS, 19, 22] if draw is pool else OPSETS[OPSETS.index(first) :])
        op, operands, settings, attrs, expected = draw(r, opset)
        inputs = {f"x{i}": x for i, x in enumerate(operands)}
        weights = {f"w{i}": x for i, x in enumerate(settings)}
        node = make_node(op, [*inputs, *weights], ["y"], **attrs)
        model = model_of([node], inputs, weights, opset)
        if expected is None:
            [expected] = ReferenceEvaluator(model).run(None, inputs)
        where = f"{op} {attrs} at opset {opset} on {[x.shape for x in operands]}, {settings}"
        found = mt.evaluate(from_onnx(model), inputs=inputs)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=where, strict=True)
