"""Program: what may be recorded, what a call takes and returns, and how it is observed."""

import concurrent.futures
import copy
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest

import opkiln as ok
from opkiln import raw_ops
from specs.spec import Maker
from support import devices, dtypes, layouts
from support.calls import Call, example, examples, launched_kernels
from support.checks import assert_identical, assert_result, raises_from
from support.dtypes import random_array
from support.memory import child_environment
from support.processes import output_of
from support.programs import assert_same_results, checked_program, checked_steps, maker, unit_values

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
IMAGES = (2, 9, 11, 4)


def network(make):
    """Return a small network of images, whose weights come from `make`."""
    first, second, third = make(3, 3, 4, 20), make(3, 3, 20), make(20, 12)

    def classify(x):
        y = ok.relu(ok.conv2d(x, first, padding="same"))
        y = ok.add(y, ok.depthwise_conv2d(y, second, padding="same"))
        y = ok.reshape(ok.avg_pool2d(y, y.shape[1:3]), (-1, 20))
        return ok.linear(y, third)

    return classify


# Recording


def test_fn_is_called_once_with_stand_ins_that_describe_the_inputs(device):
    seen = []

    def fn(x, count):
        y = ok.tile(x, (2, 1))
        seen.extend((a.shape, a.dtype, a.ndim, a.device) for a in (x, count, y))
        return y

    inputs = devices.placed(X), devices.placed(np.array(7, "i1"))
    ok.Program(fn, *inputs)(*inputs)

    assert seen == [((2, 3), "f4", 2, device), ((), "i1", 0, device), ((4, 3), "f4", 2, device)]


@pytest.mark.arithmetic
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
def test_every_op_takes_stand_ins(device, rng, dtype):
    make = Maker(dtype, values=lambda shape: unit_values(rng, shape, dtype))
    for call in examples(make):
        if not call.spec.operands or not call.spec.is_worth_building(dtype):
            continue

        def fn(*arrays, call=call):
            remaining = iter(arrays)
            changed = call.with_operands(lambda _: next(remaining))
            return call.spec.function(*changed.args, **changed.kwargs)

        def new_inputs(op=call.op):
            return [devices.placed(x) for x in example(op, make).operands()]

        checked_steps(fn, new_inputs, call)


@pytest.mark.parametrize(
    "fn",
    [
        pytest.param(ok.constant, id="constant"),
        pytest.param(ok.zeros_like, id="zeros_like"),
        pytest.param(lambda x: ok.relu(ok.asarray(x)), id="asarray"),
        pytest.param(lambda x: ok.asarray(x, x.dtype, device=x.device), id="asarray-in-full"),
        pytest.param(lambda x: ok.add(x, ok.fill(4, 2, "f4", device=x.device)), id="fill"),
        pytest.param(lambda x: ok.multiply(0.1, ok.add(x, np.float32(3))), id="scalars"),
        pytest.param(lambda x: ok.relu(x, alpha=[0, 0.1, 2, -1], clip=0.5), id="prelu"),
        pytest.param(lambda x: ok.add_n([x, x], weights=[0.3, 2]), id="weights"),
        pytest.param(lambda x: ok.add_n([x, ok.relu(x)] * 35), id="many-terms"),
        pytest.param(lambda x: ok.concat([x, ok.relu(x)], None), id="flattening-concat"),
        pytest.param(lambda x: ok.split(x, [0, 1, 1, 9], -1)[1], id="one-piece"),
        pytest.param(lambda x: ok.max_pool2d(x, 2, return_indices=True), id="indices"),
        pytest.param(lambda x: ok.max_pool2d(x, 2, return_indices=True)[1], id="only-indices"),
        pytest.param(lambda x: ok.relu(ok.tile(x, (0, 1))), id="empty"),
        pytest.param(lambda x: ok.pad(ok.tile(x, (0, 1)), 1), id="from-empty"),
        pytest.param(lambda x: ok.multiply(x, x > 0), id="operator"),
        pytest.param(lambda x: ok.where(x != 0, 1, ok.astype(x, "i4")), id="where"),
        pytest.param(lambda x: ok.take(x, [1, -1], axis=2), id="host-indices"),
        pytest.param(lambda x: ok.add_n(ok.transpose(x)), id="one-array-as-a-list"),
        pytest.param(lambda x: raw_ops.AddN(inputs=[x, raw_ops.ZerosLike(x=x)]), id="AddN"),
        pytest.param(lambda x: raw_ops.ConcatV2(values=[x, x], axis=1), id="ConcatV2"),
        pytest.param(lambda x: raw_ops.Tile(input=x, multiples=[1, 2, 1, 2]), id="Tile"),
    ],
)
def test_the_other_forms_of_ops_take_stand_ins(device, fn):
    checked_program(fn, IMAGES)


