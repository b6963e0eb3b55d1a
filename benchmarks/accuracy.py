"""Prints each op's worst error by dtype and instruction set: `python -m benchmarks.accuracy`.

The reference is the op in `numpy.longdouble`, on the same rounded inputs. An error is relative to
the exact result or, for a sum, to the sum of its terms' magnitudes: cancellation leaves no bound on
the former. It is in units of the dtype's epsilon, so one correct rounding is at most 0.5.

A second table has the mathematical functions, over their whole range and in ulp.
"""

import argparse
import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import opkiln as ok
from benchmarks.workload import Array
from opkiln import _core

DTYPES = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]

# draw(shape, spread, mean) gives normal values in the dtype under test.
Draw = Callable[..., Array]


@dataclass
class Trial:
    name: str
    run: Callable[[], Array]
    exact: Array
    scale: Array | None = None  # What the error is relative to, if not `exact`.


def wide(x: Array) -> Array:
    return x.astype(np.float64).astype(np.longdouble)


def sum_trial(name: str, run: Callable[[], Array], terms: Array) -> Trial:
    """The last axis of `terms` is summed."""
    return Trial(name, run, terms.sum(-1), np.abs(terms).sum(-1))


def taps(x: Array, size: int) -> Array:
    """The cells of each window, along a new last axis."""
    windows = sliding_window_view(wide(x), (size, size), axis=(1, 2))
    return windows.reshape(*windows.shape[:4], -1)


def elementwise_trials(draw: Draw) -> Iterator[Trial]:
    a, b = draw(100_000), draw(100_000)
    yield Trial("`add`", partial(ok.add, a, b), wide(a) + wide(b))
    yield Trial("`multiply`", partial(ok.multiply, a, b), wide(a) * wide(b))
    leaked = np.where(wide(a) > 0, wide(a), 0.1 * wide(a))
    yield Trial("`relu`, `alpha=0.1`", partial(ok.relu, a, alpha=0.1), leaked)
    x = draw(100_000, 5)
    yield Trial("`sigmoid`, spread 5", partial(ok.sigmoid, x), 1 / (1 + np.exp(-wide(x))))
    gated = wide(x) * np.clip((wide(x) + 3) / 6, 0, 1)
    yield Trial("`hard_swish`, spread 5", partial(ok.hard_swish, x), gated)
    arrays = [draw((1000, 64 - 8 * i)) for i in range(8)]
    padded = [np.pad(x, [(0, 0), (0, 64 - x.shape[1])]) for x in map(wide, arrays)]
    yield sum_trial("`add_padded` of 8", partial(ok.add_padded, arrays), np.stack(padded, -1))
    arrays = [draw(20_000) for _ in range(32)]
    yield sum_trial("`add_n` of 32", partial(ok.add_n, arrays), wide(np.stack(arrays, -1)))


def softmax_trials(draw: Draw) -> Iterator[Trial]:
    for name, shape, spread in [
        ("rows of 10", (20_000, 10), 1),
        ("rows of 1000", (200, 1000), 1),
        ("a row of 10^6", (1, 1_000_000), 1),
        ("columns of 1000", (1, 1000, 200), 1),
        ("rows of 1000, spread 20", (200, 1000), 20),
        ("rows of 1000, spread 200", (200, 1000), 200),
    ]:
        x = draw(shape, spread)
        powers = np.exp(wide(x) - wide(x).max(1, keepdims=True))
        exact = powers / powers.sum(1, keepdims=True)
        yield Trial(f"`softmax`, {name}", partial(ok.softmax, x, 1), exact)


def window_trials(draw: Draw) -> Iterator[Trial]:
    # Terms of one sign, as after a ReLU, are the harder case for a running sum.
    for name, shape, size in [
        ("3x3", (1, 56, 56, 32), 3),
        ("32x32", (1, 40, 40, 16), 32),
        ("global 7x7", (8, 7, 7, 2048), 7),
        ("global 512x512", (1, 512, 512, 3), 512),
    ]:
        x = draw(shape, 1, 4)
        terms = taps(x, size) / size**2
        yield sum_trial(f"`avg_pool2d`, {name}", partial(ok.avg_pool2d, x, size, 1), terms)
    for size in (3, 7):
        x, weights = draw((1, 32, 32, 48)), draw((size, size, 48))
        terms = taps(x, size) * wide(weights).reshape(-1, 48).T
        run = partial(ok.depthwise_conv2d, x, weights)
        yield sum_trial(f"`depthwise_conv2d`, {size}x{size}", run, terms)


