"""Every candidate of every kernel gives the same answer, and explain says which one runs."""

import concurrent.futures
import functools
import re

import numpy as np
import pytest

import opkiln as ok
from opkiln import _core
from support import dtypes
from support.calls import Call, is_eager_kernel, launched_kernels, samples
from support.checks import assert_result, raises_from

KERNEL_NAMES = _core.kernel_names()
# SSE2 has no byte shuffle, so these must refuse every call there.
NOT_ON_SSE2 = {
    *["copy.planes", "copy.shuffle", "copy.repeat", "copy.staged"],
    *["concat.shuffle", "split.shuffle"],
}


@functools.cache
def calls_and_results():
    names = ["u1", "f2", dtypes.BFLOAT16, "f4", "f8", "i8", "c16", "S3"]
    return [(call, call.expected()) for name in names for call in samples(name)]


def calls_that_launch(candidate):
    """Return them with their results. There are some, unless the instruction set rules it out."""
    pairs = [p for p in calls_and_results() if candidate in launched_kernels(p[0].explain())]
    assert bool(pairs) != (_core.get_isa() == "sse2" and candidate in NOT_ON_SSE2)
    return pairs


@pytest.fixture(params=list(filter(is_eager_kernel, KERNEL_NAMES)))
def candidate(request):
    _core.prefer_kernel(request.param)
    yield request.param
    _core.prefer_kernel(None)


def test_every_kernel_has_candidates_with_distinct_names():
    kernels = {name.split(".")[0] for name in KERNEL_NAMES}
    assert kernels >= {"fill", "copy", "concat", "split", "add_n"}
    assert kernels >= {"map", "gather", "reduce", "matmul", "softmax", "pool", "depthwise", "conv"}
    assert len(set(KERNEL_NAMES)) == len(KERNEL_NAMES)


def test_these_calls_reach_every_candidate(candidate):
    assert calls_that_launch(candidate)


def test_every_candidate_matches_numpy(isa, candidate):
    for call, expected in calls_that_launch(candidate):
        assert_result(call.run(), expected, call)


def test_every_candidate_matches_numpy_on_threads(isa, threads, candidate):
    for call, expected in calls_that_launch(candidate):
        assert_result(call.run(), expected, call)


def test_no_candidate_depends_on_the_thread_count(threads, candidate):
    for call, _ in calls_that_launch(candidate):
        ok.set_num_threads(1)
        expected = call.run()
        ok.set_num_threads(3)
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


def ones(*shape):
    return np.ones(shape, np.float32)


def depthwise(weights_shape, **options):
    x = ones(1, 15, 17, weights_shape[2])
    return Call("depthwise_conv2d", x, ones(*weights_shape), padding="same", **options)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("map.rows", Call("add", ones(500, 300), ones(500, 300))),
        ("map.rows", Call("multiply", ones(50, 3000), ones(3000))),
        ("map.rows", Call("add", ones(50, 307)[:, :300], ones(50, 300))),
        ("map.rows", Call("add", ones(50, 300), ones(50, 1))),
        ("map.staged", Call("add", ones(50, 300), ones(300))),
        ("map.staged", Call("add", np.broadcast_to(ones(600), (20000, 600)), ones(20000, 1))),
        ("map.staged", Call("add", ones(5000, 3), ones(3))),
        ("map.staged", Call("multiply", ones(5000, 3), ones(5000, 1))),
        ("map.rows", Call("relu", ones(500, 3), alpha=0.1)),
        ("map.rows", Call("clip", ones(500, 3), 0, 6)),
        ("map.staged", Call("relu", ones(500, 3), alpha=[0.1, 0.2, 0.3])),
        ("map.rows", Call("where", ones(500, 3) > 0, ones(500, 3), 0)),
        ("map.rows", Call("astype", ones(500, 3), "i1")),
        ("gather.runs", Call("take", ones(500, 3), [1, 2], 0)),
        ("matmul.tiles", Call("matmul", ones(5, 30, 20), ones(5, 20, 40))),
        ("matmul.tiles", Call("linear", ones(5, 30, 20), ones(20, 40), ones(40))),
        ("matmul.tiles", Call("conv2d", ones(1, 5, 7, 20), ones(1, 1, 20, 40))),
        ("conv.tiles", Call("conv2d", ones(1, 5, 7, 20), ones(3, 3, 20, 40))),
        ("add_n.padded", Call("add_padded", [ones(500, 24), ones(500, 32)])),
        ("softmax.short", Call("softmax", ones(500, 2))),
        ("softmax.short", Call("softmax", ones(500, 15))),
        ("softmax.medium", Call("softmax", ones(500, 16))),
        ("softmax.medium", Call("softmax", ones(5, 61))),
        ("softmax.long", Call("softmax", ones(3, 61))),
        ("softmax.long", Call("softmax", ones(500, 257))),
        ("softmax.long", Call("softmax", ones(2, 16384))),
        ("softmax.huge", Call("softmax", ones(16385))),
        ("softmax.strided", Call("softmax", ones(2, 21, 67), 1)),
        ("pool.global", Call("avg_pool2d", ones(2, 7, 7, 35), 7)),
        ("pool.global", Call("max_pool2d", ones(2, 23, 29, 3), (23, 29))),
        ("pool.sliding", Call("avg_pool2d", ones(2, 7, 7, 35), 2)),
        ("pool.sliding", Call("max_pool2d", ones(2, 7, 7, 3), 3, 2, "same")),
        ("pool.sliding", Call("max_pool2d", ones(2, 7, 7, 35), 2, return_indices=True)),
        *[
            (f"depthwise.{size}x{size}{suffix}", depthwise((size, size, channels), stride=stride))
            for size in (3, 5, 7)
            for stride, suffix in [(1, ""), (2, "s2")]
            for channels in (32, 35)
        ],
        ("depthwise.3x3", Call("conv2d", ones(1, 15, 17, 32), ones(3, 3, 1, 32), groups=32)),
        ("depthwise.rows", depthwise((2, 4, 32))),
        ("depthwise.general", depthwise((3, 3, 32), stride=3)),
    ],
    ids=lambda value: getattr(value, "op", value),
)
def test_the_shape_selects_one_launch_of_a_candidate(isa, name, call):
    assert launched_kernels(call.explain()) == [name]


@pytest.mark.parametrize(("width", "name"), [(15, "copy.staged"), (61, "copy.rows")])
def test_only_short_rows_of_every_other_item_are_staged(width, name):
    call = Call("pad", ones(2, 5000, 2 * width)[..., ::2], 1)
    assert launched_kernels(call.explain())[-1] == name


def test_one_value_around_an_image_takes_only_fills_and_a_join():
    launches = launched_kernels(Call("pad", ones(5000, 3), 1).explain())
    assert {name.split(".")[0] for name in launches} == {"fill", "concat"}


def test_a_reshaped_view_launches_nothing():
    assert not set(launched_kernels(Call("reshape", ones(4, 6), -1).explain())) & set(KERNEL_NAMES)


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
