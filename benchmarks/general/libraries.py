"""Each library under opkiln's names. A library is imported only when it is asked for."""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.contenders import THREADS


class Names(SimpleNamespace):
    """The given functions, and else those of `library`. `put` makes one of its arrays."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, name)


def _written_out(xp: Any, **more: Any) -> Names:
    """NumPy or JAX, which lack the network ops."""

    def log_softmax(a: Any) -> Any:
        a = a - a.max(-1, keepdims=True)
        return a - xp.log(xp.exp(a).sum(-1, keepdims=True))

    def layer_norm(a: Any, weight: Any, bias: Any) -> Any:
        centred = a - a.mean(-1, keepdims=True)
        return centred / xp.sqrt(a.var(-1, keepdims=True) + 1e-5) * weight + bias

    def rms_norm(a: Any, weight: Any, eps: float) -> Any:
        return a / xp.sqrt((a * a).mean(-1, keepdims=True) + eps) * weight

    def attention(q: Any, k: Any, v: Any, causal: bool) -> Any:
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        if causal:
            scores = xp.where(xp.tri(q.shape[-2], dtype=bool), scores, -xp.inf)
        e = xp.exp(scores - scores.max(-1, keepdims=True))
        return e @ v / e.sum(-1, keepdims=True)

    ops = {f.__name__: f for f in (log_softmax, layer_norm, rms_norm, attention)}
    return Names(library=xp, put=xp.asarray, **ops, **more)


def _numpy() -> Names:
    return _written_out(np, top_k=lambda a, k: [-np.sort(-np.partition(a, -k)[..., -k:])])


def _jax() -> Names:
    import jax

    def resize(a: Any, size: Any, method: str = "linear", antialias: bool = False) -> Any:
        return jax.image.resize(a, (len(a), *size, a.shape[3]), method, antialias)

    jax.config.update("jax_enable_x64", True)
    gelu = partial(jax.nn.gelu, approximate=False)
    return _written_out(jax.numpy, gelu=gelu, top_k=jax.lax.top_k, resize=resize, jit=jax.jit)


def _torch() -> Names:
    import torch
    from torch.nn import functional

    def resize(a: Any, size: Any, method: str = "linear", antialias: bool = False) -> Any:
        mode = {"linear": "bilinear", "nearest": "nearest-exact"}[method]
        images = functional.interpolate(a.permute(0, 3, 1, 2), size, mode=mode, antialias=antialias)
        return images.permute(0, 2, 3, 1)

    torch.set_num_threads(THREADS)
    return Names(
        library=torch,
        put=torch.tensor,
        astype=torch.Tensor.to,
        gelu=functional.gelu,
        max=torch.amax,
        var=partial(torch.var, correction=0),
        top_k=torch.topk,
        take=lambda a, i, axis: a.index_select(axis, i),
        resize=resize,
        layer_norm=lambda a, w, b: functional.layer_norm(a, w.shape, w, b),
        rms_norm=lambda a, w, eps: functional.rms_norm(a, w.shape, w, eps),
        log_softmax=lambda a: a.log_softmax(-1),
        attention=lambda *x, causal: functional.scaled_dot_product_attention(*x, is_causal=causal),
    )


def _opencv() -> Names:
    import cv2

    def resize(a: Any, size: Any, method: str = "linear", antialias: bool = False) -> Any:
        mode = {"linear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}[method]
        return cv2.resize(a[0], size[::-1], interpolation=cv2.INTER_AREA if antialias else mode)[
            None
        ]

    cv2.setNumThreads(THREADS)
    return Names(library=None, put=np.asarray, resize=resize)


def _opkiln() -> Names:
    import opkiln

    opkiln.set_num_threads(THREADS)
    return Names(library=opkiln, put=np.asarray, float32=np.float32, float16=np.float16)


def names_of(library: str) -> Names:
    make = {"numpy": _numpy, "jax": _jax, "torch": _torch, "opencv": _opencv, "opkiln": _opkiln}
    names = make[library]()
    names.mean_rgb = names.put(np.array([0.485, 0.456, 0.406], np.float32))
    names.std_rgb = names.put(np.array([0.229, 0.224, 0.225], np.float32))
    return names
