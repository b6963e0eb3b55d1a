"""Sweeps over rows of a few items, where whole vectors are permuted and the last one is partial."""

import itertools

import numpy as np
import pytest

from support import devices, layouts
from support.calls import Call
from support.dtypes import dtype_of_size, random_bits

WIDTHS = range(1, 18)
COUNTS = range(1, 10)


@pytest.fixture(params=[1, 2, 3, 4, 5, 8, 12, 16], ids="{}-byte".format)
def dtype(request):
    return dtype_of_size(request.param)


def row_counts(rng):
    """Fewer rows than fill a vector, a few vectors, and enough to repay any set-up."""
    spans = [(1, 20), (20, 300), (1000, 4200)]
    if devices.PROFILE != "long" and not devices.on_host():
        spans = [spans[rng.integers(3)]]  # A device has one kernel for all three.
    return [int(rng.integers(*span)) for span in spans]


def width_lists(rng):
    """Equal widths in every count, all pairs of the narrowest, and random mixes."""
    yield from ([width] * count for width, count in itertools.product(WIDTHS, COUNTS))
    yield from map(list, itertools.product(range(1, 6), repeat=2))
    for count, widest in itertools.product(COUNTS[1:], [2, 4, 8, 17]):
        yield rng.integers(1, widest + 1, count).tolist()


def test_concat_of_narrow_rows(device, rng, dtype):
    for widths in width_lists(rng):
        for rows in row_counts(rng):
            arrays = [random_bits(rng, (rows, width), dtype) for width in widths]
            Call("concat", arrays, 1).check_between_sentinels(rows)


def test_split_into_narrow_rows(device, rng, dtype):
    for widths in width_lists(rng):
        for rows in row_counts(rng):
            x = random_bits(rng, (rows, sum(widths)), dtype)
            Call("split", x, np.cumsum(widths)[:-1].tolist(), 1).check()


def test_tile_of_narrow_rows(device, rng, dtype):
    for width, count in itertools.product(WIDTHS, COUNTS):
        for rows in row_counts(rng):
            x = random_bits(rng, (rows, width), dtype)
            Call("tile", x, (1, count)).check_between_sentinels(rows)


def test_stack_interleaves_planes(device, rng, dtype):
    for count in WIDTHS:
        for rows in row_counts(rng):
            planes = [random_bits(rng, (rows,), dtype) for _ in range(count)]
            Call("stack", planes, -1).check_between_sentinels(rows)


def test_fill_broadcasts_a_narrow_row_or_a_column(device, rng, dtype):
    for width in WIDTHS:
        for rows in row_counts(rng):
            for value_shape in [(width,), (rows, 1)]:
                value = random_bits(rng, value_shape, dtype)
                Call("fill", (rows, width), value).check_between_sentinels(rows)


def test_fill_of_every_short_length(device, rng, dtype):
    for length in [*range(140), 1023, 4097]:
        Call("fill", length, random_bits(rng, (), dtype)).check_between_sentinels(length)


@pytest.mark.parametrize(
    "layout", [layouts.sliced, layouts.backwards, layouts.transposed, layouts.broadcast]
)
def test_narrow_rows_that_are_not_dense(isa, rng, dtype, layout):
    for width in WIDTHS:
        rows = int(rng.integers(200, 1500))
        x = layout(random_bits(rng, (rows, width), dtype))
        Call("concat", [x, random_bits(rng, (rows, 1), dtype)], 1).check_between_sentinels(rows)
        Call("tile", x, (1, 1 + width % 3)).check_between_sentinels(rows)
        Call("split", x, [width // 2], 1).check()


def test_threads_do_not_overwrite_each_others_rows(isa, threads, rng, dtype):
    for width in WIDTHS:
        for rows in row_counts(rng):
            x = random_bits(rng, (rows, width), dtype)
            Call("concat", [x, x[:, :2].copy()], 1).check_between_sentinels(rows)
            Call("tile", x, (1, 3)).check_between_sentinels(rows)
            Call("fill", x.shape, x[0]).check_between_sentinels(rows)
            Call("split", x, [1], 1).check()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("step", [2, 3, -1, -2])
def test_stepped_rows_are_padded_and_joined(device, rng, dtype, step):
    for *rows, width in [(2111, 2), (701, 14), (3, 131, 5), (67, 64), (65, 255), (2, 70, 9, 3)]:
        x = rng.integers(1, 100, (*rows, width * abs(step))).astype(dtype)[..., ::step]
        Call("pad", x, 2).check(np.pad(x, 2))
        Call("concat", [x, x[::-1]], axis=-1).check(np.concatenate([x, x[::-1]], -1))
