"""matmul: broadcasting, vectors, empty arrays, views and memory."""

import itertools

import numpy as np
import pytest

import opkiln as ok
from support import devices, dtypes, layouts, memory
from support.calls import Call, launched_kernels
from support.checks import assert_result, raises_from
from support.dtypes import random_array

SHAPES = {
    "vectors": [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((5, 7), (7,)),
        ((7,), (2, 3, 7, 5)),
        ((2, 5, 7), (7,)),
    ],
    "broadcast": [
        ((2, 3, 5, 7), (7, 40)),
        ((5, 7), (2, 3, 7, 40)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((1, 1, 5, 7), (1, 7, 4)),
        ((2, 1, 2, 1, 2, 1, 2, 1, 2, 3, 2), (2, 1, 2, 1, 2, 1, 2, 1, 2, 3)),
    ],
    "side-by-side": [((9, 7), (5, 7, 1)), ((1, 9, 7), (2, 3, 7, 4)), ((40, 7), (3, 7, 31))],
    "no-terms": [((0,), (0,)), ((5, 0), (0, 3)), ((5, 0), (2, 0, 3)), ((2, 5, 0), (2, 0, 3))],
    "empty": [((0, 7), (7, 3)), ((5, 7), (7, 0)), ((0, 5, 7), (7, 3)), ((1, 5, 7), (0, 7, 3))],
}


@pytest.mark.work_groups
@pytest.mark.parametrize("kind", SHAPES)
def test_shapes_are_numpys(device, threads, rng, kind):
    for shapes in SHAPES[kind]:
        call = Call("matmul", *(random_array(rng, shape, "f4") for shape in shapes))
        call.check()
        call.check_between_sentinels()


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("shapes", [((13, 9), (9, 37)), ((3, 13, 9), (3, 9, 37))], ids=str)
def test_any_two_views_give_their_logical_values(isa, rng, dtype, shapes):
    views = [layouts.dense, layouts.backwards, layouts.sliced, layouts.stepped, layouts.broadcast]
    views += [lambda x: x.mT.copy().mT, lambda x: x[..., ::-1, :]]
    a, b = (random_array(rng, shape, dtype) for shape in shapes)
    for left, right in itertools.product(views, repeat=2):
        Call("matmul", left(a), right(b)).check()


def test_rows_with_gaps_are_read_in_place():
    a, b = (layouts.sliced(np.ones((3, 64, 64), "f4")) for _ in range(2))
    assert launched_kernels(Call("matmul", a, b).explain()) == ["matmul.tiles"]


def test_nan_and_infinities_reach_only_their_rows_and_columns(device):
    a, b = np.ones((2, 13, 9), "f4"), np.ones((2, 9, 37), "f4")
    a[0, 3, 8], b[1, 0, 36], a[1, 12, 0] = np.nan, np.inf, 0
    with np.errstate(invalid="ignore"):
        Call("matmul", a, b).check(np.einsum("bmk,bkn->bmn", a, b))


@pytest.mark.parametrize(
    "shapes",
    [((), (3,)), ((3,), ()), ((3,), (4,)), ((2, 3), (2, 3)), ((2, 3, 4), (3, 4, 5))],
    ids=str,
)
def test_shapes_that_cannot_be_multiplied_are_named(device, shapes):
    with raises_from("matmul", ValueError, *shapes):
        Call("matmul", *(np.ones(shape, "f4") for shape in shapes)).run()


@pytest.mark.no_asan
def test_a_matrix_is_not_copied_for_each_of_a_batch():
    weights, x = np.ones((1024, 1024), "f4"), np.ones((64, 1024, 4), "f4")
    assert memory.peak_growth(lambda: ok.matmul(weights, x)) < 30 << 20
    assert (ok.matmul(weights, x) == 1024).all()


@pytest.mark.arithmetic
@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_either_operand_may_be_a_transposed_view(device, threads, rng, dtype):
    for m, k, n in [(1, 67, 37), (37, 67, 1), (37, 300, 70), (3, 4, 2)]:
        a, b = (dtypes.random_array(rng, (2, *shape), dtype) for shape in [(m, k), (k, n)])
        views = [devices.placed(x.mT.copy()).mT for x in (a, b)]
        expected = Call("matmul", a, b).expected()
        for pair in [views, (views[0], devices.placed(b)), (devices.placed(a), views[1])]:
            assert_result(devices.fetched(ok.matmul(*pair)), expected)


def test_a_product_of_bools_does_not_wrap(device):
    ones = np.ones((2, 256), bool)
    Call("matmul", ones, ones.T.copy()).check(np.ones((2, 2), bool))
