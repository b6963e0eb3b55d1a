"""opkiln.dask, and the ops inside Dask's tasks."""

import contextlib
import os
import pathlib
import signal
import time
from functools import partial
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
from dask.core import get_deps

import opkiln as ok
from support import dtypes
from support.checks import assert_identical, raises_from
from support.processes import output_of, run_python

CHUNKS = [(2, 7), (5, 3), (-1, -1), (4, 2)]


def chunked(arrays):
    return [da.from_array(x, CHUNKS[i % len(CHUNKS)]) for i, x in enumerate(arrays)]


def assert_computes(lazy, expected):
    assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
    assert_identical(np.asarray(lazy.compute()), expected)


def test_nested_mappings_are_averaged_and_keep_their_form():
    def item(x):
        return {"layer": {"w": x, "none": {}}}

    lazy = ok.dask.average([item(da.ones(2)), item(np.full(2, 3.0))])
    delayed = ok.dask.average([dask.delayed(item)(np.ones(2)), item(np.full(2, 3.0))])

    for (result,) in (dask.compute(lazy), dask.compute(delayed)):
        assert result["layer"]["none"] == {}
        assert_identical(result["layer"]["w"], np.full(2, 2.0))


def never():
    raise AssertionError("computed while the graph was built")


@pytest.mark.parametrize("count", [1, 17])
@pytest.mark.parametrize("dtype", ["i1", "u8", "f2", dtypes.BFLOAT16, "f4", "c16"], ids=str)
def test_the_trees_equal_the_eager_calls(rng, dtype, count):
    # These sums are exact in float32 in any order, but not in a half type.
    arrays = list(rng.integers(0, 2000, (count, 5, 7)).astype(dtype))
    weights = [1.0] * (count - 1) + [33.0 - count]

    assert_computes(ok.dask.add_n(chunked(arrays)), ok.add_n(arrays))
    assert_computes(
        ok.dask.average(chunked(arrays), weights=weights), ok.average(arrays, weights=weights)
    )
    if np.dtype(dtype).kind not in "iu":
        assert_computes(
            ok.dask.add_n(chunked(arrays), weights=weights), ok.add_n(arrays, weights=weights)
        )


def test_add_n_promotes_before_any_partial_sum():
    arrays = [np.full((5, 7), 100, "i1")] * 8 + [np.ones((5, 7), ">i4")]
    assert_computes(ok.dask.add_n(chunked(arrays)), np.full((5, 7), 801, "i4"))


@pytest.mark.parametrize("shape", [(), (0, 3), (1, 4)], ids=str)
def test_any_shape_will_do_and_numpy_arrays_may_join(shape):
    items = [da.full(shape, 2.0, chunks=2), np.full(shape, 4.0)] * 3
    assert_computes(ok.dask.add_n(iter(items)), np.full(shape, 18.0))
    assert_computes(ok.dask.average(iter(items)), np.full(shape, 3.0))


@pytest.mark.parametrize("reduce", [ok.dask.add_n, ok.dask.average])
def test_other_weights_make_another_graph(reduce):
    items = [da.zeros(3), da.ones(3)]
    low, high = dask.compute(reduce(items, weights=[1, 0]), reduce(items, weights=[0, 1]))
    assert (low[0], high[0]) == (0, 1)


@pytest.mark.parametrize("reduce", [ok.dask.add_n, ok.dask.average])
def test_graphs_are_lazy_and_no_task_needs_many_blocks(reduce):
    items = [da.from_delayed(dask.delayed(never)(), (3,), "f4") + i for i in range(70)]
    (optimised,) = dask.optimize(reduce(items))
    dependencies, _ = get_deps(dict(optimised.dask))
    assert max(map(len, dependencies.values())) == 4


def checkpoint(value, size=3):
    return {"w": np.full(size, value, "f2"), "steps": np.array(value)}


def test_state_dicts_may_be_delayed_or_hold_dask_arrays():
    states = [checkpoint(value) for value in range(9)]
    delayed = [states[0], *(dask.delayed(checkpoint)(value) for value in range(1, 9))]
    of_arrays = [{key: da.from_array(x, 2) for key, x in state.items()} for state in states]
    expected = ok.average(states, weights=range(9))
    for items in (delayed, of_arrays):
        (result,) = dask.compute(ok.dask.average(items, weights=range(9)))
        assert list(result) == list(expected)
        for key, x in expected.items():
            assert_identical(np.asarray(result[key]), x)


def test_empty_arrays_may_differ_in_their_chunks():
    items = [da.ones(0, chunks=((0, 0),)), np.ones(0)]
    assert_computes(ok.dask.add_n(items), np.ones(0))
    assert_computes(ok.dask.average(items), np.ones(0))