def product_trials(draw: Draw) -> Iterator[Trial]:
    x, weights = draw((1, 26, 26, 32)), draw((3, 3, 32, 32))
    matrix = wide(weights).transpose(3, 2, 0, 1).reshape(32, -1)
    terms = taps(x, 3).reshape(1, 24, 24, 1, -1) * matrix
    yield sum_trial("`conv2d`, 3x3x32", partial(ok.conv2d, x, weights), terms)

    def recorded() -> Array:
        result: Array = ok.Program(lambda images: ok.conv2d(images, weights), x)(x)
        return result

    yield sum_trial("The same in a `Program`", recorded, terms)
    rows, columns = draw((16, 10_000), 0.1, 0.4), draw((10_000, 16), 0.1, 0.4)
    terms = wide(rows)[:, None] * wide(columns).T
    yield sum_trial("`linear`, 10,000 positive terms", partial(ok.linear, rows, columns), terms)


def reduction_trials(draw: Draw) -> Iterator[Trial]:
    x = draw(1_000_000, 0.01, 0.04)
    yield sum_trial("`sum` of 10^6 positive terms", partial(ok.sum, x), wide(x))
    table = x.reshape(-1, 100)
    yield sum_trial("`sum`, columns of 10,000", partial(ok.sum, table, 0), wide(table).T)
    yield Trial("`cumulative_sum` of 10^6", partial(ok.cumsum, np.abs(x)), np.abs(wide(x)).cumsum())
    x = draw((20, 10_000), 1, 100)
    yield Trial("`var`, rows of 10,000, mean 100", partial(ok.var, x, 1), wide(x).var(1))


def layer_trials(draw: Draw) -> Iterator[Trial]:
    x = draw((200, 1000))
    shifted = wide(x) - wide(x).max(1, keepdims=True)
    exact = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    yield Trial("`log_softmax`, rows of 1000", partial(ok.log_softmax, x), exact)
    exact = wide(x) / np.sqrt(np.mean(wide(x) ** 2, 1, keepdims=True) + 1e-6)
    yield Trial("`rms_norm`, rows of 1000", partial(ok.rms_norm, x), exact)
    x = draw((200, 1000), 1, 100)
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    exact = centred / np.sqrt(wide(x).var(1, keepdims=True) + 1e-5)
    scale = np.maximum(np.abs(exact), 1)  # A value near the mean is a difference that cancels.
    yield Trial("`layer_norm`, rows of 1000, mean 100", partial(ok.layer_norm, x), exact, scale)
    q, k, v = draw((64, 64)), draw((512, 64)), draw((512, 16))
    powers = np.exp(wide(q) @ wide(k).T / 8)
    terms = (powers / powers.sum(1, keepdims=True))[:, None] * wide(v).T
    yield sum_trial("`attention`, 512 keys of 64", partial(ok.attention, q, k, v), terms)


def trials(dtype: np.dtype[np.generic]) -> Iterator[Trial]:
    rng = np.random.default_rng(0)

    def draw(shape: int | tuple[int, ...], spread: float = 1, mean: float = 0) -> Array:
        return np.asarray(rng.normal(mean, spread, shape), dtype)

    for family in (
        elementwise_trials,
        softmax_trials,
        window_trials,
        product_trials,
        reduction_trials,
        layer_trials,
    ):
        yield from family(draw)


