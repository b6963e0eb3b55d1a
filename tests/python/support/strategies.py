"""Hypothesis strategies for shapes, axes and operands."""

import math

import numpy as np
from hypothesis import strategies as st

from support import devices, dtypes, layouts

# Mostly short, with some on each side of a vector width. Zero is rare: it empties the array.
lengths = st.sampled_from([1, 2, 3, 4, 5] * 4 + [0, 7, 8, 9, 15, 16, 17, 31, 32, 33, 67])
movement_dtypes = st.sampled_from(dtypes.MOVEMENT)


@st.composite
def computed_dtypes(draw, candidates):
    """One of `candidates` in which the test's device computes."""
    return draw(st.sampled_from(devices.tried(candidates)))


arithmetic_dtypes = computed_dtypes(dtypes.ARITHMETIC)


@st.composite
def shapes(draw, min_rank=0, max_rank=5, max_items=3000):
    shape = draw(st.lists(lengths, min_size=min_rank, max_size=max_rank))
    while math.prod(max(n, 1) for n in shape) > max_items:
        shape[shape.index(max(shape))] //= 2
    return tuple(shape)


def axes(rank):
    return st.integers(-rank, rank - 1)


def layouts_for(dtype):
    """Any layout, but often the dense one that the vector kernels need."""
    return st.just(layouts.dense) | st.sampled_from(layouts.available_for(dtype))


@st.composite
def operands(draw, shape, dtype):
    """Seeded values in any layout."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    return draw(layouts_for(dtype))(dtypes.random_array(rng, shape, dtype))


@st.composite
def arrays(draw, shapes=shapes(), dtypes=movement_dtypes):  # noqa: B008
    """One operand of any shape and dtype."""
    return draw(operands(draw(shapes), draw(dtypes)))


@st.composite
def same_shape_arrays(draw, dtypes=movement_dtypes, *, mixed=False, max_count=6):
    """Operands of one shape, and of one dtype unless `mixed`."""
    shape, dtype = draw(shapes()), draw(dtypes)
    count = draw(st.integers(1, max_count))
    return [draw(operands(shape, draw(dtypes) if mixed else dtype)) for _ in range(count)]


@st.composite
def joinable_arrays(draw, dtypes=movement_dtypes, *, mixed=False):
    """Operands and the one axis on which their shapes may differ."""
    shape, dtype = list(draw(shapes(min_rank=1, max_items=1000))), draw(dtypes)
    axis = draw(axes(len(shape)))
    parts = []
    for length in draw(st.lists(lengths, min_size=1, max_size=6)):
        shape[axis] = length
        parts.append(draw(operands(tuple(shape), draw(dtypes) if mixed else dtype)))
    return parts, axis
