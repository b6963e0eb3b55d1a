"""Prints each op's worst error by dtype and instruction set: `python -m benchmarks.accuracy`.

The reference is the op in `numpy.longdouble`, on the same rounded inputs. An error is relative to
the exact result or, for a sum, to the sum of its terms' magnitudes: cancellation leaves no bound on
the former. It is in units of the dtype's epsilon, so one correct rounding is at most 0.5.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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


def trials(dtype: np.dtype[np.generic]) -> Iterator[Trial]:
    rng = np.random.default_rng(0)

    def draw(shape: int | tuple[int, ...], spread: float = 1, mean: float = 0) -> Array:
        return np.asarray(rng.normal(mean, spread, shape), dtype)

    for family in (elementwise_trials, softmax_trials, window_trials, product_trials):
        yield from family(draw)


def worst_error(trial: Trial, isa: str) -> float:
    _core.set_isa(isa)
    result = trial.run()
    info = ml_dtypes.finfo(result.dtype)  # type: ignore[no-untyped-call]
    scale = np.abs(trial.exact) if trial.scale is None else trial.scale
    # Below the smallest normal number, the spacing stops shrinking.
    errors = np.abs(wide(result) - trial.exact) / np.maximum(scale, float(info.smallest_normal))
    return float(errors.max()) / float(info.eps)


def main() -> None:
    isas = _core.supported_isas()
    rows: dict[str, list[str]] = {}
    for dtype in DTYPES:
        for trial in trials(dtype):
            errors = [f"{worst_error(trial, isa):.1f}" for isa in isas]
            cell = errors[0] if len(set(errors)) == 1 else " / ".join(errors)
            rows.setdefault(trial.name, []).append(cell)
    print(f"Worst error in epsilons; where they differ, for {' / '.join(isas)}.\n")
    print(f"| Op | {' | '.join(dtype.name for dtype in DTYPES)} |")
    print("|---" * (1 + len(DTYPES)) + "|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