def worst_error(trial: Trial, isa: str) -> float:
    _core.set_isa(isa)
    result = trial.run()
    info = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
    scale = np.abs(trial.exact) if trial.scale is None else trial.scale
    # Below the smallest normal number, the spacing stops shrinking.
    errors = np.abs(wide(result) - trial.exact) / np.maximum(scale, float(info.smallest_normal))
    return float(errors.max()) / float(info.eps)


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds its own type to a Python float, and leaves a subclass as it is."""


def from_libm(name: str, x: Array) -> Array:
    """NumPy has no error function."""
    function = ctypes.CDLL("libm.so.6")[name]
    function.restype = LongDouble
    items = (LongDouble * x.size).from_buffer_copy(x.tobytes())
    return np.frombuffer(b"".join(bytes(function(item)) for item in items), np.longdouble)


def exact_gelu(x: Array) -> Array:
    result: Array = x / 2 * from_libm("erfcl", -x / np.sqrt(np.longdouble(2)))
    return result


def exact_gelu_tanh(x: Array) -> Array:
    pi = np.arccos(np.longdouble(-1))
    result: Array = x / (1 + np.exp(-np.sqrt(8 / pi) * (x + np.longdouble("0.044715") * x**3)))
    return result


@dataclass
class Function:
    name: str
    exact: Callable[..., Array]
    ranges: list[tuple[float, float]]  # The ordinary values of each operand.
    options: dict[str, str] = field(default_factory=dict)


FUNCTION_SAMPLES = 100_000  # Of bit patterns, and as many again of the ordinary range.
FUNCTIONS = [
    Function("sqrt", np.sqrt, [(0, 10)]),
    Function("rsqrt", lambda x: 1 / np.sqrt(x), [(0, 10)]),
    Function("exp", np.exp, [(-100, 100)]),
    Function("expm1", np.expm1, [(-5, 5)]),
    Function("log", np.log, [(0, 4)]),
    Function("log1p", np.log1p, [(-1, 3)]),
    Function("log2", np.log2, [(0, 4)]),
    Function("log10", np.log10, [(0, 4)]),
    Function("pow", np.power, [(0, 4), (-30, 30)]),
    Function("sin", np.sin, [(-100, 100)]),
    Function("cos", np.cos, [(-100, 100)]),
    Function("tan", np.tan, [(-100, 100)]),
    Function("asin", np.arcsin, [(-1, 1)]),
    Function("acos", np.arccos, [(-1, 1)]),
    Function("atan", np.arctan, [(-5, 5)]),
    Function("atan2", np.arctan2, [(-5, 5), (-5, 5)]),
    Function("sinh", np.sinh, [(-10, 10)]),
    Function("cosh", np.cosh, [(-10, 10)]),
    Function("tanh", np.tanh, [(-10, 10)]),
    Function("asinh", np.arcsinh, [(-5, 5)]),
    Function("acosh", np.arccosh, [(1, 5)]),
    Function("atanh", np.arctanh, [(-1, 1)]),
    Function("erf", partial(from_libm, "erfl"), [(-5, 5)]),
    Function("gelu", exact_gelu, [(-10, 10)]),
    Function("gelu", exact_gelu_tanh, [(-10, 10)], {"approximate": "tanh"}),
    Function("silu", lambda x: x / (1 + np.exp(-x)), [(-20, 20)]),
    Function("softplus", lambda x: np.logaddexp(x, 0), [(-20, 20)]),
]


def sample(function: Function, dtype: np.dtype[np.generic]) -> list[Array]:
    """Finite operands: first from all bit patterns, and then from the ordinary range."""
    rng = np.random.default_rng(0)
    operands = []
    for low, high in function.ranges:
        patterns = np.frombuffer(rng.bytes(FUNCTION_SAMPLES * dtype.itemsize), dtype)
        ordinary = rng.uniform(low, high, FUNCTION_SAMPLES).astype(dtype)
        operands.append(np.concatenate([np.where(np.isfinite(patterns), patterns, 1), ordinary]))
    return operands


def ulps(result: Array, exact: Array) -> Array:
    """Each error in units of the last place. A wrong NaN or infinity is infinitely far off."""
    info = np.finfo(result.dtype)
    _, exponent = np.frexp(np.clip(np.abs(exact), info.smallest_normal, info.max))
    errors = np.abs(wide(result) - exact) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    rounded = exact.astype(result.dtype)
    agrees = (result == rounded) | (np.isnan(result) & np.isnan(rounded))
    return np.where(np.isfinite(errors), errors, np.where(agrees, 0, np.inf))


def function_errors(function: Function, operands: list[Array], device: str) -> Iterator[Array]:
    """The errors on each instruction set, or else on the device."""
    exact = function.exact(*map(wide, operands))
    placed = [ok.asarray(x, device=device) for x in operands]
    for isa in _core.supported_isas() if device == "cpu" else [_core.get_isa()]:
        _core.set_isa(isa)
        yield ulps(ok.to_numpy(getattr(ok, function.name)(*placed, **function.options)), exact)


def cell(errors: list[float]) -> str:
    texts = [f"{error:.1f}" for error in errors]
    return texts[0] if len(set(texts)) == 1 else " / ".join(texts)


def print_ops() -> None:
    isas = _core.supported_isas()
    rows: dict[str, list[str]] = {}
    for dtype in DTYPES:
        for trial in trials(dtype):
            rows.setdefault(trial.name, []).append(cell([worst_error(trial, isa) for isa in isas]))
    print(f"Worst error in epsilons; where they differ, for {' / '.join(isas)}.\n")
    print(f"| Op | {' | '.join(dtype.name for dtype in DTYPES)} |")
    print("|---" * (1 + len(DTYPES)) + "|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def print_functions(device: str) -> None:
    where = " / ".join(_core.supported_isas()) if device == "cpu" else device
    print(f"Worst error in ulp, on {where}.\n")
    print("| Function | float32 | Worst at | float64 | Worst at |")
    print("|---" * 5 + "|")
    for function in FUNCTIONS:
        options = "".join(f', `{key}="{value}"`' for key, value in function.options.items())
        cells = [f"`{function.name}`{options}"]
        for dtype in DTYPES[-2:]:
            operands = sample(function, dtype)
            with np.errstate(all="ignore"):
                errors = np.stack(list(function_errors(function, operands, device)))
            worst = errors.max(0).argmax()
            cells += cell(errors.max(1).tolist()), ", ".join(str(x[worst]) for x in operands)
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["ops", "functions"], help="print just that table")
    parser.add_argument("--device", default="cpu", help="for the functions; default: %(default)s")
    args = parser.parse_args()
    if args.only != "functions":
        print_ops()
    if args.only is None:
        print()
    if args.only != "ops":
        print_functions(args.device)


if __name__ == "__main__":
    main()
