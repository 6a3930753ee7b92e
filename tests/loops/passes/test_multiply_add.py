from minitvm.loops.passes.multiply_add import join_multiply_adds


def test_the_step_of_a_sum_becomes_one_operation(product, after):
    lines = after(product(), join_multiply_adds)
    assert "total[0] = multiply_add(A[i, k], B[k, j], total[0])" in lines


def test_integers_and_other_arithmetic_round_as_before(product, elementwise):
    for kernel in product(dtype="int32"), elementwise(lambda A, i: A[0] + A[i] * A[i]):
        assert repr(join_multiply_adds(kernel)) == repr(kernel)
