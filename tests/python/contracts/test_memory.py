"""A call needs memory for its result and little else, and leaks nothing."""

import contextlib
import gc
import sys
import tracemalloc

import numpy as np
import pytest

import opkiln as ok
from specs.spec import Maker
from support import dlpack, layouts
from support.calls import examples
from support.processes import output_of

MEASURING = f"""
import runpy
import numpy as np, opkiln as ok

Tensor = runpy.run_path({dlpack.__file__!r})["Tensor"]
ok.set_num_threads(2)

def mebibytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024

def ones(dtype="f4", margin=0):
    "8 Mi items, as a slice of longer rows if there is a margin."
    return np.ones((4096, 2048 + margin), dtype)[:, :2048]

def images(channels=32, dtype="f4"):
    "About 8 Mi items."
    return np.ones((1, 512, 16384 // channels, channels), dtype)
"""
# Less than a copy of any one input below, and room for thread stacks and huge pages.
SCRATCH_MIB = 12


@pytest.mark.parametrize(
    ("inputs", "call", "result_mib"),
    [
        ("ones(), ones()", "ok.concat(x, 1)", 64),
        ("ones(), ones()", "ok.stack(x, -1)", 64),
        ("ones(), ones('f2')", "ok.concat(x, 1)", 64),
        ("ones(margin=5), ones(margin=9)", "ok.concat(x, 1)", 64),
        ("Tensor(ones()), Tensor(ones())", "ok.concat(x)", 64),
        ("ones()", "ok.split(x, 4, 1)", 32),
        ("ones()", "ok.tile(x, (1, 2))", 64),
        ("ones()", "ok.constant(x)", 32),
        ("ones()", "ok.fill((2, *x.shape), x)", 64),
        ("ones('>f4', margin=1)", "ok.zeros_like(x)", 32),
        ("[ones()] * 20", "ok.add_n(x)", 32),
        ("[ones('f2')] * 20", "ok.add_n(x, weights=[0.05] * 20)", 16),
        ("ones(), ones('f2'), ones('i2')", "ok.add_n(x)", 32),
        ("ones(margin=5), ones(margin=9)", "ok.add_n(x)", 32),
        ("ones(), ones(), ones()", "ok.add_n(x[:2], out=x[2])", 0),
        ("ones(), ones()", "ok.add_n(x, out=x[0])", 0),
    ],
)
@pytest.mark.no_asan
def test_peak_memory_is_the_result_and_bounded_scratch(inputs, call, result_mib):
    code = f"""
        x = {inputs}
        before = mebibytes("VmRSS")
        result = {call}
        print(mebibytes("VmHWM") - before)
    """
    assert float(output_of(code, imports=MEASURING)) < result_mib + SCRATCH_MIB


WITHOUT_TEMPORARIES = [
    ("ones()", "transpose(x)"),
    ("images()", "transpose(x, (0, 3, 1, 2))"),
    ("images()", "pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))"),
    ("images(3)", "pad(x, ((0, 0), (0, 0), (0, 0), (0, 1)))"),
    ("images(3)", "add(x, x[0, 0, 0])"),
    ("images(3)", "multiply(x, x[:, :, :1, :1])"),
    ("ones(), ones('f2')", "add(*x)"),
    ("ones(), np.ones((4096, 2000), 'f4')", "add_padded(x, 2050)"),
    ("images()", "relu(x, alpha=[0.5] * 32, clip=6)"),
    ("ones()", "clip(x, x[0], x)"),
    ("images(4)", "softmax(x)"),
    ("ones()", "softmax(x)"),
    ("ones()", "softmax(x, 0)"),
    ("ones().ravel()", "softmax(x)"),
    ("ones('f2').ravel()", "softmax(x)"),
    ("ones('f2').reshape(-1, 2)", "softmax(x, 0)"),
    ("images()", "max_pool2d(x, 3, 1, 'same')"),
    ("images(3)", "avg_pool2d(x, 3, 1, 1)"),
    ("images(32, 'f2')", "avg_pool2d(x, 512)"),
    ("images()", "depthwise_conv2d(x, x[0, :3, :3], padding='same')"),
    ("images(3, 'f2')", "depthwise_conv2d(x, x[0, :5, :5], stride=2, padding=9)"),
    ("images(2)", "depthwise_conv2d(x, np.ones((2, 4, 2, 2), 'f4'), dilation=2, padding='same')"),
    ("images()", "sigmoid(x)"),
    ("images()", "conv2d(x, np.ones((3, 3, 32, 4), 'f4'), padding='same')"),
    ("images(3)", "conv2d(x, np.ones((3, 3, 3, 4), 'f4'), stride=2, padding=1)"),
    ("images(32, 'f2')", "conv2d(x, np.ones((3, 3, 32, 4), 'f2'), stride=2)"),
    ("ones('f2')", "linear(x, np.ones((2048, 4), 'f2'))"),
]