@pytest.mark.parametrize("dtype", ["?", "c16", "S3", "M8[ms]", dtypes.RECORDS[0]], ids=str)
def test_any_dtype_can_be_moved(device, dtype):
    checked_program(lambda x: ok.transpose(ok.concat([x, x], 1)), (5, 3), dtype=dtype)


@pytest.mark.parametrize("rows", [3, 30011])
def test_mixed_dtypes_are_promoted_on_the_host(rng, rows):
    weights = random_array(rng, (3, 5), "f2")

    def fn(pixels, halves):
        scaled = ok.multiply(pixels, np.float32(1 / 255))
        joined = ok.concat([halves, pixels], dtype="f8")
        return ok.linear(ok.add_n([scaled, halves, pixels]), weights), joined, ok.add(pixels, 0.5)

    inputs = random_array(rng, (rows, 3), "u1"), random_array(rng, (rows, 3), "f2")
    assert_result(ok.Program(fn, *map(np.zeros_like, inputs))(*inputs), fn(*inputs))


def test_an_op_without_stand_ins_runs_at_once(device):
    def fn(x):
        doubled = ok.add(devices.placed(X), devices.placed(X))
        assert_identical(devices.fetched(doubled), 2 * X)
        return ok.multiply(x, doubled)

    assert checked_program(fn, X.shape) == ["multiply"]


def test_other_arrays_are_frozen_when_their_op_is_called(device):
    weights, slopes = devices.placed(np.ones((3, 3), "f4")), np.full(3, 2.0)

    def fn(x):
        first = ok.linear(x, weights)
        ok.fill((3, 3), 2, out=weights)
        return (
            first,
            ok.linear(x, weights),
            ok.relu(x, alpha=slopes),
            ok.clip(x, slopes.astype("f4")),
        )

    program = ok.Program(fn, devices.placed(X))
    ok.fill((3, 3), 7, out=weights)
    slopes[:] = 7

    sums = X @ np.ones((3, 3), "f4")
    expected = sums, 2 * sums, np.where(X > 0, X, 2 * X), np.maximum(X, 2)
    assert_result(devices.fetched(program(devices.placed(X))), expected)


@pytest.mark.parametrize("layout", layouts.ALL)
def test_other_arrays_may_have_any_layout(rng, layout):
    row, weights = (layout(random_array(rng, shape, "f4")) for shape in [(37, 4), (4, 20)])
    checked_program(lambda x: ok.linear(ok.concat([ok.add(x, row), row]), weights), (37, 4))


def test_a_program_keeps_neither_its_examples_nor_the_arrays_that_it_copied():
    arrays = [X.copy(), X.copy(), X.copy()]
    watchers = [weakref.ref(x) for x in arrays]
    program = ok.Program(lambda x: ok.add(x, arrays[1]), arrays[0])
    program(arrays[2])
    arrays.clear()

    assert [watcher() for watcher in watchers] == [None] * 3
    assert_result(program(X), 2 * X)


MISUSES = {
    "bool": bool,
    "float": float,
    "asarray": np.asarray,
    "ufunc": np.exp,
    "numpy-function": lambda x: np.concatenate([x, x]),
    "to_numpy": lambda x: np.array(ok.to_numpy(x)),
    "out": lambda x: ok.relu(x, out=np.empty_like(X)),
    "as-out": lambda x: ok.relu(X, out=x),
    "in-place": lambda x: ok.add(x, x, x),
    "clip-bound": lambda x: ok.clip(X, x),
    "alpha": lambda x: ok.relu(np.ones(6), alpha=ok.reshape(x, -1)),
    "weights": lambda x: ok.add_n([X] * 6, weights=ok.reshape(x, -1)),
    "fill_value": lambda x: ok.fill((2, 3), x),
    "shape": lambda x: ok.fill(x, 1.0),
    "nested-list": lambda x: ok.relu([[x]]),
}


