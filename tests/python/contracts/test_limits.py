"""Limits can be reached, and going past one costs nothing. Memory grows linearly."""

import json
import re

import numpy as np
import pytest

import opkiln as ok
from specs import ops_where
from support import REPOSITORY, memory
from support.checks import assert_identical, raises_from
from support.odd_objects import holding_itself, nested
from support.processes import output_of

TAKE_A_LIST = ops_where(lambda spec: spec.takes_a_list)
MAX_RANK = 64
MAX_ITEMS = 2**24
MAX_THREADS = 1024
MANY = 100_000

X = np.ones((2, 3), "f4")
IMAGE = np.ones((1, 5, 7, 3), "f4")
DEEPEST = np.arange(6, dtype="f4").reshape(2, *[1] * (MAX_RANK - 2), 3)


class Unread:
    """A sequence that fails the test if any item is fetched."""

    def __init__(self, length):
        self._length = length

    def __len__(self):
        return self._length

    def __getitem__(self, index):
        pytest.fail("an item was read before the length was checked")


def test_the_page_states_the_limits():
    text = (REPOSITORY / "docs" / "limits.md").read_text(encoding="utf-8")
    for row, limit in [("Rank", MAX_RANK), ("Items", "2^24"), ("Threads", MAX_THREADS)]:
        assert re.search(rf"^\| {row}[^|]*\| {re.escape(str(limit))}\b", text, re.MULTILINE), row


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: ok.concat([x, x], -1), lambda x: np.concatenate([x, x], -1)),
        (lambda x: ok.stack(list(x)), np.copy),
        (lambda x: ok.split(x, 3, -1)[1], lambda x: x[..., 1:2]),
        (lambda x: ok.fill(x.shape, x[0]), lambda x: x[[0, 0]]),
        (lambda x: ok.tile(x, [2] + [1] * 63), lambda x: np.concatenate([x, x])),
        (lambda x: ok.transpose(x, range(63, -1, -1)), np.transpose),
        (lambda x: ok.pad(x, [(0, 0)] * 64), np.copy),
        (lambda x: ok.reshape(x.ravel(), x.shape), np.copy),
        (lambda x: ok.add_n([x, x]), lambda x: 2 * x),
        (lambda x: ok.multiply(x, x[:1]), lambda x: x * x[:1]),
        (lambda x: ok.softmax(x, 1), np.ones_like),
        (lambda x: ok.linear(x, np.eye(3, dtype="f4")), np.copy),
        (lambda x: ok.constant(x.tolist(), "f4"), np.copy),
        (lambda x: ok.average([x, x]), np.copy),
        (lambda x: ok.average(iter([x.astype("i4")] * 2)), lambda x: x.astype("i4")),
        (lambda x: ok.Program(ok.relu, x)(x), np.copy),
    ],
)
def test_the_highest_rank_works(call, expected):
    # NumPy 2.0 cannot take the bytes of a view of this rank.
    assert_identical(call(DEEPEST), expected(DEEPEST).copy())


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("stack", [[DEEPEST]]),
        ("fill", [Unread(MAX_RANK + 1), 0]),
        ("fill", [DEEPEST.shape, 0, "(2,)f4"]),
        ("zeros_like", [DEEPEST, "(2,)f4"]),
        ("tile", [X, Unread(MAX_RANK + 1)]),
        ("reshape", [X, Unread(MAX_RANK + 1)]),
        ("transpose", [X, Unread(MAX_RANK + 1)]),
        ("pad", [X, Unread(MAX_RANK + 1)]),
        ("concat_offset", [[Unread(MAX_RANK + 1)]]),
        ("constant", [nested(MAX_RANK + 1)]),
        ("constant", [holding_itself()]),
    ],
)
def test_a_higher_rank_is_refused(op, args):
    with raises_from(op, ValueError, MAX_RANK):
        getattr(ok, op)(*args)


@pytest.mark.parametrize("op", [*TAKE_A_LIST, "concat_offset", "average"])
@pytest.mark.parametrize("length", [MAX_ITEMS + 1, 2**62])
def test_too_many_inputs_are_refused_before_one_is_read(op, length):
    with raises_from(op, ValueError, MAX_ITEMS):
        getattr(ok, op)(Unread(length))


@pytest.mark.parametrize("op", [*TAKE_A_LIST, "concat_offset"])
def test_the_most_inputs_pass_that_check(op):
    class Empty(Unread):
        def __iter__(self):
            return iter(())

    with raises_from(op, ValueError, "but 0 items"):
        getattr(ok, op)(Empty(MAX_ITEMS))


def test_too_many_cuts_are_refused_before_one_is_read():
    with raises_from("split", ValueError, MAX_ITEMS):
        ok.split(X, Unread(MAX_ITEMS + 1))


def test_the_most_threads_work_and_more_are_refused(threads):
    ok.set_num_threads(MAX_THREADS)
    assert_identical(ok.add(X, X), 2 * X)
    with raises_from("set_num_threads", ValueError, MAX_THREADS):
        ok.set_num_threads(MAX_THREADS + 1)