@pytest.mark.no_asan
def test_network_ops_need_no_temporary_of_their_inputs_size():
    code = f"""
        for inputs, call in {WITHOUT_TEMPORARIES!r}:
            x = eval(inputs)
            ok.empty_cache()
            with open("/proc/self/clear_refs", "w") as peak:
                peak.write("5")  # Resets VmHWM.
            before = mebibytes("VmRSS")
            result = eval("ok." + call)
            print(mebibytes("VmHWM") - before - result.nbytes / 2**20)
            del x, result
    """
    scratch = map(float, output_of(code, imports=MEASURING).split())
    for case, mebibytes in zip(WITHOUT_TEMPORARIES, scratch, strict=True):
        assert mebibytes < SCRATCH_MIB, case


@pytest.mark.no_asan
def test_empty_cache_returns_memory_to_the_system():
    code = """
        before = mebibytes("VmRSS")
        ok.fill(100 << 20, 1, np.uint8)
        ok.empty_cache()
        print(mebibytes("VmRSS") - before)
    """
    assert float(output_of(code, imports=MEASURING)) < SCRATCH_MIB


class Workout:
    """Every op, succeeding and failing, on inputs of one layout."""

    def __init__(self, layout):
        self.dtype = np.dtype("f4", metadata={"distinct": "so that its references can be counted"})
        self.inputs = []
        self.layout = layout
        make = Maker("f4", values=lambda shape: np.ones(shape, self.dtype), convert=self._keep)
        self.matrix = make(37, 3)
        self.calls = examples(make)
        self.outs = {call.op: call.run() for call in self.calls if call.spec.has_out}

    def _keep(self, x):
        self.inputs.append(self.layout(x))
        return self.inputs[-1]

    def run(self):
        x = self.matrix
        for call in self.calls:
            call.run()
            call.explain()
            if call.op in self.outs:
                call.run(out=self.outs[call.op])
                with contextlib.suppress(ValueError):
                    call.run(out=self.outs[call.op][1:])
        ok.constant(x, self.dtype)
        ok.reshape(x, -1)
        ok.relu(x, alpha=[0.1, 0.2, 0.3], clip=np.float16(6))
        ok.max_pool2d(ok.reshape(x, (1, 37, 3, 1)), 2, return_indices=True)
        ok.concat([x, np.ones((1, 3), "f8"), [[1, 2, 3]]])
        ok.add_n([x, x], weights=[0.25, 0.75])
        ok.concat_offset([(1000, 2000), (3000, 2000)])
        with contextlib.suppress(TypeError):
            ok.stack([x, x, None])

    def reference_counts(self):
        gc.collect()
        arrays = [getattr(x, "array", x) for x in self.inputs]
        watched = [self.dtype, *self.inputs, *arrays, *self.outs.values()]
        watched += [x.dtype for x in arrays] + [call.args[0] for call in self.calls]
        return [sys.getrefcount(item) for item in watched]


@pytest.mark.parametrize(
    "layout",
    [
        layouts.dense,
        layouts.stepped,
        layouts.byte_swapped,
        layouts.dlpack_dense,
        layouts.dlpack_legacy,
    ],
)
class TestRepeatedCalls:
    def test_leave_reference_counts_flat(self, layout):
        workout = Workout(layout)
        workout.run()
        before = workout.reference_counts()

        for _ in range(20):
            workout.run()

        assert workout.reference_counts() == before

    @pytest.mark.no_asan
    def test_leave_no_objects_behind(self, layout):
        workout = Workout(layout)
        rounds = 200
        bound = rounds * sys.getsizeof(1.0)

        def bytes_after_rounds():
            for _ in range(rounds):
                workout.run()
            # Python's bounded cache of attribute look-ups holds on to their names.
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        try:
            warm = bytes_after_rounds()
            later = bytes_after_rounds()
            growth = later - warm
            if growth >= bound:  # One of Python's own tables may double once. A leak goes on.
                growth = bytes_after_rounds() - later
        finally:
            tracemalloc.stop()

        assert growth < bound
