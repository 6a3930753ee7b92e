"""How the elements of an operator's result depend on those of its inputs."""

from enum import IntEnum


class Pattern(IntEnum):
    """What fusion needs to know of an operator, from the easiest kind to fuse to the hardest.

    Take `nn.relu(add(nn.dense(%x, %w), %b))`. One element of the `nn.relu` needs one element of
    the `add`, which needs one element of the `nn.dense`. So both can be applied to each product
    as it is finished, and neither needs an array of its own. But one element of the `nn.dense`
    needs a whole row of `%x`, and each row is read many times. Whatever made `%x` stays outside,
    or else it would be computed many times too.

    The patterns are numbers so that `max` picks the hardest of several.
    """

    ELEMENTWISE = 0
    """Each element comes from the same place in the input: `exp` has `out[i] = exp(x[i])`."""

    BROADCAST = 1
    """The same, but an input may be stretched: `add` can have `out[i, j] = x[i, j] + y[j]`."""

    INJECTIVE = 2
    """Each element comes from one place, anywhere: `transpose` has `out[i, j] = x[j, i]`."""

    REDUCTION = 3
    """Each element comes from many, but none of those is used twice: `out[i] = sum(x[i, :])`."""

    ANCHOR = 4
    """Heavy work such as `nn.dense`, to whose result elementwise calls can be attached."""

    OPAQUE = 5
    """Nothing is known of it, so it is fused with nothing."""