@pytest.mark.parametrize("last", [checkpoint, dask.delayed(checkpoint)], ids=["plain", "delayed"])
def test_a_generator_may_reuse_one_buffer(last):
    def states():
        state = checkpoint(0)
        for state["w"][...] in (1, 2):
            yield state
        yield last(6)

    (mean,) = dask.compute(ok.dask.average(states()))
    assert_identical(mean["w"], np.full(3, 3, "f2"))


def test_what_must_not_be_delayed_is_named():
    with raises_from("average", TypeError, "items[0] is delayed"):
        ok.average([dask.delayed(never)()])
    with raises_from("dask.average", TypeError, "weights[0] is delayed"):
        ok.dask.average([1.0], weights=[dask.delayed(never)()])


@pytest.mark.parametrize("index", [6, 8])
def test_a_delayed_misfit_is_named_when_it_is_computed(index):
    items = [dask.delayed(checkpoint)(1, 3 + (i == index)) for i in range(9)]
    mean = ok.dask.average(items)
    with raises_from("dask.average", ValueError, f"items[{index}]['w']", "(4,)", "(3,)"):
        mean.compute()


@pytest.mark.parametrize("name", ["add_n", "average"])
def test_errors_are_raised_while_the_graph_is_built(name):
    x = da.from_delayed(dask.delayed(never)(), (3,), "f4")
    for items, weights, error, mention in [
        ([], None, ValueError, ""),
        (None, None, TypeError, "None"),
        ([x, x[:2]], None, ValueError, "[1] has shape (2,)"),
        ([x, x[x > 0]], None, ValueError, "compute_chunk_sizes"),
        ([x.astype("U2")], None, TypeError, "U2"),
        ([da.ma.masked_less(x, 0)], None, TypeError, "masked"),
        ([x, x], [1], ValueError, "weights"),
        ([x, x], [1, 1j], TypeError, "weights"),
    ]:
        with raises_from(f"dask.{name}", error, mention):
            getattr(ok.dask, name)(items, weights=weights)


def test_each_function_keeps_its_own_rules():
    x = da.ones(3, dtype="i4")
    with raises_from("dask.add_n", TypeError, "int32"):
        ok.dask.add_n([x], weights=[1])
    with raises_from("dask.average", TypeError, "items[1]", "int64"):
        ok.dask.average([x, x.astype("i8")])
    for weights in ([1, -1], [0, 0], [1, np.nan]):
        with raises_from("dask.average", ValueError, "weights"):
            ok.dask.average([x, x], weights=weights)


def test_without_dask_the_error_names_the_extra():
    done = run_python("import sys; sys.modules['dask'] = None; ok.dask", check=False)
    assert "ImportError: opkiln.dask needs Dask; install opkiln's dask extra" in done.stderr


FILTERS = np.arange(-18, 18, dtype="f4").reshape(3, 3, 2, 2)
# Dask finds these functions' dtypes by itself, from empty and one-element blocks.
BLOCK_OPS = {
    "add": lambda x: ok.add(x, x),
    "add_n": lambda x: ok.add_n([x, x], weights=[1, 2]),
    "add_padded": lambda x: ok.add_padded([x, x[..., :1]]),
    "asarray": ok.asarray,
    "average": lambda x: ok.average([x, x + 2]),
    "clip": partial(ok.clip, min=0, max=3),
    "concat": lambda x: ok.concat(ok.split(x, [1], -1)[::-1], -1),
    "constant": ok.constant,
    "fill": lambda x: ok.fill(x.shape, 2, x.dtype),
    "hard_sigmoid": ok.hard_sigmoid,
    "hard_swish": ok.hard_swish,
    "multiply": lambda x: ok.multiply(x, 2),
    "pad": lambda x: ok.pad(x[..., 1:], [(0, 0)] * 3 + [(1, 0)]),
    "relu": ok.relu,
    "reshape": lambda x: ok.reshape(x, x.shape),
    "sigmoid": ok.sigmoid,
    "softmax": ok.softmax,
    "stack": lambda x: ok.stack([x, x])[1],
    "tile": lambda x: ok.tile(x[..., :1], 2),
    "transpose": lambda x: ok.transpose(x.T),
    "zeros_like": ok.zeros_like,
    "avg_pool2d": partial(ok.avg_pool2d, window=3, stride=1, padding="same"),
    "max_pool2d": partial(ok.max_pool2d, window=3, stride=1, padding="same"),
}
# These refuse Dask's probe, which has one channel, so they need `dtype`.
WEIGHTED_OPS = {
    "conv2d": lambda x: ok.conv2d(x, FILTERS, padding="same"),
    "depthwise_conv2d": lambda x: ok.depthwise_conv2d(x, FILTERS[..., 0], padding="same"),
    "linear": lambda x: ok.linear(x, FILTERS[0, 0]),
}


