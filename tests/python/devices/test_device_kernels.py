"""Every candidate of every device kernel gives the right answer, in each shape of launch."""

import functools
import re

import numpy as np
import pytest

from opkiln import _core
from specs import SPECS, ops_where
from specs.spec import Maker
from support import devices, dtypes
from support.calls import Call, example, is_eager_kernel, launched_kernels, samples, small_samples
from support.checks import raises_from

KERNEL_NAMES = _core.device_kernel_names()
# The candidates that accept only one kind of device, and whether that is a CPU.
IS_FOR_A_CPU = {
    "copy.transpose": False,
    "concat.copies": True,
    "split.copies": True,
    "map.narrow": True,
    "matmul.tiles": False,
    "matmul.vector": False,
    "attention.groups": False,
    "softmax.columns": False,
    "conv.tiles": False,
}
ODD_ITEMS = [np.dtype("S3"), np.dtype("c16")]  # These are only moved.
PRETENCES = {
    "native": {},
    "as-gpu": {"gpu": True},
    "as-cpu": {"cpu": True},
    "huge": {"huge": True},
    "huge-as-gpu": {"gpu": True, "huge": True},
}


@pytest.fixture(params=list(filter(is_eager_kernel, KERNEL_NAMES)))
def candidate(request):
    _core.prefer_kernel(request.param)
    yield request.param
    _core.prefer_kernel(None)


def dtypes_for(pretence):
    """Each dtype costs a build of each kernel, so the quick profile tries few under a pretence."""
    if devices.PROFILE == "long":
        return devices.tried(dtypes.REAL) + ODD_ITEMS
    if pretence == "as-cpu":
        return [np.dtype("f4")]
    if "huge" in pretence:
        return [np.dtype("f4" if "gpu" in pretence else "f2")]
    return [np.dtype(name) for name in ("i1", "f2", "f4")] + ODD_ITEMS


def large_pieces(dtype):
    """Return joins whose pieces are just worth a launch each."""
    rng = np.random.default_rng(0)
    width = 64 * (256 // dtype.itemsize + 1)
    a, b = (dtypes.random_array(rng, (16, width + extra), dtype) for extra in (0, 64))
    return [Call("concat", [a, b], 1), Call("split", np.hstack([a, b]), [width], 1)]


def narrow_rows(dtype):
    """Return broadcasts with just enough short rows to be taken several as one, and some over."""
    make = Maker(dtype)
    return [Call("add", make(10925, 3), make(3)), Call("multiply", make(20), make(1641, 20))]


@functools.cache
def calls_and_results(make_calls, dtype):
    calls = [c for c in make_calls(dtype) if dtype in dtypes.REAL or not c.spec.computes]
    return [(call, call.expected()) for call in calls]


def kernel_of(candidate):
    return candidate.split(".")[0]


@functools.cache
def kernels_of(call):
    return set(map(kernel_of, launched_kernels(call.explain())))


def check_candidate(candidate, make_calls, pretence):
    if candidate.endswith(".copies"):
        make_calls = large_pieces
    elif candidate == "map.narrow":
        make_calls = narrow_rows
    checked = 0
    for dtype in dtypes_for(pretence):
        for call, expected in calls_and_results(make_calls, dtype):
            if not call.spec.is_worth_building(dtype):
                continue
            if kernel_of(candidate) in kernels_of(call) and (
                candidate in launched_kernels(call.explain())
            ):
                # A cached buffer may hold the last candidate's answer, so `out` is better.
                if isinstance(expected, list | tuple) or not call.spec.has_out:
                    call.check(expected)
                else:
                    call.check_in_out(expected)
                checked += 1
    is_cpu = "cpu" in pretence or (devices.current().kind == "cpu" and "gpu" not in pretence)
    assert (checked > 0) == (IS_FOR_A_CPU.get(candidate, is_cpu) == is_cpu)


def test_every_kernel_has_candidates_with_distinct_names():
    kernels = set(map(kernel_of, KERNEL_NAMES))
    assert kernels >= {"fill", "copy", "concat", "split", "add_n"}
    assert kernels >= {"map", "gather", "reduce", "matmul", "softmax", "pool", "depthwise", "conv"}
    assert len(set(KERNEL_NAMES)) == len(KERNEL_NAMES)


@pytest.mark.parametrize("pretence", ["native", "as-gpu"])
def test_every_candidate_matches_numpy(accelerator, candidate, pretence):
    with devices.using(accelerator, **PRETENCES[pretence]):
        check_candidate(candidate, samples, pretence)


@pytest.mark.every_kernel
@pytest.mark.parametrize("pretence", PRETENCES)
def test_every_candidate_matches_numpy_in_small_shapes(accelerator, candidate, pretence):
    with devices.using(accelerator, **PRETENCES[pretence]):
        check_candidate(candidate, small_samples, pretence)


def test_the_pretence_of_huge_arrays_gives_64_bit_indices(accelerator):
    for huge in (False, True):
        with devices.using(accelerator, huge=huge):
            for call in small_samples(np.dtype("f4")):
                assert ("64-bit" in call.explain()) == huge, call


def test_explain_gives_the_device_its_launches_and_the_refusals(accelerator):
    name = "|".join(map(re.escape, KERNEL_NAMES))
    with devices.using(accelerator):
        lines = [line for c in small_samples(np.dtype("f4")) for line in c.explain().splitlines()]

    for line in lines:
        assert re.match(
            rf"({name}) on {accelerator}: |\s+launches \S|\s+({name}) refused: \S", line
        )
    assert any("refused" in line for line in lines)


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.computes))
def test_arithmetic_that_the_device_lacks_is_refused(accelerator, op):
    with devices.using(accelerator):
        for dtype in set(SPECS[op].dtypes) - {*accelerator.dtypes, np.dtype(bool)}:
            call = example(op, Maker(dtype))
            with raises_from(op, TypeError, accelerator, dtype):
                call.run()
