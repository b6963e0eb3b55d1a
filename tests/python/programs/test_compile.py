"""compile: what makes a signature, and what its traces share."""

import collections
import concurrent.futures
import dataclasses
import pickle

import numpy as np
import pytest

import opkiln as ok
from support import devices, dlpack, layouts
from support.calls import launched_kernels
from support.checks import assert_result, raises_from
from support.memory import child_environment
from support.processes import output_of
from support.programs import assert_same_results, maker

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


def counted(fn):
    """Return `fn` compiled, and a list that grows by one with each trace."""
    traces = []

    def traced(*args, **kwargs):
        traces.append(1)
        return fn(*args, **kwargs)

    return ok.compile(traced), traces


def test_each_shape_and_dtype_is_traced_once_and_gives_the_eager_bits(device, rng):
    weights = maker(rng)(5, 20)

    def fn(x):
        return ok.softmax(ok.relu(ok.linear(x, weights)))

    compiled, traces = counted(fn)
    kinds = [((3, 5), "f4"), ((37, 5), "f4"), ((2, 3, 5), "f4"), ((3, 5), "f2"), ((0, 5), "f4")]
    for shape, dtype in kinds * 2:
        x = maker(rng, dtype)(*shape)
        assert_same_results(compiled(x), fn(x))
    assert len(traces) == len(kinds)


def test_constants_on_the_host_follow_the_arguments_to_each_device(accelerator):
    compiled, traces = counted(lambda x: (ok.add(x, X), X))
    there = ok.asarray(X, device=accelerator)

    for _ in range(2):
        assert_result(compiled(X), (2 * X, X))
        results = compiled(there)
        assert [y.device for y in results] == [accelerator] * 2
        assert_result(tuple(map(ok.to_numpy, results)), (2 * X, X))
    assert len(traces) == 2


def test_arguments_on_two_devices_are_a_value_error(accelerator):
    compiled, there = ok.compile(ok.add), ok.asarray(X, device=accelerator)
    compiled(there, there)

    for pair in [(X, there), (there, X)]:
        with raises_from("compile", ValueError, "cpu", accelerator):
            compiled(*pair)


@pytest.mark.parametrize("layout", [*layouts.ALL, dlpack.Tensor])
def test_the_layout_and_the_kind_of_array_are_not_part_of_the_signature(layout):
    compiled, traces = counted(ok.relu)
    compiled(X)
    x = layout(X.copy())

    assert_result(compiled(x), ok.relu(x))
    assert len(traces) == 1


def test_other_arguments_reach_fn_as_they_are_and_are_part_of_the_signature():
    compiled, traces = counted(
        lambda x, reps, *, axis=0, y=None: ok.concat([ok.tile(x, reps), y], axis)
    )

    for reps, axis in [((2, 1), 0), ((1, 2), 1), ((2, 1), 0), ((1, 2), np.int64(1))]:
        expected = np.concatenate([np.tile(X, reps), X + 1], axis)
        assert_result(compiled(X, reps, axis=axis, y=X + 1), expected)
    assert len(traces) == 3


def test_values_that_are_equal_but_act_differently_are_told_apart():
    compiled, traces = counted(lambda x, factors: ok.multiply(x, factors[0]))
    ones = np.ones(2, np.uint8)

    for factor in [1, 1.0, True, 0.0, -0.0, float("nan"), float("nan"), np.float32(1)]:
        assert_result(compiled(ones, (factor,)), ok.multiply(ones, factor))
    assert len(traces) == 7


@pytest.mark.parametrize("value", [[1.0], {}, (1, [2])], ids=["list", "dict", "nested"])
def test_an_unhashable_argument_is_named(value):
    compiled = ok.compile(lambda x, extra: x)

    with raises_from("compile", TypeError, "argument 1", "hashable"):
        compiled(X, value)
    with raises_from("compile", TypeError, "argument 'extra'", "hashable"):
        compiled(X, extra=value)


def test_what_is_not_a_function_of_arrays_is_refused():
    with raises_from("compile", TypeError, "callable"):
        ok.compile(None)
    with raises_from("compile", TypeError, "fn returned"):
        ok.compile(lambda x: 1)(X)
    with raises_from("compile", TypeError, "masked"):
        ok.compile(ok.relu)(np.ma.array(X))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(ok.compile(ok.relu))


def test_a_trace_that_fails_is_not_kept():
    compiled = ok.compile(lambda x: ok.add(x, X))

    for _ in range(2):
        with raises_from("add", ValueError, (4,), (2, 3)):
            compiled(np.ones(4))
    assert_result(compiled(X), 2 * X)