@pytest.mark.parametrize("name", MISUSES)
def test_any_other_use_of_a_stand_in_is_a_type_error(name):
    def fn(x):
        with pytest.raises(TypeError):
            MISUSES[name](x)
        return ok.relu(x)

    assert_result(ok.Program(fn, X)(X), ok.relu(X))


def test_a_stand_in_is_useless_after_its_recording_and_in_another():
    kept = []
    ok.Program(lambda x: kept.append(x) or x, X)
    gc.collect()

    with raises_from("relu", TypeError):
        ok.relu(kept[0])
    with raises_from("add", TypeError):
        ok.Program(lambda x: ok.add(x, kept[0]), X)
    with raises_from("Program", TypeError):
        ok.Program(lambda x: kept[0], X)
    with raises_from("add", TypeError):
        ok.Program(lambda outer: ok.Program(lambda inner: ok.add(inner, outer), X), X)


def test_an_error_in_fn_reaches_the_caller_and_ops_run_again():
    with pytest.raises(ZeroDivisionError):
        ok.Program(lambda x: (ok.relu(x), 1 / 0), X)
    with raises_from("add", ValueError, (2, 3), (4,)):
        ok.Program(lambda x: ok.add(x, np.ones(4, "f4")), X)
    Call("relu", X).check()


@pytest.mark.parametrize("fn", [None, lambda x: None, lambda x: {"y": x}, lambda x: (x, (x, x))])
def test_fn_must_be_a_function_that_returns_arrays(fn):
    with pytest.raises(TypeError):
        ok.Program(fn, X)


