"""The workloads. Each is written once, over a namespace that has opkiln's names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workload import Arrays, Shape

GOALS = {
    "math": 2.0,
    "select and cast": 1.5,
    "reduce": 2.5,
    "gather": 1.4,
    "matmul": 1.25,
    "norm": 2.0,
    "attention": 2.0,
    "resize": 2.0,
    "fused": 1.4,
}


class Input(NamedTuple):
    shape: Shape
    dtype: str = "float32"
    low: float = -4
    high: float = 4


@dataclass(frozen=True)
class Workload:
    family: str
    name: str
    fn: Callable[..., Any]
    inputs: list[Input]
    numexpr: str = ""  # The same over a, b, c and d.
    tolerance: float = 2e-5  # As a share of the largest value.
    multiply_adds: int = 0

    def arrays(self) -> Arrays:
        rng = np.random.default_rng(0)
        return [
            rng.random(x.shape) < 0.5
            if x.dtype == "bool"
            else rng.uniform(x.low, x.high, x.shape).astype(x.dtype)
            for x in self.inputs
        ]


def _product(name: str, batch: Shape, m: int, k: int, n: int) -> Workload:
    inputs = [Input((*batch, m, k)), Input((*batch, k, n))]
    work = int(np.prod(batch)) * m * k * n
    return Workload("matmul", name, lambda o, a, b: o.matmul(a, b), inputs, multiply_adds=work)


def _attention(name: str, queries: int, keys: int, causal: bool = False) -> Workload:
    inputs = [Input((1, 12, length, 64), low=-1, high=1) for length in (queries, keys, keys)]
    work = 12 * queries * keys * 64 * (1 if causal else 2)
    return Workload(
        "attention", name, lambda o, *x: o.attention(*x, causal=causal), inputs, multiply_adds=work
    )


def _huber(o: Any, a: Any, b: Any) -> Any:
    return o.where(o.abs(a - b) < 1, (a - b) * (a - b) / 2, o.abs(a - b) - 0.5)


def _workloads(n: Callable[[int], int]) -> list[Workload]:
    """`n` maps the sizes that may vary."""
    W = Workload
    flat = Input((n(1000), 1000))
    positive = flat._replace(low=0.01, high=9)
    photo = Input((n(1080), n(1920), 3), "uint8", 0, 256)
    rows = n(512)

    def picks(count: int, length: int) -> Input:
        return Input((n(count),), "int32", 0, length)

    return [
        W("math", "exp", lambda o, a: o.exp(a), [flat], "exp(a)"),
        W("math", "exp_f64", lambda o, a: o.exp(a), [Input((n(500), 1000), "float64")], "exp(a)"),
        W("math", "log", lambda o, a: o.log(a), [positive]),
        W("math", "tanh", lambda o, a: o.tanh(a), [flat]),
        W("math", "sin", lambda o, a: o.sin(a), [flat]),
        W("math", "pow", lambda o, a: o.pow(a, 2.2), [positive]),
        W("math", "gelu", lambda o, a: o.gelu(a), [flat]),
        W(
            "math",
            "gelu_f16",
            lambda o, a: o.gelu(a),
            [flat._replace(dtype="float16")],
            tolerance=2e-3,
        ),
        W("select and cast", "greater", lambda o, a: o.greater(a, 0.5), [flat]),
        W(
            "select and cast",
            "where",
            lambda o, *x: o.where(*x),
            [flat._replace(dtype="bool"), flat, flat],
        ),
        W("select and cast", "u8_to_f32", lambda o, a: o.astype(a, o.float32), [photo]),
        W(
            "select and cast",
            "f32_to_f16",
            lambda o, a: o.astype(a, o.float16),
            [flat],
            tolerance=1e-3,
        ),
        W("reduce", "sum_all", lambda o, a: o.sum(a), [positive]),
        W("reduce", "sum_axis0", lambda o, a: o.sum(a, axis=0), [flat]),
        W("reduce", "sum_Nx3", lambda o, a: o.sum(a, axis=-1), [Input((n(300_000), 3))]),
        W(
            "reduce",
            "mean_channels",
            lambda o, a: o.mean(a, axis=(0, 1)),
            [Input((n(600), 600, 3), low=0)],
        ),
        W("reduce", "max_rows", lambda o, a: o.max(a, axis=-1), [flat]),
        W(
            "reduce",
            "argmax_vocabulary",
            lambda o, a: o.argmax(a, axis=-1),
            [Input((8, n(50257)))],
            tolerance=0,
        ),
        W(
            "reduce",
            "argmax_classes",
            lambda o, a: o.argmax(a, axis=-1),
            [Input((n(65536), 21))],
            tolerance=0,
        ),
        W("reduce", "var_rows", lambda o, a: o.var(a, axis=-1), [flat]),
        W("reduce", "top_k", lambda o, a: o.top_k(a, 10)[0], [Input((8, n(100_000)))]),
        W(
            "gather",
            "embedding",
            lambda o, a, i: o.take(a, i, axis=0),
            [Input((30522, 384)), picks(4096, 30522)],
        ),
        W(
            "gather",
            "palette",
            lambda o, a, i: o.take(a, i, axis=0),
            [Input((256, 3)), picks(300_000, 256)],
        ),
        _product("square", (), n(768), 768, n(768)),
        _product("tokens", (), n(64), 384, 1536),
        _product("vector", (), 1, 768, n(3072)),
        _product("heads", (12,), n(128), 64, n(128)),
        _product("many_3x3", (n(20_000),), 3, 3, 3),
        W(
            "norm",
            "layer_norm",
            lambda o, *x: o.layer_norm(*x),
            [Input((rows, 768)), Input((768,)), Input((768,))],
        ),
        W(
            "norm",
            "rms_norm",
            lambda o, *x: o.rms_norm(*x, eps=1e-5),
            [Input((rows, 576)), Input((576,))],
        ),
        W("norm", "log_softmax", lambda o, a: o.log_softmax(a), [Input((n(256), 1000))]),
        _attention("full", rows, rows),
        _attention("causal", rows, rows, causal=True),
        _attention("decode", 1, n(1024)),
        W(
            "resize",
            "thumbnail_u8",
            lambda o, a: o.resize(a, (224, 224), antialias=True),
            [photo._replace(shape=(1, *photo.shape))],
            tolerance=0.015,
        ),
        W(
            "resize",
            "linear_2x",
            lambda o, a: o.resize(a, (2 * n(64), 128)),
            [Input((1, n(64), 64, 48))],
        ),
        W(
            "resize",
            "nearest_2x",
            lambda o, a: o.resize(a, (2 * n(40), 80), "nearest"),
            [Input((1, n(40), 40, 128))],
        ),
        W(
            "fused",
            "normalise_photo",
            lambda o, a: (o.astype(a, o.float32) / 255 - o.mean_rgb) / o.std_rgb,
            [photo],
        ),
        W(
            "fused",
            "two_products",
            lambda o, a, b, c, d: a * b + c * d,
            [flat] * 4,
            "a * b + c * d",
        ),
        W(
            "fused",
            "gaussian",
            lambda o, a, b: o.exp(-(a * a + b * b) / 8) * 0.04,
            [flat] * 2,
            "exp(-(a * a + b * b) / 8) / 25",
        ),
        W("fused", "huber", _huber, [flat] * 2),
        W(
            "fused",
            "unit_rows",
            lambda o, a: a / o.sqrt(o.sum(a * a, axis=-1, keepdims=True)),
            [Input((n(4096), 384))],
        ),
        W("fused", "mean_square_error", lambda o, a, b: o.mean((a - b) * (a - b)), [flat] * 2),
    ]


SETS = {"core": _workloads(int), "neighbours": _workloads(lambda size: size * 5 // 7 | 1)}
