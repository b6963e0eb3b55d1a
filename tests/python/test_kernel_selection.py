"""Every candidate of every kernel gives the same answer, and explain says which one runs."""

import concurrent.futures
import functools
import re

import numpy as np
import pytest

import opkiln as ok
from opkiln import _core
from support import dtypes
from support.calls import Call, launched_kernels, varied_calls
from support.checks import assert_result, raises_from

KERNEL_NAMES = _core.kernel_names()


@functools.cache
def calls_and_results():
    names = ["u1", "f2", dtypes.BFLOAT16, "f4", "i8", "c16", "S3"]
    return [(call, call.expected()) for name in names for call in varied_calls(np.dtype(name))]


def calls_that_launch(candidate):
    return [
        pair for pair in calls_and_results() if candidate in launched_kernels(pair[0].explain())
    ]


@pytest.fixture(params=KERNEL_NAMES)
def candidate(request):
    _core.prefer_kernel(request.param)
    yield request.param
    _core.prefer_kernel(None)


def test_every_kernel_has_candidates_with_distinct_names():
    kernels = {name.split(".")[0] for name in KERNEL_NAMES}
    assert kernels >= {"fill", "copy", "concat", "split", "add_n"}
    assert len(set(KERNEL_NAMES)) == len(KERNEL_NAMES)


def test_these_calls_reach_every_candidate(candidate):
    assert calls_that_launch(candidate)


def test_every_candidate_matches_numpy(isa, candidate):
    for call, expected in calls_and_results():
        assert_result(call.run(), expected, call)


def test_every_candidate_matches_numpy_on_threads(isa, threads, candidate):
    for call, expected in calls_that_launch(candidate):
        assert_result(call.run(), expected, call)


def test_explain_gives_launches_and_the_refusals_before_them():
    name = "|".join(map(re.escape, KERNEL_NAMES))
    lines = [line for call, _ in calls_and_results() for line in call.explain().splitlines()]

    for line in lines:
        assert re.match(rf"({name})\b|\s+({name}) refused: \S", line)
    assert any("refused" in line for line in lines)


@pytest.mark.parametrize(
    ("call", "kernel"),
    [
        (Call("concat", [np.ones((500, 3))] * 2, 1), "concat"),
        (Call("stack", [np.ones(500)] * 2, 1), "concat"),
        (Call("split", np.ones((500, 4)), 2, 1), "split"),
        (Call("fill", 500, 1.5), "fill"),
        (Call("tile", np.ones((500, 3)), (2, 2)), "copy"),
        (Call("add_n", [np.ones(500)] * 20), "add_n"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a_dense_call_is_one_launch(call, kernel):
    assert [name.split(".")[0] for name in launched_kernels(call.explain())] == [kernel]


def test_explain_follows_a_function_of_several_ops():
    def doubled_pair(x, *, axis):
        return ok.add_n([ok.concat([x, x], axis)] * 2)

    launches = launched_kernels(ok.explain(doubled_pair, np.ones((9, 3)), axis=1))

    assert [name.split(".")[0] for name in launches] == ["concat", "add_n"]


def test_explain_lists_no_kernel_for_arithmetic_on_shapes():
    explanation = ok.explain(ok.concat_offset, [(1,), (2,)])
    assert not any(name in explanation for name in KERNEL_NAMES)


@pytest.mark.parametrize("step", [1, -2])
def test_explain_leaves_out_alone(step):
    memory = np.zeros(8)
    Call("add_n", [np.ones(4)] * 2).explain(out=memory[::step][:4])
    assert not memory.any()


def test_explain_raises_what_the_call_would_and_then_ops_run_again():
    with raises_from("concat", ValueError):
        ok.explain(ok.concat, [])
    Call("fill", 67, 1.5).check()


def test_explain_does_not_capture_other_threads():
    call = Call("tile", np.arange(5), 3)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        results = []
        explanation = ok.explain(lambda: results.append(pool.submit(call.run).result()))

    assert_result(results, [call.expected()])
    assert "copy." not in explanation