def test_recording_does_not_capture_other_threads():
    def fn(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            assert_result(pool.submit(ok.add, X, X).result(), 2 * X)
        return ok.relu(x)

    assert checked_program(fn, X.shape) == ["relu"]


# Results


def test_every_result_is_a_new_array(device):
    constant = devices.placed(X + 1)

    def fn(x):
        y = ok.relu(x)
        return x, ok.reshape(x, -1), y, y, ok.reshape(y, -1), constant, constant

    x, y = devices.placed(X.copy()), np.maximum(X, 0)
    expected = X, X.ravel(), y, y, y.ravel(), X + 1, X + 1
    program = ok.Program(fn, x)
    earlier = program(x)
    for _ in range(2):
        for result, values in zip(program(x), expected, strict=True):
            assert_result(devices.fetched(result), values)
            ok.fill(result.shape, -7, out=result)

    assert_result(devices.fetched(earlier), expected)
    assert_identical(devices.fetched(x), X)


def test_results_outlive_later_calls_and_the_program(device, rng):
    make = maker(rng)
    fn, inputs = network(make), [make(*IMAGES) for _ in range(3)]
    program = ok.Program(fn, inputs[0])
    results = [program(x) for x in inputs]
    del program
    ok.empty_cache()

    assert_same_results(results, [fn(x) for x in inputs])


@pytest.mark.parametrize("sequence", [tuple, list])
@pytest.mark.parametrize("count", [1, 2])
def test_a_sequence_of_results_keeps_its_type(sequence, count):
    assert_result(ok.Program(lambda x: sequence([x] * count), X)(X), sequence([X] * count))


def test_a_program_may_have_no_inputs_or_ignore_some(device):
    checked_program(lambda: ok.relu(devices.placed(X)))
    checked_program(lambda unused, x: ok.relu(x), (7,), ())


# Calls


@pytest.mark.parametrize("layout", [*layouts.ALL, np.ndarray.tolist])
def test_examples_and_inputs_may_have_any_layout(rng, layout):
    inner = network(maker(rng, "f8"))

    def fn(x):
        return inner(x), ok.reshape(x, -1)

    dense = rng.standard_normal(IMAGES)
    x = layout(dense)
    values = dense if isinstance(x, list) else layouts.values_of(x)

    assert_result(ok.Program(fn, dense)(x), fn(values))
    assert_result(ok.Program(fn, x)(values), fn(values))


def test_one_array_may_be_given_for_two_inputs(device):
    x = devices.placed(X)
    program = ok.Program(lambda a, b: ok.concat([a, ok.relu(b)]), x, x)
    assert_result(devices.fetched(program(x, x)), np.vstack([X, np.maximum(X, 0)]))
    other = devices.placed(X + 9)
    assert_result(devices.fetched(program(x, other)), np.vstack([X, X + 9]))


@pytest.mark.parametrize(
    ("x", "mentions"),
    [(X.T, [(3, 2), (2, 3)]), (X[None], [(1, 2, 3), (2, 3)]), (X.view("i4"), ["int32", "float32"])],
    ids=["shape", "rank", "dtype"],
)
def test_another_shape_or_dtype_is_a_value_error(device, x, mentions):
    program = ok.Program(ok.relu, devices.placed(X))
    for call in (program, program.profile):
        with raises_from("Program", ValueError, *mentions):
            call(devices.placed(x))


def test_another_device_is_a_value_error(accelerator):
    there = ok.asarray(X, device=accelerator)
    for a, b in [(X, there), (there, X)]:
        with raises_from("Program", ValueError, "cpu", accelerator):
            ok.Program(ok.relu, a)(b)
        with pytest.raises(ValueError, match=str(accelerator)):
            ok.Program(ok.add, a, b)
        with raises_from("add", ValueError, "cpu", accelerator):
            ok.Program(lambda x, b=b: ok.add(x, b), a)


def test_a_stand_in_cannot_change_device(accelerator):
    with pytest.raises(TypeError):
        ok.Program(lambda x: ok.asarray(x, device=accelerator), X)
    with pytest.raises(TypeError):
        ok.Program(ok.to_numpy, ok.asarray(X, device=accelerator))


@pytest.mark.parametrize("inputs", [(), (X, X), (np.ma.array(X),)], ids=["few", "many", "masked"])
def test_inputs_of_the_wrong_number_or_kind_are_a_type_error(inputs):
    with raises_from("Program", TypeError):
        ok.Program(ok.relu, X)(*inputs)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_program_cannot_be_pickled(duplicate):
    with pytest.raises(TypeError):
        duplicate(ok.Program(ok.relu, X))


def test_a_program_may_be_called_from_several_threads_at_once(device, threads, rng):
    make = maker(rng)
    fn, inputs = network(make), [make(2, 33, 35, 4) for _ in range(4)]
    program = ok.Program(fn, inputs[0])

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(program, inputs * 10))

    assert_same_results(results, [fn(x) for x in inputs] * 10)


def test_the_thread_count_may_change_after_recording(threads, rng):
    make = maker(rng)
    fn, x = network(make), make(*IMAGES)
    ok.set_num_threads(1)
    program, expected = ok.Program(fn, x), fn(x)
    for count in (7, 2):
        ok.set_num_threads(count)
        assert_result(program(x), expected)


def test_a_program_works_in_a_child_forked_in_the_middle_of_a_call():
    code = """
        import os, signal, threading
        ok.set_num_threads(3)
        x, weights = np.ones((4096, 64), "f4"), np.ones((64, 64), "f4")
        program = ok.Program(lambda x: ok.linear(ok.linear(x, weights), weights), x)

        def keep_working():
            while True:
                program(x)

        threading.Thread(target=keep_working, daemon=True).start()
        for _ in range(10):
            pid = os.fork()
            if pid == 0:
                signal.alarm(120)  # A child that hangs must not outlive the test.
                os._exit(0 if (program(x) == 4096).all() else 1)
            print(os.waitpid(pid, 0)[1], end="")
    """
    assert output_of(code) == "0" * 10


