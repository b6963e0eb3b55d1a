"""The general ops on the inputs with which PyTorch tests its own, compared with its results.

test_outside_suites.py does the same for convolutions, pools and activations.
"""

import math

import numpy as np
import pytest

import opkiln as ok

pytestmark = pytest.mark.long


def axis_of(x, dim):
    """PyTorch gives a 0-d tensor an axis 0, and takes no axes to mean all of them."""
    return None if x.ndim == 0 or dim in ((), []) else dim


def channels_last(x):
    return np.moveaxis(x, -3, -1)


def channels_first(x):
    return np.moveaxis(x, -1, -3)


# Each function takes PyTorch's arguments and returns our result, or None for a feature we lack.


def subtract(a, b, alpha=1):
    return ok.subtract(a, b) if alpha == 1 else None


def reduction(op):
    def run(x, dim=None, keepdim=False, **options):
        return op(x, axis_of(x, dim), keepdims=keepdim, **options)

    return run


def spread(op):
    def run(x, dim=None, unbiased=True, keepdim=False, correction=None):
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        correction = int(unbiased) if correction is None else correction
        return op(x, axis_of(x, dim), keepdims=keepdim, correction=correction)

    return run


def with_position(value, position):
    return lambda *args, **options: tuple(
        reduction(op)(*args, **options) for op in (value, position)
    )


def cumsum(x, dim, dtype=None):
    return ok.cumulative_sum(x, axis_of(x, dim), dtype=dtype).reshape(x.shape)


def topk(x, k, dim=-1, largest=True, sorted=True):
    if x.ndim == 0 or not sorted:
        return None
    values, indices = ok.top_k(x, k, dim, largest=largest)
    # PyTorch leaves the order of ties open, so the indices are checked by what they pick.
    np.testing.assert_array_equal(np.take_along_axis(x, indices, dim), values)
    return values


def index_select(x, dim, index):
    return ok.take(x, np.atleast_1d(index), dim) if x.ndim else None


def take_along_dim(x, indices, dim=None):
    return ok.take_along_axis(x, indices.ravel() if dim is None else indices, dim)


def gather(x, dim, index):
    if x.ndim == 0 or x.ndim != index.ndim:
        return None
    part = [slice(size) for size in index.shape]  # PyTorch's indices may cover only a corner.
    part[dim] = slice(None)
    return ok.take_along_axis(x[tuple(part)], index, dim)


def squeeze(x, dim=None):
    if x.ndim == 0 or dim is None:
        return ok.squeeze(x)
    return ok.squeeze(x, [axis for axis in np.atleast_1d(dim).tolist() if x.shape[axis] == 1])


def cat(arrays, dim=0):
    same_rank = len({x.ndim for x in arrays}) == 1  # PyTorch passes over any of shape (0,).
    return ok.concatenate([x.numpy() for x in arrays], dim) if same_rank else None


def split(x, size, dim=0):
    return tuple(ok.split(x, list(range(size, x.shape[dim], size)), dim))


def pad(x, widths, mode):
    if min(widths) < 0:
        return None
    pairs = np.reshape(widths, (-1, 2))[::-1].tolist()
    mode = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return ok.pad(x, [[0, 0]] * (x.ndim - len(pairs)) + pairs, mode)


def log_softmax(x, dim):
    return ok.log_softmax(x, dim) if x.ndim else None


def softplus(x, beta=1, threshold=20):
    scaled = x * np.float32(beta)
    return np.where(scaled > threshold, x, ok.softplus(scaled) / np.float32(beta))


def norm(op, default_eps):
    def run(x, shape, *rows, eps=None):
        length = math.prod(shape)
        flat = x.reshape(*x.shape[: x.ndim - len(shape)], length)
        rows = [row if row is None else row.reshape(length) for row in rows]
        eps = default_eps if eps is None else eps
        return op(flat, *rows, eps=eps).reshape(x.shape) if eps >= 0 else None

    return run


def attention(q, k, v, attn_mask=None, dropout_p=0, is_causal=False, enable_gqa=False, scale=None):
    if dropout_p or q.shape[-1] == 0:
        return None
    if is_causal and q.shape[-2] != k.shape[-2]:  # PyTorch aligns the first query, and we the last.
        attn_mask, is_causal = np.tri(q.shape[-2], k.shape[-2], dtype=bool), False
    return ok.attention(q, k, v, attn_mask, causal=is_causal, scale=scale)


def interpolate(x, size=None, scale_factor=None, mode=None, align_corners=None, **options):
    if x.ndim != 4 or (size is None and not options.get("recompute_scale_factor")):
        return None
    if size is None:
        size = np.multiply(x.shape[2:], scale_factor).astype(int)
    resized = ok.resize(
        channels_last(x),
        np.broadcast_to(size, 2).tolist(),
        {"nearest-exact": "nearest", "bilinear": "linear", "bicubic": "cubic"}[mode],
        align_corners=bool(align_corners),
    )
    return channels_first(resized)


def antialiased(x, output_size, align_corners, **scales):
    if output_size is None or any(scales.values()):
        return None
    resized = ok.resize(channels_last(x), output_size, antialias=True, align_corners=align_corners)
    return channels_first(resized)


def conv_transpose2d(x, weights, bias=None, **options):
    images = channels_last(x if x.ndim == 4 else x[None])
    y = channels_first(ok.conv_transpose2d(images, weights.transpose(2, 3, 0, 1), bias, **options))
    return y if x.ndim == 4 else y[0]


def creation(op):
    return lambda *args, dtype=None, **placement: op(*args, dtype=dtype)


def arange(start, end=None, step=1, dtype=None, **placement):
    return ok.arange(start, end, step, dtype=dtype)


def same_names(names):
    return {name: getattr(ok, name) for name in names.split()}


