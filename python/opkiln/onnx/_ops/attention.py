"""Attention, and the ops that language models have around it."""

from __future__ import annotations

import math

import numpy as np

import opkiln as ok
from opkiln import _core
from opkiln.onnx._graph import Node
from opkiln.onnx._ops.reductions import axis_of
from opkiln.onnx._tracing import Tensor, require, traced


def split_heads(x: Tensor, heads: int | None) -> Tensor:
    """From (batch, length, heads * dim) to (batch, heads, length, dim)."""
    if x.ndim == 4:
        return x
    if x.ndim != 3 or not heads or x.shape[2] % heads:
        raise ValueError(f"an input of shape {x.shape} cannot be split into {heads} heads")
    return ok.transpose(x.reshape(*x.shape[:2], heads, x.shape[2] // heads), (0, 2, 1, 3))


def join_heads(x: Tensor) -> Tensor:
    batch, heads, length, dim = x.shape
    return ok.transpose(x, (0, 2, 1, 3)).reshape(batch, length, heads * dim)


def _repeated(x: Tensor, heads: int) -> Tensor:
    """Give each head of the queries its own copy of a shared head."""
    require(heads % x.shape[1] == 0, f"{x.shape[1]} heads of keys do not divide {heads} of queries")
    shape = len(x), x.shape[1], heads // x.shape[1], *x.shape[2:]
    return ok.broadcast_to(x[:, :, None], shape).reshape(len(x), heads, *x.shape[2:])


def _both(mask: Tensor, keeps: Tensor) -> Tensor:
    if mask is None:
        return keeps
    return ok.logical_and(mask, keeps) if mask.dtype == bool else ok.where(keeps, mask, -math.inf)


def _with_scores(node: Node, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> list[Tensor]:
    """Return the result, and the scores at the stage that the node asks for."""
    wide = np.promote_types(q.dtype, np.float32)
    scale, cap = (
        node.attributes.get("scale", q.shape[-1] ** -0.5),
        node.attributes.get("softcap", 0),
    )
    products = (q.astype(wide) * scale) @ _repeated(k, q.shape[1]).astype(wide).mT
    capped = masked = ok.tanh(products / cap) * cap if cap > 0 else products
    if mask is not None:
        masked = ok.where(mask, capped, -math.inf) if mask.dtype == bool else capped + mask
    is_blank = masked.max(-1, keepdims=True) == -math.inf
    probabilities = ok.where(is_blank, 0, ok.softmax(masked))
    y = probabilities @ _repeated(v, q.shape[1]).astype(wide)
    stage = node.attributes.get("qk_matmul_output_mode", 0)
    scores = [products, capped, masked, probabilities][stage]
    return [y.astype(q.dtype), scores.astype(q.dtype)]


@traced()
def attention(
    node: Node,
    query: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor = None,
    past_k: Tensor = None,
    past_v: Tensor = None,
    lengths: Tensor = None,
) -> list[Tensor]:
    q = split_heads(query, node.attributes.get("q_num_heads"))
    k, v = (split_heads(x, node.attributes.get("kv_num_heads")) for x in (k, v))
    require((past_k is None) == (past_v is None), "past_key and past_value come together")
    past = 0 if past_k is None else past_k.shape[2]
    if past_k is not None:
        k, v = ok.concat([past_k, k], 2), ok.concat([past_v, v], 2)
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None and mask.dtype != bool:
        mask = mask.astype(q.dtype)
    if mask is not None and mask.ndim > 0 and 1 < mask.shape[-1] < keys:
        widths = [(0, 0)] * (mask.ndim - 1) + [(0, keys - mask.shape[-1])]
        mask = ok.pad(mask, widths, constant_values=False if mask.dtype == bool else -math.inf)
    causal = bool(node.attributes.get("is_causal"))
    if lengths is not None:
        ends = lengths[:, None, None, None]
        if causal:  # The queries are the last of the tokens in the cache.
            ends, causal = ends + np.arange(1 - queries, 1)[:, None], False
        mask = _both(mask, ok.less(np.arange(keys), ends))

    needs_scores = node.attributes.get("softcap", 0) > 0 or any(node.outputs[3:])
    if causal and (needs_scores or past + queries != keys):  # ONNX aligns the first query.
        mask, causal = _both(mask, np.tri(queries, keys, past, bool)), False
    if needs_scores:
        y, *scores = _with_scores(node, q, k, v, mask)
    else:
        y, scores = (
            ok.attention(q, k, v, mask, causal=causal, scale=node.attributes.get("scale")),
            [],
        )
    y = y.astype(q.dtype)
    return [join_heads(y) if query.ndim == 3 else y, k, v, *scores]


@traced(is_wide=True)
def rotary_embedding(
    node: Node, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor = None
) -> Tensor:
    heads = split_heads(x, node.attributes.get("num_heads"))
    dim = node.attributes.get("rotary_embedding_dim") or heads.shape[-1]
    if positions is not None:
        cos, sin = ok.take(cos, positions, 0), ok.take(sin, positions, 0)
    require(cos.ndim == 3 and 2 * cos.shape[-1] == dim, f"the caches must hold {dim // 2} angles")
    cos, sin, is_interleaved = cos[:, None], sin[:, None], node.attributes.get("interleaved")
    halves = np.s_[0:dim:2, 1:dim:2] if is_interleaved else np.s_[: dim // 2, dim // 2 : dim]
    a, b = (heads[..., half] for half in halves)
    turned = ok.stack([a * cos - b * sin, a * sin + b * cos], -1 if is_interleaved else -2)
    y = turned.reshape(*heads.shape[:3], dim)
    if dim < heads.shape[-1]:
        y = ok.concat([y, heads[..., dim:]], -1)
    return join_heads(y) if x.ndim == 3 else y


@traced()
def tensor_scatter(node: Node, cache: Tensor, update: Tensor, starts: Tensor = None) -> Tensor:
    axis = axis_of(cache, node.attributes.get("axis", -2))
    places = np.arange(update.shape[axis]).reshape(-1, *[1] * (cache.ndim - 1 - axis))
    if starts is not None:
        places = starts.reshape(len(cache), *[1] * (cache.ndim - 1)) + places
    if node.attributes.get("mode") == "circular":
        places = places % cache.shape[axis]
    return _core.scatter_elements(
        cache, update, ok.broadcast_to(places, update.shape), axis, "none"
    )


@traced()
def linear_attention(
    node: Node,
    query: Tensor,
    k: Tensor,
    v: Tensor,
    past: Tensor = None,
    decay: Tensor = None,
    beta: Tensor = None,
) -> list[Tensor]:
    rule, heads = node.attributes.get("update_rule", "gated_delta"), node.attributes["kv_num_heads"]
    require(("gated" in rule) == (decay is not None), f"the rule {rule!r} does not fit decay")
    require(("delta" in rule) == (beta is not None), f"the rule {rule!r} does not fit beta")
    q = split_heads(query.astype(np.float32), node.attributes["q_num_heads"])
    k, v = (split_heads(x.astype(np.float32), heads) for x in (k, v))
    batch, all_heads, steps, dim = q.shape
    scale = node.attributes.get("scale") or dim**-0.5
    q = (q * scale).reshape(batch, heads, all_heads // heads, steps, dim)
    state = np.zeros((batch, heads, dim, v.shape[-1]), np.float32) if past is None else past
    gates = None if decay is None else ok.exp(split_heads(decay.astype(np.float32), heads))
    outputs = []
    for t in range(steps):
        key, value = k[:, :, t, None], v[:, :, t, None]
        if gates is not None:
            state = state * gates[:, :, t, :, None]
        if beta is not None:
            value = beta[:, t, :, None, None] * (value - key @ state)
        state = state + key.mT * value
        outputs.append(q[:, :, :, t] @ state)
    y = (ok.stack(outputs, 1) if steps else q).reshape(batch, steps, all_heads * v.shape[-1])
    return [y.astype(query.dtype), state.astype((query if past is None else past).dtype)]


@traced(is_wide=True)
def causal_conv(
    node: Node, x: Tensor, weights: Tensor, bias: Tensor = None, past: Tensor = None
) -> list[Tensor]:
    kept = weights.shape[2] - 1
    whole = (
        ok.pad(x.mT, [(0, 0), (kept, 0), (0, 0)]) if past is None else ok.concat([past.mT, x.mT], 1)
    )
    y = ok.depthwise_conv2d(whole[:, None], ok.transpose(weights, (1, 2, 0)), bias)[:, 0]
    if node.attributes.get("activation", "none") != "none":
        y = ok.silu(y)
    return [y.mT, whole[:, whole.shape[1] - kept :].mT]