def test_only_the_latest_traces_are_kept():
    compiled, traces = counted(ok.relu)

    for length in [*range(64), 0, 64, 0]:
        compiled(np.ones(length))
    assert len(traces) == 65

    compiled(np.ones(1))
    assert len(traces) == 66


def test_a_trace_has_the_constants_as_they_were_then():
    bias = np.ones(3, np.float32)
    compiled = ok.compile(lambda x: ok.add(x, bias))
    compiled(X)
    bias[1] = 5

    assert_result(compiled(X), X + 1)
    assert_result(compiled(X[:1]), X[:1] + bias)


@pytest.mark.no_asan
@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
def test_all_traces_hold_a_constant_and_its_packed_form_once(device_id):
    code = f"""
        from support.memory import status_bytes

        weights = np.random.default_rng(0).random((2048, 1024), np.float32)
        compiled = ok.compile(lambda x: ok.linear(x, weights.T))
        x = np.ones((30, 1024), np.float32)

        def resident_after(sizes):
            for rows in sizes:
                ok.to_numpy(compiled(ok.asarray(x[:rows], device={device_id!r})))
            return status_bytes("VmRSS")

        print(-resident_after([1, 30]) + resident_after(range(2, 30)) >> 20)
    """
    assert int(output_of(code, env=child_environment())) < 24  # One copy is 8 MiB.


def test_it_decorates_functions_and_methods_and_nests():
    Pair = collections.namedtuple("Pair", ["low", "high"])

    class Scaler:
        factor = 3

        @ok.compile
        def __call__(self, x):
            """Scale it."""
            return ok.multiply(x, self.factor)

    @ok.compile
    def both(x):
        return Pair(x, ok.relu(Scaler()(x)))

    assert_result(both(X).high, np.maximum(3 * X, 0))
    assert [step.op for step in both.profile(X)] == ["multiply+relu", "copy"]
    assert (both.__name__, Scaler.__call__.__doc__) == ("both", "Scale it.")
    assert_result(ok.Program(Scaler(), X)(X), 3 * X)


def test_explain_lists_its_steps_and_spoils_no_trace(device):
    compiled, x = ok.compile(lambda x: ok.add(x, ok.relu(X))), devices.placed(X)

    explanation = ok.explain(compiled, x)

    assert launched_kernels(explanation) == [step.kernel for step in compiled.profile(x)]
    assert_result(devices.fetched(compiled(x)), X + np.maximum(X, 0))


def test_threads_share_it_while_it_traces_and_evicts(rng):
    weights = rng.standard_normal((5, 20), np.float32)
    compiled = ok.compile(lambda x: ok.linear(x, weights))
    inputs = [rng.standard_normal((i // 2 % 90, 5), np.float32) for i in range(400)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, inputs))

    assert_result(results, [ok.linear(x, weights) for x in inputs])


def test_a_star_import_leaves_pythons_compile_alone():
    assert output_of("from opkiln import *\nprint(compile.__module__)") == "builtins"


def test_an_array_inside_a_tuple_is_refused_rather_than_frozen(device):
    compiled, x = ok.compile(lambda x, others: ok.add(x, others[0])), devices.placed(X)

    with pytest.raises(TypeError, match="compile: argument 1 holds an array"):
        compiled(x, (x,))


def test_the_types_inside_a_dataclass_are_part_of_the_signature():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        factor: float

    compiled, x = ok.compile(lambda x, s: ok.multiply(x, s.factor)), np.uint8([200])

    assert [compiled(x, Settings(factor)).item() for factor in (2, 2.0)] == [144, 400]


def test_one_number_on_the_host_may_stand_beside_an_array_on_a_device(accelerator):
    scaled, x = ok.compile(lambda a, b: a * b), ok.asarray(np.float32([1, 2]), device=accelerator)

    for factor in (3, 4):
        assert ok.to_numpy(scaled(x, np.array(factor, "f4"))).tolist() == [factor, 2 * factor]


@pytest.mark.parametrize("op", [ok.squeeze, ok.expand_dims])
def test_a_view_of_a_stand_in_that_outlived_its_trace_names_its_op(op):
    kept = []
    ok.Program(lambda x: kept.append(x) or x, np.ones((1, 2), np.float32))

    with pytest.raises(TypeError, match=f"^{op.__name__}: x is a stand-in"):
        op(kept[0], 0)
