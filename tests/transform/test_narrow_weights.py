import pytest

import minitvm as mt
from minitvm import debug

x, image = mt.var("x", shape=(2, 3)), mt.var("image", shape=(1, 2, 3, 3))


def widened(*shape, dtype="int8", to="float32"):
    return mt.cast(mt.var("w", shape=shape, dtype=dtype), to)


def scale(*shape):
    return mt.var("s", shape=shape)


@pytest.mark.parametrize(
    ("program", "casts"),
    [
        (mt.nn.dense(x, widened(3, 3)), 0),
        (mt.nn.dense(x, widened(3, 3, dtype="uint8") * scale(3, 1)), 0),
        (mt.nn.dense(mt.nn.dense(x, w := scale() * widened(3, 3)), w), 0),
        (mt.nn.conv2d(image, widened(4, 2, 2, 2)), 0),
        (mt.nn.batch_matmul(mt.expand_dims(x, 0), widened(1, 3, 3)), 0),
        (mt.nn.dense(x, widened(3, 3) * scale(3)), 1),  # It scales the columns.
        (mt.nn.dense(x, widened(3, 1) * scale(3, 3)), 1),
        (mt.nn.dense(x, widened(1, 3) * scale(3, 1)), 1),
        (mt.nn.conv2d(image, widened(4, 2, 2, 2) * scale()), 1),
        (mt.nn.dense(x, widened(3, 3, dtype="float64")), 1),
        (mt.nn.dense(x, widened(3, 3), out_dtype="float64"), 1),
        (mt.nn.dense(x, widened(3, 3, to="uint8"), out_dtype="float32"), 1),
    ],
)
def test_a_cast_goes_only_where_the_result_stays_the_same(program, casts):
    before = mt.IRModule.from_expr(program)
    after, args = mt.transform.KeepWeightsNarrow()(before), debug.random_inputs(before)
    assert str(after).count("cast(") == casts
    assert debug.same_value(mt.evaluate(before, *args), mt.evaluate(after, *args))
