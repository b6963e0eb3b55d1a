"""average and RunningAverage."""

import importlib
import itertools
import pickle
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

import opkiln as ok
from support import dtypes, layouts
from support.checks import assert_identical, assert_result, raises_from
from support.processes import output_of

HALVES = [np.dtype("f2"), np.dtype(dtypes.BFLOAT16)]
INEXACT = [*HALVES, *map(np.dtype, ["f4", "f8", "c8", "c16"])]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]


def running(items, weights=None):
    mean = ok.RunningAverage()
    for item, weight in zip(items, [1] * len(items) if weights is None else weights, strict=True):
        mean.add(item, weight)
    return mean


def listed(items, weights=None):
    return ok.average(items, weights=weights)


def streamed(items, weights=None):
    return ok.average(iter(items), weights=None if weights is None else iter(weights))


def added(items, weights=None):
    return running(items, weights).result()


def merged(items, weights=None):
    mean = ok.RunningAverage()
    for part in (slice(0, 1), slice(1, 3), slice(3, None)):
        mean.merge(running(items[part], None if weights is None else weights[part]))
    return mean.result()


@pytest.fixture(params=[listed, streamed, added, merged])
def mean_of(request):
    return request.param


def state(value=1.0):
    return {"w": np.full((2, 3), value, "f4"), "steps": np.array(int(value)), "b": np.ones(3, "f2")}


def assert_same_state(actual, expected):
    assert type(actual) is dict
    assert list(actual) == list(expected)
    for key, x in expected.items():
        assert_result(actual[key], x, key)


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 67)], ids=str)
@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_it_is_the_weighted_mean_in_the_items_dtype(mean_of, rng, dtype, shape):
    values = rng.uniform(1, 2, (7, *shape)) * (1 + 2j if dtype.kind == "c" else 1)
    items, weights = [np.array(x, dtype) for x in values], rng.uniform(0, 9, 7)

    result = mean_of(items, weights)

    exact = np.tensordot(weights / weights.sum(), np.array(items).astype("c16"), 1)
    assert (type(result), result.dtype, result.shape) == (np.ndarray, dtype, shape)
    # Half types round once; the others at each of seven terms.
    rtol = {"float16": 2**-10.9, "bfloat16": 2**-7.9}.get(dtype.name) or 7 * np.finfo(dtype).eps
    np.testing.assert_allclose(result.astype("c16"), exact, rtol=rtol)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_half_types_neither_stall_nor_overflow(mean_of, dtype):
    x = np.array([1.0, 3.0, 60000.0, 2.0**-24], dtype)
    assert_result(mean_of([x] * 1000), x)


def test_special_values_behave_as_in_a_sum(mean_of):
    a, b = np.array([[np.nan, np.inf, np.inf, -0.0, 3e38], [1, 1, -np.inf, -0.0, 3e38]], "f4")
    expected = np.array([np.nan, np.inf, np.nan, -0.0, 3e38], "f4")
    assert_result(mean_of([a, b]), expected, any_nan=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_equal_integers_average_to_themselves(mean_of, rng, dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, 7, limits.max - 1, limits.max], dtype)
    assert_result(mean_of([x] * 11, rng.uniform(0, 1, 11)), x)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_round_to_nearest_with_ties_to_even(mean_of, rng, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for start in (low, 0, high - 9):
        rows = [[start + int(n) for n in row] for row in rng.integers(0, 10, (4, 200))]
        weights = [1, 2, 2, 1] if dtype.itemsize < 8 else [1, 1, 1, 1]
        sums = np.array(weights, object) @ np.array(rows, object)
        expected = np.array([round(Fraction(n, sum(weights))) for n in sums], dtype)
        assert_result(mean_of(list(np.array(rows, dtype)), weights), expected)
    ends = np.array([[low, high], [high, low]], dtype)
    assert_result(mean_of(list(ends), [1e-30, 0.7]), ends[1])


def test_large_integer_entries_are_averaged_too(mean_of, rng):
    x = rng.integers(0, 256, (5, 100, 300), dtype="u1")
    assert_result(mean_of(list(x)), np.rint(x.mean(0)).astype("u1"))


def test_bools_take_the_majority(mean_of):
    votes = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1]], bool)
    assert_result(mean_of(list(votes)), np.array([1, 0, 1, 0], bool))