@pytest.mark.no_asan
def test_intermediates_share_one_arena_and_replay_allocates_only_its_results():
    code = """
        def peak_mebibytes(work):
            def read(field):
                with open("/proc/self/status") as status:
                    return next(int(line.split()[1]) for line in status if field in line) >> 10

            with open("/proc/self/clear_refs", "w") as peak:
                peak.write("5")  # Resets VmHWM.
            before = read("VmRSS")
            work()
            return read("VmHWM") - before

        def chain(x):
            for _ in range(6):
                x = ok.add_n([x, x])
            return ok.max_pool2d(ok.reshape(x, (1, -1, 1, 4)), (1024, 1))

        x = np.ones((4096, 2560), "f4")
        print(peak_mebibytes(lambda: [ok.Program(chain, x)(x) for _ in range(3)]))
        program = ok.Program(chain, x)
        program(x)
        print(peak_mebibytes(lambda: program(x)))
    """
    recording, replay = map(int, output_of(code, env={"OPKILN_CACHE_MB": "0"}).split())
    # Each intermediate takes 40 MiB, and two are needed at a time.
    assert recording < 2 * 40 + 12
    assert replay < 12


@pytest.mark.no_asan
def test_weights_that_many_steps_share_are_held_once():
    code = """
        import resource

        def unrolled(h):
            for _ in range(200):
                h = ok.linear(h, weights)
            return h

        weights, h = np.eye(512, dtype="f4"), np.ones((1, 512), "f4")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert (ok.Program(unrolled, h)(h) == 1).all()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before >> 10)
    """
    assert int(output_of(code)) < 50


def test_recording_and_calling_leave_reference_counts_flat():
    dtype = np.dtype("f4", metadata={"distinct": "so that its references can be counted"})
    x, constant = X.astype(dtype), X.astype(dtype)

    def counts_after_rounds(rounds):
        for _ in range(rounds):
            program = ok.Program(lambda x: (ok.add(x, constant), x, constant), x)
            program(x), program.profile(x), ok.explain(program, x)
        del program
        gc.collect()
        return [sys.getrefcount(item) for item in (dtype, x, constant)]

    assert counts_after_rounds(1) == counts_after_rounds(20)


# profile and explain


def test_a_profile_gives_each_step_and_prints_as_a_table(device, rng):
    make = maker(rng)
    x = make(*IMAGES)
    steps = ok.Program(network(make), x).profile(x)

    assert isinstance(steps, list)
    assert [(step.op, step.kernel.split(".")[0], step.shape) for step in steps] == [
        ("conv2d+relu", "conv", (2, 9, 11, 20)),
        ("depthwise_conv2d", "depthwise", (2, 9, 11, 20)),
        ("add", "map", (2, 9, 11, 20)),
        ("avg_pool2d", "pool", (2, 1, 1, 20)),
        ("linear", "matmul", (2, 12)),
    ]
    assert all(type(step.seconds) is float and step.seconds > 0 for step in steps)
    rows = str(steps).splitlines()[1:]
    for step, row in zip(steps, rows, strict=False):
        assert step.op in row
        assert step.kernel in row
    assert len(rows) >= len(steps)


def test_explain_lists_a_programs_steps_and_runs_none(device, rng):
    make = maker(rng)
    x, results = make(*IMAGES), []
    program = ok.Program(network(make), x)

    explanation = ok.explain(lambda: results.append(program(x)))

    assert launched_kernels(explanation) == [step.kernel for step in program.profile(x)]
    assert ok.explain(program, x) == explanation
    assert_identical(devices.fetched(results[0]), np.zeros((2, 12), "f4"))


@pytest.mark.no_asan
def test_many_small_holes_do_not_keep_a_large_gap_from_being_reused():
    code = """
        from support.memory import peak_growth

        def fn(small, large):
            pieces = [ok.softmax(ok.add(small, i)) for i in range(400)]
            dropped = ok.add_n(pieces[::2])
            for _ in range(100):
                large = ok.softmax(large)
            return dropped, ok.add_n(pieces[1::2]), ok.max_pool2d(large, 1024)

        inputs = np.ones(4, "f4"), np.ones((1, 1024, 1024, 1), "f4")
        print(peak_growth(lambda: ok.Program(fn, *inputs)(*inputs)) >> 20)
    """
    assert int(output_of(code, env=child_environment())) < 16  # Two arrays of 4 MiB are needed.


def test_ctrl_c_stops_a_program_between_its_steps():
    # Left to run, the call would count as a hang.
    code = """
        import functools, signal

        x = np.ones((2048, 2048), "f4")
        program = ok.Program(lambda x: functools.reduce(ok.matmul, [x] * 50000), x)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(1)
        try:
            program(x)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert output_of(code) == "stopped"