FLOAT_OPS = {
    **same_names("silu gelu"),
    "mean": reduction(ok.mean),
    **{name: spread(ok.var) for name in ("var", "var.unbiased")},
    **{name: spread(ok.std) for name in ("std", "std.unbiased")},
    **{f"round.decimals_{places}": ok.round for places in ("0", "3", "neg_3")},
    "log_softmax": log_softmax,
    "softplus": softplus,
    "layer_norm": norm(ok.layer_norm, 1e-5),
    "rms_norm": norm(ok.rms_norm, float(np.finfo(np.float32).eps)),
    "scaled_dot_product_attention": attention,
    **{f"interpolate.{mode}": interpolate for mode in ("nearest-exact", "bilinear", "bicubic")},
    "_upsample_bilinear2d_aa": antialiased,
    "conv_transpose2d": conv_transpose2d,
}
INTEGER_OPS = same_names(
    "bitwise_not bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
)
SHARED_OPS = {
    **same_names(
        "abs sign square sqrt rsqrt reciprocal exp expm1 log log1p log2 log10 sin cos tan asin "
        "acos atan sinh cosh tanh asinh acosh atanh erf floor ceil round trunc isnan isinf "
        "isfinite logical_not true_divide floor_divide remainder fmod pow atan2 maximum minimum "
        "logical_and logical_or logical_xor take broadcast_to matmul"
    ),
    "neg": ok.negative,
    "sub": subtract,
    "div.no_rounding_mode": ok.divide,
    "eq": ok.equal,
    "ne": ok.not_equal,
    "lt": ok.less,
    "le": ok.less_equal,
    "gt": ok.greater,
    "ge": ok.greater_equal,
    "where": lambda a, condition, b: ok.where(condition, a, b),
    **{
        name: reduction(op)
        for name, op in same_names("sum prod amax amin all any argmax argmin").items()
    },
    "max.reduction_no_dim": ok.max,
    "min.reduction_no_dim": ok.min,
    "max.reduction_with_dim": with_position(ok.max, ok.argmax),
    "min.reduction_with_dim": with_position(ok.min, ok.argmin),
    "cumsum": cumsum,
    "topk": topk,
    "index_select": index_select,
    "take_along_dim": take_along_dim,
    "gather": gather,
    "flip": lambda x, dims: ok.flip(x, dims if x.ndim else None),
    "squeeze": squeeze,
    "squeeze.multiple": squeeze,
    "unsqueeze": ok.expand_dims,
    **{f"pad.{mode}": pad for mode in ("reflect", "replicate", "circular")},
    **{
        name: creation(op)
        for name, op in same_names("zeros ones zeros_like ones_like full_like").items()
    },
    "arange": arange,
    "full": creation(ok.full),
    "stack": lambda arrays, dim: ok.stack([x.numpy() for x in arrays], dim),
    "cat": cat,
    "tile": ok.tile,
    "split": split,
    **{
        name: lambda x, dtype=dtype, **layout: ok.astype(x, dtype)
        for name, dtype in {
            "bool": "?",
            "int": "i4",
            "long": "i8",
            "half": "f2",
            "double": "f8",
        }.items()
    },
}
OPS = {"float32": SHARED_OPS | FLOAT_OPS, "int32": SHARED_OPS | INTEGER_OPS}
# Where NumPy and PyTorch differ. We give 0 for an integer's division by zero, reciprocals included.
NUMPY_RESULTS = {
    ("reciprocal", "int32"): lambda x: np.where(x == 0, 0, np.reciprocal(x)),
    ("arange", "int32"): lambda start, end=None, step=1, dtype=None, **placement: np.arange(
        start, end, step, dtype=dtype
    ),
}


def as_numpy(torch, value):
    if isinstance(value, torch.Tensor):
        return value.detach().numpy()
    if isinstance(value, torch.dtype):
        return torch.empty(0, dtype=value).numpy().dtype
    return value


def assert_matches(got, expected, dtype, tolerance, message):
    got = np.asarray(got)
    assert got.shape == expected.shape, message
    if (dtype, expected.dtype) == ("int32", np.float32):  # NumPy promotes int32 to float64.
        assert got.dtype == np.float64, message
        got = got.astype(np.float32)
    assert got.dtype == expected.dtype, message
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, err_msg=message)
    else:
        np.testing.assert_array_equal(got, expected, err_msg=message)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "dtype"), [(name, dtype) for dtype in OPS for name in OPS[dtype]])
def test_samples_give_pytorchs_results(torch, op_db, name, dtype):
    info = op_db[name]
    torch.manual_seed(0)
    # Attention's scores reach the hundreds here, and exp turns their rounding into relative error.
    tolerance = 2e-4 if name == "scaled_dot_product_attention" else 2e-5
    compared = 0
    # sample_inputs() would walk the stack for each sample, which is slow under pytest.
    for sample in info.sample_inputs_func(info, "cpu", getattr(torch, dtype), False):
        args = [as_numpy(torch, value) for value in (sample.input, *sample.args)]
        options = {key: as_numpy(torch, value) for key, value in sample.kwargs.items()}
        got = OPS[dtype][name](*args, **options)
        if got is None:
            continue
        if (name, dtype) in NUMPY_RESULTS:
            expected = NUMPY_RESULTS[name, dtype](*args, **options)
        else:
            expected = info.op(sample.input, *sample.args, **sample.kwargs)
        if name == "topk":
            expected = expected.values
        pairs = zip(got, expected, strict=True) if isinstance(got, tuple) else [(got, expected)]
        for ours, theirs in pairs:
            assert_matches(ours, as_numpy(torch, theirs), dtype, tolerance, sample.summary())
        compared += 1
    assert compared > 0
