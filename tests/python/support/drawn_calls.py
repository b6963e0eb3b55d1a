"""Hypothesis strategies for whole calls of the neural-network ops."""

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from support import dtypes, strategies
from support.calls import COMPUTES_ON, Call
from support.strategies import lengths, shapes
from support.windows import GeometryError

channel_counts = st.integers(1, 17) | st.sampled_from([24, 31, 32, 33, 48, 65, 67])
activations = st.sampled_from([None, None, "relu", "relu6", "hard_swish"])


def _broadcast_from(draw, shape):
    tail = shape[draw(st.sampled_from([0, 0, *range(len(shape) + 1)])) :]
    return tuple(draw(st.sampled_from([n, n, 1])) for n in tail)


def _binary(draw, make, dtype):
    shape = draw(shapes())
    return [make(_broadcast_from(draw, shape)) for _ in range(2)], {}


def _add_padded(draw, make, dtype):
    rows, widths = (
        draw(shapes(max_rank=3, max_items=200)),
        draw(st.lists(lengths, min_size=1, max_size=10)),
    )
    channels = draw(st.none() | lengths.map(lambda extra: max(widths) + extra))
    return [[make((*rows, width)) for width in widths], channels], {}


def _relu(draw, make, dtype):
    shape = draw(shapes())
    options = {"clip": draw(st.sampled_from([None, 1, 6]))}
    if dtype in dtypes.FLOATS:
        options["alpha"] = draw(st.sampled_from([0.0, 0.1, 1, 2.5, -0.5]))
        if draw(st.booleans()):
            options["alpha"] = make(shape[-1:])
    return [make(shape)], options


def _clip(draw, make, dtype):
    shape = draw(shapes())
    bounds = [draw(st.sampled_from([None, (), (), _broadcast_from(draw, shape)])) for _ in range(2)]
    return [make(shape), *(None if bound is None else make(bound) for bound in bounds)], {}


def _one_array(draw, make, dtype):
    return [make(draw(shapes()))], {}


def _hard_sigmoid(draw, make, dtype):
    alpha, beta = draw(st.sampled_from([1 / 6, 0.2, -2, 0])), draw(st.sampled_from([0.5, 0, 0.6]))
    return [make(draw(shapes())), alpha, beta], {}


def _softmax(draw, make, dtype):
    shape = draw(shapes(min_rank=1, max_items=10000))
    return [make(shape), draw(strategies.axes(len(shape)))], {}


def _transpose(draw, make, dtype):
    shape = draw(shapes(max_items=10000))
    axes = [axis - draw(st.sampled_from([0, len(shape)])) for axis in range(len(shape))]
    return [make(shape), draw(st.none() | st.permutations(axes))], {}


def _pad(draw, make, dtype):
    shape = draw(shapes(min_rank=1, max_rank=4, max_items=500))
    width = st.sampled_from([0, 0, 0, 1, 2, 5])
    pair = st.tuples(width, width)
    pad_width = draw(width | pair | st.tuples(*[pair] * len(shape)))
    values = make(draw(st.sampled_from([(), (2,), (len(shape), 1), (len(shape), 2)])))
    return [make(shape), pad_width], {"constant_values": values}


def _one_or_two(draw, values):
    one = st.sampled_from(values)
    return draw(one | st.tuples(one, one))


def _sliding(draw, max_padding):
    """Return the images' shape, a window and how it slides. The window nearly always fits."""
    window = _one_or_two(draw, [3, 2, 1, 3, 4, 5, 7])
    dilation = _one_or_two(draw, [1, 2, 3]) if draw(st.booleans()) else 1
    extents = np.broadcast_to((np.array(window) - 1) * np.array(dilation) + 1, 2).tolist()
    sides = [st.integers(0, max_padding(extent)) for extent in extents]
    pairs = [st.tuples(side, side) for side in sides]
    padding = draw(st.sampled_from(["valid", "same"]) | st.tuples(*sides) | st.tuples(*pairs))
    height, width = (
        (extent if padding == "valid" else 1 + extent // 2) + draw(st.integers(0, most))
        for extent, most in zip(extents, (8, 20), strict=True)
    )
    shape = (draw(st.integers(1, 2)), height, width, draw(channel_counts))
    stride = _one_or_two(draw, [1, 2, 1, 2, 3, 5])
    return shape, window, {"stride": stride, "padding": padding, "dilation": dilation}


def _pool(flag):
    def arguments(draw, make, dtype):
        shape, window, options = _sliding(draw, lambda extent: extent - 1)
        options |= {"ceil_mode": draw(st.booleans()), flag: draw(st.booleans())}
        return [make(shape), window], options

    return arguments


def _depthwise(draw, make, dtype):
    shape, window, options = _sliding(draw, lambda extent: min(extent + 1, 8))
    multiplier = draw(st.sampled_from([(), (), (), (1,), (2,), (3,)]))
    weights = make((*np.broadcast_to(window, 2), shape[3], *multiplier))
    bias = make((shape[3] * max(multiplier, default=1),)) if draw(st.booleans()) else None
    options["activation"] = draw(activations)
    return [make(shape), weights, bias], options


def _conv(draw, make, dtype):
    shape, window, options = _sliding(draw, lambda extent: min(extent + 1, 4))
    groups = draw(st.sampled_from([1, 1, 1, 2, 3]))
    depth, count = -(-shape[3] // groups), -(-draw(channel_counts) // groups) * groups
    x = make((*shape[:3], depth * groups))
    weights = make((*np.broadcast_to(window, 2), depth, count))
    bias = make((count,)) if draw(st.booleans()) else None
    return [x, weights, bias], options | {"groups": groups, "activation": draw(activations)}


def _linear(draw, make, dtype):
    shape, count = draw(shapes(min_rank=1)), draw(lengths)
    bias = make((count,)) if draw(st.booleans()) else None
    return [make(shape), make((shape[-1], count)), bias], {"activation": draw(activations)}


ARGUMENTS = {
    "transpose": _transpose,
    "pad": _pad,
    "add": _binary,
    "multiply": _binary,
    "add_padded": _add_padded,
    "relu": _relu,
    "clip": _clip,
    "softmax": _softmax,
    "max_pool2d": _pool("return_indices"),
    "avg_pool2d": _pool("count_include_pad"),
    "depthwise_conv2d": _depthwise,
    "conv2d": _conv,
    "linear": _linear,
    "sigmoid": _one_array,
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": _one_array,
}


@st.composite
def calls_and_results(draw, op, *, any_layout=False, mixed_with=()):
    """A valid call and its reference result. Operands are dense and of one dtype by default."""
    if mixed_with or op not in COMPUTES_ON:
        dtype = draw(st.sampled_from(mixed_with or dtypes.MOVEMENT))
    else:
        dtype = draw(strategies.computed_dtypes(COMPUTES_ON[op]))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))

    def make(shape):
        own = draw(st.sampled_from(mixed_with)) if mixed_with else dtype
        if any_layout:
            return draw(strategies.operands(shape, own))
        return dtypes.random_array(rng, shape, own)

    args, kwargs = ARGUMENTS[op](draw, make, dtype)
    call = Call(op, *args, **kwargs)
    try:
        return call, call.expected()
    except GeometryError:
        reject()
