"""max_pool2d and avg_pool2d: channel counts, global pools, ties and special values."""

import itertools

import numpy as np
import pytest

from specs import SPECS
from support import dtypes
from support.calls import Call
from support.dtypes import random_array, special_floats

pytestmark = [pytest.mark.arithmetic, pytest.mark.work_groups]

CHANNELS = [*range(1, 18), 31, 33, 64, 67, 131]

floats = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
pools_and_dtypes = pytest.mark.parametrize(
    ("op", "dtype"),
    [(op, dtype) for op in ("max_pool2d", "avg_pool2d") for dtype in SPECS[op].dtypes],
    ids=str,
)


def check_max_pool(x, *geometry):
    values, indices = Call("max_pool2d", x, *geometry, return_indices=True).expected()
    Call("max_pool2d", x, *geometry).check(values)
    Call("max_pool2d", x, *geometry, return_indices=True).check((values, indices))


@pools_and_dtypes
def test_every_channel_count_stays_inside_out(device, rng, op, dtype):
    for channels in CHANNELS:
        x = random_array(rng, (1, 4, 37 if channels < 16 else 9, channels), dtype)
        for geometry in [(2,), (3, 2, "same"), (3, 1, 1), (x.shape[1:3],)]:
            Call(op, x, *geometry).check_between_sentinels(channels)


@pools_and_dtypes
def test_global_pools_over_many_pixels(device, threads, rng, op, dtype):
    for size, channels in [
        ((16, 16), 17),
        ((1, 257), 67),
        ((19, 27), 5),
        ((33, 32), 1),
        ((70, 61), 3),
    ]:
        Call(op, random_array(rng, (2, *size, channels), dtype), size).check()


@pytest.mark.parametrize("dtype", dtypes.REAL, ids=str)
def test_the_first_of_equal_maxima_gives_the_index(device, rng, dtype):
    for channels in (1, 3, 16, 67):
        x = rng.integers(0, 3, (2, 7, 9, channels)).astype(dtype)
        check_max_pool(x, 3, 2, 1)
        check_max_pool(x, (7, 9))


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4"])
def test_indices_are_exact_past_what_the_dtype_can_count(device, dtype):
    x = np.zeros((1, 301, 301, 2), dtype)
    x[0, 300, 299, 0] = x[0, 299, 300, 1] = 1
    check_max_pool(x, 301)
    check_max_pool(x, 2, 299)


@floats
@pytest.mark.parametrize("channels", [1, 3, 19])
class TestSpecialValues:
    def test_the_first_zero_gives_its_sign(self, device, threads, rng, dtype, channels):
        x = rng.choice(np.array([0.0, -0.0, -1, -1], dtype), (4, 19, 23, channels))
        for geometry in [(2,), (3, 1, 1), (3, 2, "same"), ((19, 23),)]:
            check_max_pool(x, *geometry)

    def test_a_nan_at_each_position_beats_infinity(self, device, dtype, channels):
        x = np.full((9, 9, channels), np.inf, dtype)
        x[np.arange(9), np.arange(9)] = np.nan
        x = x.reshape(9, 3, 3, channels)
        for images in (x, np.tile(x, (1, 1, 7, 1))):
            nans = np.full((9, 1, images.shape[2] // 3, channels), np.nan, dtype)
            Call("max_pool2d", images, 3).check(nans)
            Call("avg_pool2d", images, 3).check(nans)
            check_max_pool(images, 3)

    def test_one_nan_reaches_a_global_pool_from_anywhere(self, device, threads, dtype, channels):
        x = np.ones((9, 23 * 29, channels), dtype)
        x[np.arange(9), np.linspace(0, 23 * 29 - 1, 9, dtype=int), -1] = np.nan
        x = x.reshape(9, 23, 29, channels)
        check_max_pool(x, (23, 29))
        Call("avg_pool2d", x, (23, 29)).check()

    def test_any_mixture_keeps_the_first_nan_or_maximum(self, device, rng, dtype, channels):
        x = rng.choice(special_floats(dtype), (2, 9, 21, channels))
        for geometry in [(2,), (3, 1, 1), ((9, 21),)]:
            check_max_pool(x, *geometry)

    def test_infinities_reach_only_their_own_averages(self, device, rng, dtype, channels):
        x = random_array(rng, (2, 9, 21, channels), dtype)
        x.flat[::29], x.flat[::31] = np.inf, -np.inf
        for geometry, with_pad in itertools.product([(2,), (3, 1, 1)], [False, True]):
            Call("avg_pool2d", x, *geometry, count_include_pad=with_pad).check()


@pytest.mark.parametrize("dtype", dtypes.REAL, ids=str)
def test_padding_never_wins_a_maximum(device, dtype):
    for value in [np.iinfo(dtype).min] if dtype in dtypes.INTEGERS else [-np.inf, -20000]:
        x = np.full((1, 5, 7, 19), value, dtype)
        Call("max_pool2d", x, 3, 1, 1).check(x)
        check_max_pool(x, 3, 1, 2)
        check_max_pool(x, (5, 7))