@pytest.mark.parametrize("unit", [5e-324, 1e-300, 1e300, 2.0**1022])
def test_only_the_ratios_of_weights_matter(mean_of, unit):
    result = mean_of([state(4), state(8), state(16), state(28)], [3 * unit, unit, unit, 3 * unit])
    np.testing.assert_allclose(result["w"], 15, rtol=3e-7)
    assert result["steps"] == 15


@pytest.mark.parametrize("weights", [[1e-300, 1e300, 0], [0, 1, 0], [0, 1e-300, 0]], ids=str)
def test_a_negligible_weight_leaves_no_trace(mean_of, weights):
    assert_same_state(mean_of([state(9), state(2), state(5)], weights), state(2))


def test_weights_are_any_real_numbers(mean_of):
    weights = [np.float16(1), np.array(2), Fraction(1, 2), HALVES[1].type(3.5), True]
    assert mean_of([8.0, 0.0, 16.0, 0.0, 0.0], weights) == 2


def test_generators_may_reuse_one_buffer():
    def refilled(*values):
        buffer = np.zeros(())
        for buffer[...] in values:
            yield buffer

    for items in ([0.0, 4.0], refilled(0, 4)):
        assert ok.average(items, weights=refilled(1, 3)) == 3


def test_keys_follow_the_first_item(mean_of):
    assert_same_state(mean_of([state(2), dict(reversed(state(4).items()))]), state(3))
    assert mean_of([{}, {}]) == {}


@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", "i8"])
@pytest.mark.parametrize("layout", [x for x in layouts.ALL if x is not layouts.broadcast])
def test_items_may_lie_in_memory_in_any_way(mean_of, layout, dtype):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    items = [layout(x), x + 2, layout(x + 4), layout(x + 2)]
    assert_result(mean_of(items), x + 2)
    assert_identical(layouts.values_of(items[0]), x)


def test_one_array_is_taken_along_its_first_axis():
    assert_result(ok.average(np.arange(6.0).reshape(2, 3)), np.array([1.5, 2.5, 3.5]))


def test_items_and_results_share_nothing_with_the_state():
    item = state(2)
    mean = running([item])
    before = mean.result()
    for x in [*item.values(), *mean.result().values()]:
        x[...] = 99
    mean.add(state(4))
    assert_same_state(before, state(2))
    assert_same_state(mean.result(), state(3))


MISFITS = [
    (state() | {"b": np.ones(4, "f2")}, ValueError, ["['b']", "(4,)", "(3,)"]),
    (state() | {"b": np.ones(3, "f4")}, TypeError, ["['b']", "float32", "float16"]),
    (state() | {"extra": 1.0}, ValueError, ["adds 'extra'"]),
    ({"w": state()["w"]}, ValueError, ["lacks 'steps', 'b'"]),
    (np.ones(3), TypeError, ["is an array", "is a mapping"]),
]
UNREADABLE = [
    (state() | {"b": "text"}, TypeError, ["['b']", "<U4"]),
    (state() | {"b": {"nested": 1.0}}, TypeError, ["['b']"]),
    (state() | {"b": np.ma.ones(3, "f2")}, TypeError, ["['b']", "masked"]),
    (state() | {"b": np.array([None])}, TypeError, ["['b']", "object"]),
    (state() | {"b": [[1], []]}, ValueError, ["['b']"]),
]


@pytest.mark.parametrize(("item", "error", "mentions"), MISFITS + UNREADABLE)
def test_a_refused_item_is_named_and_changes_nothing(item, error, mentions):
    mean = running([state(2), state(4)])
    with raises_from("RunningAverage.add", error, "items[2]", *mentions):
        mean.add(item, 100)
    mean.add(state(9), 2)
    assert_same_state(mean.result(), state(6))
    for way in (listed, streamed):
        with raises_from("average", error, "items[2]", *mentions):
            way([state(), state(), item])


