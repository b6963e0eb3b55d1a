"""The ops that only move data, and so take any dtype."""

import itertools

import numpy as np
from hypothesis import strategies as st

from specs.common import EMPTY, MATRICES, SMALL_WIDTHS, strided_matrices
from specs.spec import Args, OpSpec
from support import dtypes
from support.strategies import shapes

_ROW_COUNTS = (1, 5, 2053)
_PIECE_WIDTHS = ([1, 1], [1, 1, 1], [1, 1, 1, 1], [3, 1], [2, 0, 5, 1], [40, 70])
_PAIR = "[a(2, 3), a(2, 3)]"


def _concat_samples(make):
    for rows, widths in itertools.product(_ROW_COUNTS, _PIECE_WIDTHS):
        yield Args([make(rows, width) for width in widths], 1)
    yield Args([make(3, 700), make(1, 700), make(9, 700)], 0)
    yield Args([make(3, 2) for _ in range(70)], 1)
    for x in strided_matrices(make):
        yield Args([x, x], 1)


def _small_concat_samples(make):
    for width in SMALL_WIDTHS:
        yield Args([make(19, width), make(19, 0), make(19, 2 * width)], 1)
        yield Args([make(2, width) for _ in range(35)], 1)
    yield Args([make(301, 3), make(301, 1)], 1)


def concat_offset(shapes, axis=0):
    starts = itertools.accumulate((shape[axis] for shape in shapes[:-1]), initial=0)
    rank = len(shapes[0])
    return [tuple(start * (i == axis % rank) for i in range(rank)) for start in starts]


def _split_samples(make):
    for rows, widths in itertools.product(_ROW_COUNTS, _PIECE_WIDTHS):
        yield Args(make(rows, sum(widths)), np.cumsum(widths[:-1]), 1)
    yield Args(make(12, 700), 3)
    yield Args(make(3, 140), 70, 1)
    for x in strided_matrices(make):
        yield Args(x, [2], 1)


def _small_split_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make(19, 3 * width), [width], 1)
        yield Args(make(2, 35 * width), 35, 1)
    yield Args(make(257, 48), [16], 1)


def _fill_samples(make):
    for length in (1, 67, 20011):
        yield Args((length,), make())
    for rows, width in itertools.product(_ROW_COUNTS, (3, 40)):
        yield Args((rows, width), make(width))


def _small_fill_samples(make):
    for width in SMALL_WIDTHS:
        yield Args((19, width), make())
        yield Args((19, width), make(width))


def _tile_samples(make):
    for rows, width in itertools.product(_ROW_COUNTS, (1, 3, 40)):
        yield Args(make(rows, width), (2, 3))
    yield Args(make(2, 3, 1, 4, 3), (2, 1, 3, 2, 2))
    for x in strided_matrices(make):
        yield Args(x, 1)


def _transpose_samples(make):
    yield Args(make(2, 2053, 3), (0, 2, 1))
    for shape in MATRICES:
        yield Args(make(*shape))


def _small_transpose_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make(19, width))
    yield Args(make(2, 33, 35), (0, 2, 1))
    yield Args(make(301, 3))


def _draw_transpose(draw, make):
    shape = draw(shapes(max_items=10000))
    axes = [axis - draw(st.sampled_from([0, len(shape)])) for axis in range(len(shape))]
    return Args(make(*shape), draw(st.none() | st.permutations(axes)))


def _small_pad_samples(make):
    for width in SMALL_WIDTHS:
        yield Args(make(19, width), (1, 2))
    yield Args(make(257, 35), ((0, 0), (1, 2)))


def _draw_pad(draw, make):
    shape = draw(shapes(min_rank=1, max_rank=4, max_items=500))
    width = st.sampled_from([0, 0, 0, 1, 2, 5])
    pair = st.tuples(width, width)
    pad_width = draw(width | pair | st.tuples(*[pair] * len(shape)))
    values = make(*draw(st.sampled_from([(), (2,), (len(shape), 1), (len(shape), 2)])))
    return Args(make(*shape), pad_width, constant_values=values)