@pytest.mark.parametrize("name", BLOCK_OPS | WEIGHTED_OPS)
def test_every_op_runs_in_map_blocks_and_map_overlap(rng, name):
    op = (BLOCK_OPS | WEIGHTED_OPS)[name]
    x = rng.integers(-5, 5, (3, 8, 9, 2)).astype("f4")
    hints = {"dtype": x.dtype} if name in WEIGHTED_OPS else {}

    images = da.from_array(x, (1, -1, -1, -1)).map_blocks(op, **hints)
    tiles = da.from_array(x, (2, 4, 5, -1)).map_overlap(op, (0, 1, 1, 0), "none", **hints)

    assert type(images._meta) is type(tiles._meta) is np.ndarray
    assert_computes(images, op(x))
    assert_computes(tiles, op(x))


def pool_threads():
    names = []
    for path in pathlib.Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            names.append(path.read_text())
    return names.count("opkiln\n")


def test_the_threaded_scheduler_shares_one_pool():
    code = """
        import dask.array as da, os
        x = da.ones((16, 1 << 19), chunks=(1, -1), dtype="f4").map_blocks(ok.sigmoid)
        for count in (1, 3):
            ok.set_num_threads(count)
            ok.dask.average([x, x + 1]).sum().compute(scheduler="threads", num_workers=8)
            tasks = os.listdir("/proc/self/task")
            names = [open(f"/proc/self/task/{n}/comm").read() for n in tasks]
            print(names.count("opkiln\\n"))
    """
    assert output_of(code).split() == ["0", "2"]


WORKER_BYTES = 400 << 20


@pytest.fixture
def client(tmp_path):
    """Two worker processes. Starting them changes this process's environment."""
    from distributed import Client, LocalCluster

    with mock.patch.dict(os.environ):
        for name in ("OMP_NUM_THREADS", "OPKILN_NUM_THREADS"):
            os.environ.pop(name, None)
        os.environ["OPKILN_CACHE_MB"] = "32"
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        )
        with cluster, Client(cluster) as client:
            yield client


@pytest.mark.long
@pytest.mark.no_asan
def test_a_cluster_reduces_more_than_its_memory_on_one_thread_a_task(client):
    size, count = 1 << 23, 96
    items = [da.arange(size, chunks=size // 8, dtype="f4") % 2 + i for i in range(count)]
    assert sum(x.nbytes for x in items) > 3 * 2 * WORKER_BYTES
    load = dask.delayed(lambda i: {"w": np.full(size // 4, i, "f4"), "steps": np.array(2 * i)})
    workers = client.run(os.getpid)

    total = ok.dask.add_n(items)[-2:].compute(), ok.dask.add_n(items).max().compute()
    mean = ok.dask.average(items).min().compute()
    state = ok.dask.average([load(i) for i in range(256)]).compute()

    assert (list(total[0]), total[1], mean) == ([4560, 4656], 4656, 47.5)
    assert (state["steps"], state["w"].min(), state["w"].max()) == (255, 127.5, 127.5)
    assert client.run(os.getpid) == workers  # None was restarted for its memory.
    assert set(client.run(ok.get_num_threads).values()) == {1}
    assert set(client.run(pool_threads).values()) == {0}


@pytest.mark.long
@pytest.mark.no_asan
def test_a_cluster_survives_a_worker_killed_midway(client, tmp_path):
    gate = tmp_path / "gate"

    def load(i):
        while i == 63 and not gate.exists():
            time.sleep(0.01)
        return {"w": np.full(1000, i, "f4"), "steps": np.array(2 * i)}

    states = [dask.delayed(load)(i) for i in range(64)]
    arrays = [da.from_delayed(state["w"], (1000,), "f4") for state in states]
    futures = client.compute([ok.dask.average(states), ok.dask.add_n(arrays)])

    def holders_of_partial_sums():
        held = client.has_what().items()
        return [w for w, keys in held if any("_merge_sums" in str(key) for key in keys)]

    deadline = time.monotonic() + 60
    while not (holders := holders_of_partial_sums()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.kill(client.run(os.getpid)[holders[0]], signal.SIGKILL)
    gate.touch()

    state, total = (future.result(timeout=120) for future in futures)
    assert state["steps"] == 63
    assert_identical(state["w"], np.full(1000, 31.5, "f4"))
    assert_identical(total, np.full(1000, 2016, "f4"))