@pytest.mark.parametrize(("item", "error", "mentions"), MISFITS)
def test_a_refused_merge_changes_nothing(item, error, mentions):
    mean = running([state(2)])
    with raises_from("RunningAverage.merge", error, "other", *mentions):
        mean.merge(running([item]))
    with raises_from("RunningAverage.merge", TypeError, "other"):
        mean.merge(item)
    assert_same_state(mean.result(), state(2))


@pytest.mark.parametrize(
    ("weight", "error"),
    [(w, ValueError) for w in (-1, np.nan, np.inf, 2**1024)]
    + [(w, TypeError) for w in ("1", None, 1j, np.complex64(1), [1], np.ones(2))],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_weight_is_refused(weight, error):
    mean = running([state(2)])
    with raises_from("RunningAverage.add", error, "weight"):
        mean.add(state(), weight)
    assert_same_state(mean.result(), state(2))
    for way in (listed, streamed):
        with raises_from("average", error, "weights[1]"):
            way([1.0, 2.0], [1, weight])


@pytest.mark.parametrize("way", [listed, streamed])
def test_weights_must_match_the_items_and_not_all_be_zero(way):
    for weights, mention in [([1], "items[1]"), (itertools.repeat(1), "2 items"), ([0, 0], "zero")]:
        with raises_from("average", ValueError, mention):
            way([1.0, 2.0], weights)
    with raises_from("average", ValueError, "no items"):
        way([])


def test_items_must_be_an_iterable_of_a_sane_length():
    for items in (None, 3.0, state(), "text"):
        with raises_from("average", TypeError, "items"):
            ok.average(items)
    with raises_from("average", ValueError, 2**24):
        ok.average(range(10**30))


@pytest.mark.parametrize("method", ["add", "merge"])
def test_an_average_that_holds_part_of_an_item_says_so(method):
    mean, argument = running([state()]), state() if method == "add" else running([state()])
    interrupt = mock.patch.object(ok._core, "add_n", side_effect=[None, KeyboardInterrupt])
    with interrupt, pytest.raises(KeyboardInterrupt):
        getattr(mean, method)(argument)
    for name, call in [
        ("result", pickle.loads(pickle.dumps(mean)).result),
        ("add", lambda: mean.add(state())),
        ("merge", lambda: ok.RunningAverage().merge(mean)),
    ]:
        with raises_from(f"RunningAverage.{name}", ValueError, "midway"):
            call()


def test_explain_keeps_sums_and_weights_in_step():
    mean = running([state(1)])
    ok.explain(mean.add, state(2))
    ok.explain(mean.merge, running([state(6)]))
    assert_same_state(mean.result(), state(3))


def test_there_is_no_result_until_there_is_weight():
    mean = ok.RunningAverage()
    with raises_from("RunningAverage.result", ValueError, "no items"):
        mean.result()
    mean.add(state(7), 0)
    with raises_from("RunningAverage.result", ValueError, "zero"):
        mean.result()
    mean.add(state(2))
    assert_same_state(mean.result(), state(2))


def test_merging_takes_empties_and_itself_and_leaves_the_other_alone():
    other, mean = running([state(2)]), ok.RunningAverage()
    for source in (ok.RunningAverage(), mean, other, mean, ok.RunningAverage()):
        mean.merge(source)
    mean.add(state(8), 2)
    assert_same_state(mean.result(), state(5))
    assert_same_state(other.result(), state(2))


def test_a_pickled_average_goes_on_by_itself():
    mean, buffers = pickle.loads(pickle.dumps(ok.RunningAverage())), []
    mean.add(state(2), 3)
    data = pickle.dumps(mean, 5, buffer_callback=buffers.append)
    twin = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    twin.add(state(6))
    assert_same_state(twin.result(), state(3))
    assert_same_state(mean.result(), state(2))


def test_threads_may_add_and_read_at_once():
    mean = ok.RunningAverage()

    def work(value):
        for _ in range(32):
            mean.add({key: np.full(100_000, value, "f4") for key in "ab"})
            assert_identical(*mean.result().values())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [1, 2, 3, 6]))
    assert_result(mean.result()["a"], np.full(100_000, 3, "f4"))


