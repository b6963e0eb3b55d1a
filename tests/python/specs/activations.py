"""The activations of neural networks."""

import numpy as np
from hypothesis import strategies as st

from specs.common import (
    EMPTY,
    MATRICES,
    SMALL_WIDTHS,
    activated,
    broadcast_from,
    promoted,
    strided_matrices,
)
from specs.elementwise import unary
from specs.spec import Args, OpSpec
from support import devices, dtypes
from support.checks import Estimate
from support.strategies import shapes

SIGMOID_RELATIVE_ERROR = {"float32": 2e-6, "float64": 1e-13}


def relu(x, *, alpha=0.0, clip=None):
    dtype, x, clip = promoted(x, clip)
    alpha = np.asarray(alpha).astype(x.dtype)
    y = np.where(x <= 0, np.where(alpha == 0, 0, alpha * x), x)
    return np.asarray(y if clip is None else np.minimum(y, clip)).astype(dtype)


def _relu_forms(make, shapes):
    for rows, width in shapes:
        x = make(rows, width)
        yield Args(x)
        if make.dtype in dtypes.FLOATS:
            yield Args(x, alpha=0.1, clip=6)
            yield Args(x, alpha=make(width))


def _draw_relu(draw, make):
    shape = draw(shapes())
    options = {"clip": draw(st.sampled_from([None, 1, 6]))}
    if make.dtype in dtypes.FLOATS:
        options["alpha"] = draw(st.sampled_from([0.0, 0.1, 1, 2.5, -0.5]))
        if draw(st.booleans()):
            options["alpha"] = make(*shape[-1:])
    return Args(make(*shape), **options)


def clip(x, min=None, max=None):
    dtype, x, min, max = promoted(x, min, max)
    # Unlike numpy.clip, this says which of two equal zeros stays.
    if min is not None:
        x = np.where((x < min) | np.isnan(min), min, x)
    if max is not None:
        x = np.where((x > max) | np.isnan(max), max, x)
    return x.astype(dtype)


def _clip_samples(make):
    for rows, width in MATRICES:
        yield Args(make(rows, width), make(), make())
        yield Args(make(rows, width), make(width), make(rows, 1))


def _draw_clip(draw, make):
    shape = draw(shapes())
    bounds = [draw(st.sampled_from([None, (), (), broadcast_from(draw, shape)])) for _ in range(2)]
    return Args(make(*shape), *(None if bound is None else make(*bound) for bound in bounds))


def _clip_in_place(x, other):
    yield Args(x, -1, 1)
    if devices.on_host():  # A bound is a host value.
        yield Args(other, None, x)


def sigmoid(x):
    dtype, x = promoted(x)
    wide = x.astype(np.float64)
    power = np.exp(-np.abs(wide))
    exact = np.where(wide < 0, power, 1) / (1 + power)
    error = SIGMOID_RELATIVE_ERROR[x.dtype.name] * exact + np.finfo(x.dtype).smallest_subnormal
    return Estimate(np.asarray(exact), np.where(np.isinf(x), 0, error), dtype)


def hard_sigmoid(x, alpha=1 / 6, beta=0.5):
    dtype, x = promoted(x)
    alpha, beta = (float(x.dtype.type(value)) for value in (alpha, beta))
    product, info = alpha * x.astype(np.float64), np.finfo(x.dtype)
    error = 2 * info.eps * (np.minimum(np.abs(product), 2 + abs(beta)) + abs(beta))
    error = np.where(np.isinf(x), 0, error + info.smallest_subnormal)
    return Estimate(np.asarray(np.clip(product + beta, 0, 1)), error, dtype)


def _draw_hard_sigmoid(draw, make):
    alpha, beta = draw(st.sampled_from([1 / 6, 0.2, -2, 0])), draw(st.sampled_from([0.5, 0, 0.6]))
    return Args(make(*draw(shapes())), alpha, beta)


def hard_swish(x):
    dtype, x = promoted(x)
    return activated(x.astype(np.float64), 0, "hard_swish", x.dtype, dtype)


SPECS = [
    OpSpec(
        "relu",
        relu,
        dtypes.REAL,
        lambda make: [*_relu_forms(make, MATRICES), *map(Args, strided_matrices(make))],
        example=lambda make: Args(make(37, 4)),
        fuzzed=["a(2, 3), alpha=0.5, clip=6, out=a(2, 3)", "a(2, 2), alpha=[0.5, 2]"],
        small_samples=lambda make: _relu_forms(make, [(19, width) for width in SMALL_WIDTHS]),
        empty_samples=lambda make: [Args(make(*EMPTY), alpha=[1, 2, 3])],
        drawn=_draw_relu,
        overlapping={"slopes": lambda a, b: Args(a, alpha=b[0], clip=b[-1, -1, ...])},
        in_place=lambda x, other: [Args(x, alpha=0.5), Args(x, alpha=other[0])],
    ),
    OpSpec(
        "clip",
        clip,
        dtypes.REAL,
        _clip_samples,
        example=lambda make: Args(make(37, 4), make(4), make(37, 1)),
        fuzzed=["a(2, 3), 0, 6, a(2, 3)", "a(2, 3), a(3), a(2, 1)"],
        small_samples=lambda make: [Args(make(19, n), make(), make()) for n in SMALL_WIDTHS],
        empty_samples=lambda make: [Args(make(*EMPTY), 0, 1)],
        drawn=_draw_clip,
        promotes=True,
        overlapping={"bounds": lambda a, b: Args(a, b[0], b)},
        in_place=_clip_in_place,
    ),
    unary("sigmoid", sigmoid, dtypes.FLOATS),
    unary(
        "hard_sigmoid",
        hard_sigmoid,
        dtypes.FLOATS,
        example=lambda make: Args(make(37, 4), 0.2),
        fuzzed=["a(2, 3), 0.2, 0.5, out=a(2, 3)", "a(2, 3)"],
        drawn=_draw_hard_sigmoid,
    ),
    unary("hard_swish", hard_swish, dtypes.FLOATS),
]