def pad_stack(arrays, fill_value=0, *, side="right"):
    arrays = [np.asarray(x) for x in arrays]
    shape = np.max([x.shape for x in arrays], axis=0).astype(int)
    result = np.full((len(arrays), *shape), fill_value, np.result_type(*arrays))
    for i, x in enumerate(arrays):
        starts = shape - x.shape if side == "left" else 0 * shape
        result[(i, *map(slice, starts, starts + x.shape))] = x
    return result


def _draw_pad_stack(draw, make):
    rank = draw(st.integers(1, 3))
    listed = draw(st.lists(shapes(rank, rank, max_items=200), min_size=1, max_size=4))
    side = draw(st.sampled_from(["left", "right"]))
    return Args([make(*shape) for shape in listed], make(), side=side)


SPECS = [
    OpSpec(
        "pad_stack",
        pad_stack,
        dtypes.MOVEMENT,
        example=lambda make: Args([make(37, 3), make(5, 4)], make()),
        fuzzed=["[a(2, 3), a(1, 4)], 1, side='left', out=a(2, 2, 4)"],
        operands=["*arrays"],
        empty_samples=lambda make: [Args([make(*EMPTY), make(0, 2, 5)])],
        drawn=_draw_pad_stack,
    ),
    OpSpec(
        "flip",
        lambda x, axis=None: np.flip(x, axis).copy(),
        dtypes.MOVEMENT,
        lambda make: [Args(make(*shape), 1) for shape in MATRICES[2:]],
        example=lambda make: Args(make(37, 4), 1),
        fuzzed=["a(2, 3), (0, 1), out=a(2, 3)", "a(2, 3)"],
        empty_samples=lambda make: [Args(make(*EMPTY))],
        overlapping={"whole": lambda a, b: Args(a)},
    ),
    OpSpec(
        "broadcast_to",
        lambda x, shape: np.broadcast_to(x, shape).copy(),
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 1), (2, 37, 4)),
        fuzzed=["a(3), (2, 3), out=a(2, 3)", "a(2, 1), (4, 2, 3)"],
        empty_samples=lambda make: [Args(make(3), EMPTY)],
        overlapping={"row": lambda a, b: Args(a[0], a.shape)},
    ),
    OpSpec(
        "squeeze",
        np.squeeze,
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 1, 4), 1),
        fuzzed=["a(2, 1, 3), 1", "a(1, 3)"],
        returns="a view",
    ),
    OpSpec(
        "expand_dims",
        np.expand_dims,
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 4), 1),
        fuzzed=["a(2, 3), (0, -1)"],
        returns="a view",
    ),
    OpSpec(
        "concat",
        np.concatenate,
        dtypes.MOVEMENT,
        _concat_samples,
        example=lambda make: Args([make(37, 3), make(37, 1)], 1),
        fuzzed=[f"{_PAIR}, 1, out=a(2, 6)", f"{_PAIR}, axis=None, dtype='f8'"],
        operands=["*arrays"],
        small_samples=_small_concat_samples,
        empty_samples=lambda make: [Args([make(*EMPTY)] * 2, -1)],
        casts_into_out=True,
    ),
    OpSpec(
        "stack",
        np.stack,
        dtypes.MOVEMENT,
        example=lambda make: Args([make(37, 2), make(37, 2)], -1),
        fuzzed=[f"{_PAIR}, 1, out=a(2, 2, 3)", f"{_PAIR}, dtype='f8'"],
        operands=["*arrays"],
        empty_samples=lambda make: [Args([make(*EMPTY)] * 2, 1)],
        casts_into_out=True,
    ),
    OpSpec(
        "concat_offset",
        concat_offset,
        dtypes.MOVEMENT,
        example=lambda make: Args([(2, 3), (2, 5)], 1),
        fuzzed=["[(2, 3), (2, 5)], 1"],
        operands=[],
        returns="shapes",
    ),
    OpSpec(
        "split",
        np.split,
        dtypes.MOVEMENT,
        _split_samples,
        example=lambda make: Args(make(37, 4), [3], 1),
        fuzzed=["a(2, 6), 3, 1", "a(6, 2), [1, 4]"],
        small_samples=_small_split_samples,
        empty_samples=lambda make: [Args(make(*EMPTY), 3, -1)],
    ),
    OpSpec(
        "constant",
        np.array,
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 4)),
        fuzzed=["a(2, 3), 'f4', device='cpu'", "[[1, 2], [3, 4]]"],
        operands=[],
        returns="a read-only array",
    ),
    OpSpec(
        "fill",
        np.full,
        dtypes.MOVEMENT,
        _fill_samples,
        example=lambda make: Args((37, 4), make(4)),
        fuzzed=["(2, 3), a(3), None, device='cpu', out=a(2, 3)", "(2, 3), 1.5, 'f4'"],
        operands=[],
        small_samples=_small_fill_samples,
        empty_samples=lambda make: [Args(EMPTY, [1, 2, 3])],
    ),
    OpSpec(
        "zeros_like",
        np.zeros_like,
        dtypes.MOVEMENT,
        lambda make: [Args(make(1031))],
        example=lambda make: Args(make(37, 4)),
        fuzzed=["a(2, 3), 'f4', device='cpu'"],
        empty_samples=lambda make: [Args(make(*EMPTY))],
    ),
    OpSpec(
        "tile",
        np.tile,
        dtypes.MOVEMENT,
        _tile_samples,
        example=lambda make: Args(make(37, 2), (2, 3)),
        fuzzed=["a(2, 3), (2, 2), out=a(4, 6)", "a(2, 3), (2, 2)"],
        small_samples=lambda make: [Args(make(19, width), (2, 3)) for width in SMALL_WIDTHS],
        empty_samples=lambda make: [Args(make(*EMPTY), (2, 2, 2))],
    ),
    OpSpec(
        "reshape",
        lambda x, shape: np.reshape(x, shape),
        dtypes.MOVEMENT,
        example=lambda make: Args(make(37, 4), -1),
        fuzzed=["a(2, 6), (3, -1)"],
        empty_samples=lambda make: [Args(make(*EMPTY), (2, -1, 3))],
        returns="a view",
    ),
    OpSpec(
        "transpose",
        lambda x, axes=None: np.transpose(x, axes).copy(),
        dtypes.MOVEMENT,
        _transpose_samples,
        example=lambda make: Args(make(37, 2, 3), (2, 0, 1)),
        fuzzed=["a(2, 3, 4), (2, 0, 1), out=a(4, 2, 3)", "a(2, 3)"],
        small_samples=_small_transpose_samples,
        empty_samples=lambda make: [Args(make(*EMPTY))],
        drawn=_draw_transpose,
        overlapping={"whole": lambda a, b: Args(a)},
    ),
    OpSpec(
        "pad",
        np.pad,
        dtypes.MOVEMENT,
        lambda make: [Args(make(*shape), (1, 2), constant_values=make(2)) for shape in MATRICES],
        example=lambda make: Args(make(37, 4), (1, 2), constant_values=make(1)),
        fuzzed=[
            "a(2, 3), 1, 'constant', constant_values=1, out=a(4, 5)",
            "a(2, 3), ((1, 0), (2, 1)), constant_values=(1, 2)",
            "a(2, 3), ((1, 0), (2, 7)), 'reflect'",
        ],
        small_samples=_small_pad_samples,
        empty_samples=lambda make: [Args(make(*EMPTY), ((0, 0), (1, 2), (0, 1)))],
        drawn=_draw_pad,
        overlapping={
            "column": lambda a, b: Args(a[:, :3], ((0, 0), (1, 0)), constant_values=b[0, :1])
        },
    ),
]