def test_threads_may_merge_in_opposite_directions():
    code = """
        import threading
        a, b = ok.RunningAverage(), ok.RunningAverage()
        a.add(np.ones(100_000)), b.add(np.ones(100_000))
        threads = [
            threading.Thread(target=lambda x=x, y=y: [x.merge(y) for _ in range(200)])
            for x, y in [(a, b), (b, a)]
        ]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(round(a.result()[0], 9))
    """
    assert output_of(code) == "1.0"


class Loader:
    """Makes items, each only once the one before is gone."""

    def __init__(self):
        self.last = lambda: None

    def __call__(self, value):
        assert self.last() is None
        x = np.full(3, value)
        self.last = weakref.ref(x)
        return x


class LazyMapping(Mapping):
    def __init__(self, load, value):
        self.load, self.value = load, value

    def __getitem__(self, key):
        return self.load(self.value)

    def __iter__(self):
        return iter(["w"])

    def __len__(self):
        return 1


@pytest.mark.parametrize("values", [[1, 2, 6], [1.0, 2.0, 6.0]], ids=str)
def test_lazy_items_are_held_one_at_a_time(values):
    load = Loader()
    assert ok.average(map(load, values), weights=[1, 1, 1])[0] == 3
    assert ok.average([LazyMapping(load, value) for value in values])["w"][0] == 3


@pytest.mark.no_asan
def test_peak_memory_does_not_grow_with_the_count():
    code = """
        for count in (4, 100):
            ok.average({"w": np.full(1 << 20, i, "f4")} for i in range(count))
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    few_kb, many_kb = map(int, output_of(code).split())
    assert many_kb - few_kb < 8192  # Two items.


def test_a_device_averages_floats_where_they_are(mean_of, accelerator):
    items = [ok.asarray(np.full(5, value, "f4"), device=accelerator) for value in (1, 2, 3, 6)]
    result = mean_of(items)
    assert result.device == accelerator
    assert_identical(ok.to_numpy(result), np.full(5, 3, "f4"))


def test_a_device_refuses_what_would_need_the_host(accelerator):
    half, integer, single = (ok.asarray([1, 2], d, device=accelerator) for d in ("f2", "i4", "f4"))
    assert_identical(ok.to_numpy(ok.average([half, half])), ok.to_numpy(half))
    for way, item in [(streamed, half), (streamed, integer), (listed, integer)]:
        with raises_from("average", TypeError, accelerator, item.dtype):
            way([item, item])
    with raises_from("average", ValueError, "items[1]", accelerator, "cpu"):
        ok.average([single, ok.to_numpy(single)])


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_state_dicts_and_parameters(mean_of, dtype):
    torch = importlib.import_module("torch")
    models = [torch.nn.BatchNorm1d(3).to(getattr(torch, dtype)) for _ in range(2)]
    for model, value in zip(models, (2, 6), strict=True):
        for tensor in model.state_dict().values():
            tensor.fill_(value)
    weights = torch.tensor([3.0, 1.0], requires_grad=True)

    states = mean_of([model.state_dict() for model in models], weights)
    parameters = mean_of([dict(model.named_parameters()) for model in models], weights)

    assert_same_state(parameters, {key: np.full(3, 3, dtype) for key in ("weight", "bias")})
    assert_result(states["num_batches_tracked"], np.array(3))
    assert_result(states["running_var"], np.full(3, 3, dtype))


@pytest.mark.long
def test_pytorch_tensors_that_memory_does_not_describe_are_refused():
    torch = importlib.import_module("torch")
    z = torch.ones(2, dtype=torch.complex64)
    assert_result(ok.average([torch.ones(2, requires_grad=True) * 2]), np.full(2, 2, "f4"))
    for x in (z.conj(), z.conj().imag, z.to_sparse(), z.to("meta"), z.real.to_mkldnn()):
        with raises_from("average", TypeError, "items[0]['w']"):
            ok.average([{"w": x}])


@pytest.mark.long
@pytest.mark.parametrize("framework", ["numpy", "pt"])
def test_open_safetensors_files(mean_of, tmp_path, framework):
    safetensors = pytest.importorskip("safetensors")
    for value in (2, 4):
        importlib.import_module("safetensors.numpy").save_file(state(value), tmp_path / str(value))
    files = [safetensors.safe_open(tmp_path / name, framework) for name in "24"]
    assert_same_state(mean_of(files), dict(sorted(state(3).items())))
