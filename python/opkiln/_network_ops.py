"""The smooth activations, the norms and attention."""

from __future__ import annotations

from typing import SupportsIndex

from opkiln import _core
from opkiln._typing import ArrayLike, Out, Result


def gelu(x: ArrayLike, /, approximate: str = "none", *, out: Out = None) -> Result:
    """Return `x` times the normal distribution function of `x`.

    `approximate="tanh"` gives the usual fit, as in PyTorch. Integers give the narrowest float that
    holds them.

    Examples
    --------
    >>> gelu([-1.0, 0.0, 1.0])
    array([-0.15865525,  0.        ,  0.84134475])
    """
    return _core.gelu(x, approximate, out)


def silu(x: ArrayLike, /, *, out: Out = None) -> Result:
    """Return `x * sigmoid(x)`. Integers are taken as in `gelu`.

    Examples
    --------
    >>> silu([0.0, 1.0])
    array([0.        , 0.73105858])
    """
    return _core.silu(x, out)


def softplus(x: ArrayLike, /, *, out: Out = None) -> Result:
    """Return `log(1 + exp(x))`, which does not overflow. Integers are taken as in `gelu`.

    Examples
    --------
    >>> softplus([0.0, 9.0])
    array([0.69314718, 9.0001234 ])
    """
    return _core.softplus(x, out)


def log_softmax(x: ArrayLike, /, axis: SupportsIndex = -1, *, out: Out = None) -> Result:
    """Return the logarithm of `softmax(x, axis)`, which stays finite where that underflows.

    Examples
    --------
    >>> log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    return _core.log_softmax(x, axis, out)


def layer_norm(
    x: ArrayLike,
    /,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    out: Out = None,
) -> Result:
    """Return `(x - mean) / sqrt(variance + eps) * weight + bias`, over the last axis.

    `weight` and `bias` are vectors as long as that axis, and are promoted with `x`. `eps` cannot be
    negative.

    Examples
    --------
    >>> layer_norm([1.0, 3.0], eps=0)
    array([-1.,  1.])
    """
    return _core.layer_norm(x, weight, bias, eps, out)


def rms_norm(
    x: ArrayLike, /, weight: ArrayLike | None = None, *, eps: float = 1e-6, out: Out = None
) -> Result:
    """Return `x / sqrt(mean(x * x) + eps) * weight`, over the last axis.

    `weight` and `eps` are as for `layer_norm`.

    Examples
    --------
    >>> rms_norm([1.0, 7.0], eps=0)
    array([0.2, 1.4])
    """
    return _core.rms_norm(x, weight, eps, out)


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    /,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Out = None,
) -> Result:
    """Return `softmax(scale * q @ k.mT + mask) @ v`, in memory that is linear in the lengths.

    The result is (..., heads, queries, value_dim). A query that sees no key gives zeros.

    - `q` is (..., heads, queries, dim). The leading axes of `q`, `k` and `v` broadcast, and a
      matrix is one head.
    - `k` is (..., key_heads, keys, dim). `key_heads` divides `heads`, and each serves a run of
      adjacent query heads.
    - `v` is (..., key_heads, keys, value_dim).
    - `mask` broadcasts to (..., heads, queries, keys). Bools keep what is true, and floats are
      added.
    - `causal` lets the last query see every key, and each earlier one a key less, which suits a
      cache. PyTorch aligns the first query instead. It may be combined with `mask`.
    - `scale` is by default `1 / sqrt(dim)`.

    Examples
    --------
    >>> attention(np.zeros((2, 4)), np.zeros((2, 4)), [[1.0], [3.0]], causal=True)
    array([[1.],
           [2.]])
    """
    return _core.attention(q, k, v, mask, causal, scale, out)