def test_a_window_may_span_2_to_the_60_cells_and_no_more():
    assert ok.max_pool2d(IMAGE, 2**60, 2**60, "same").shape == (1, 1, 1, 3)
    with raises_from("max_pool2d", ValueError, "too large"):
        ok.max_pool2d(IMAGE, 2**60 + 2, 2**60, "same")


def test_an_item_may_not_take_2_gib():
    with raises_from("zeros_like", TypeError):
        ok.zeros_like(X[:0], "V2147483648")


REFUSALS = [
    *(f"{op}(vast(2**24 + 1, 1))" for op in [*TAKE_A_LIST, "average"]),
    *(f"{op}(too_long)" for op in ["concat", "stack", "add_n", "concat_offset", "average"]),
    "raw_ops.AddN(too_long)",
    "raw_ops.ConcatV2(too_long, 0)",
    "raw_ops.ConcatOffset(0, too_long)",
    "split(vast(0), 2**24 + 1)",
    "split(x, too_long)",
    "split(x, vast(2**24 + 1, dtype='i8'))",
    "add_n([x], weights=too_long)",
    "add_n([x], weights=range(2**24 + 1))",
    "add_n([x], weights=vast(2**24 + 1))",
    "average([x], weights=range(2**24 + 1))",
    "relu(x, alpha=too_long)",
    "relu(x, alpha=vast(2**24 + 1))",
    "hard_sigmoid(x, too_long)",
    "fill(too_long, 0)",
    "tile(vast(2**30), 2**40)",
    "pad(vast(2**30), 2**62)",
    "stack([vast(2**60)] * 16)",
    "add(vast(2**32, dtype='f2'), vast(2**32, 1))",
    "conv2d(vast(1, 2**14, 2**14, 1), vast(1, 1, 1, 1), padding=2**40)",
    "max_pool2d(vast(1, 2**40, 1, 1), (2, 1), 1, (2**40 + 1, 0), dilation=2**40 + 1)",
]


@pytest.mark.no_asan
def test_refusals_need_no_memory_and_no_walk_over_the_input():
    """Work in proportion to any of these arguments would run into one of the two caps."""
    code = f"""
        import resource
        from support.memory import cap_memory
        from support.odd_objects import vast
        x, too_long = np.ones(1), [1.0] * (2**24 + 1)
        cap_memory(16 << 20)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        for call in {REFUSALS!r}:
            try:
                eval("ok." + call)
            except ValueError:
                continue
            except MemoryError:
                pass
            print(call, flush=True)
    """
    assert output_of(code, env=memory.child_environment()) == ""


def test_a_hundred_thousand_inputs_are_ordinary():
    whole = (np.arange(2.0 * MANY) % 1000).reshape(MANY, 2)
    rows, total = list(whole), whole.sum(0)

    assert_identical(ok.concat(rows), whole.ravel())
    assert_identical(ok.stack(ok.split(whole.ravel(), MANY), -1), whole.T)
    assert_identical(ok.add_n(rows, weights=[2] * MANY), 2 * total)
    assert_identical(ok.raw_ops.AddN(rows), total)
    assert_identical(ok.Program(lambda *x: ok.add_n(x), *rows)(*rows), total)
    np.testing.assert_allclose(ok.average(rows), total / MANY, rtol=MANY * 2**-53)


def measured(code):
    imports = (
        "import json; from benchmarks.scaling import *; from support.memory import peak_growth"
    )
    return json.loads(
        output_of(code, imports=imports, cwd=REPOSITORY, env=memory.child_environment())
    )


@pytest.mark.long
@pytest.mark.no_asan
def test_at_ten_times_the_benchmarks_sizes_memory_is_the_result_and_bounded_scratch():
    code = """
        scratch = {}
        for w in WORKLOADS:
            if w.name in NAMES:
                large = scaled(w, FACTOR)
                run = call_of(large)
                results = run()
                size = sum(x.nbytes for x in results) if type(results) is list else results.nbytes
                del results
                scratch[w.name] = peak_growth(run) - size
                del run
        print(json.dumps(scratch))
    """
    scratch = measured(code)
    assert len(scratch) > 20
    # Room for thread stacks, packed weights and huge pages.
    assert {name: size for name, size in scratch.items() if size > 12 << 20} == {}


@pytest.mark.long
@pytest.mark.no_asan
def test_memory_is_linear_in_the_number_of_inputs():
    code = """
        lists = [small_inputs(count) for count in (10_000, 100_000)]
        peaks = {n: [peak_growth(make(x)) for x in lists] for n, make in MANY_INPUTS.items()}
        print(json.dumps(peaks))
    """
    peaks = measured(code)
    for name, (few, many) in peaks.items():
        # A vector that doubles may be twice as full at one count as at the other.
        assert many < 2 * 10 * few + (4 << 20), name
        assert many < 3072 * MANY, name
    assert peaks["average, generator"][1] < 1 << 20
