"""A model as a server runs it: new shapes on every call, threads, forks and Ctrl-C."""

import os

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_graphs import build, ints, normal

from opkiln.onnx import load
from support import devices
from support.memory import child_environment
from support.processes import output_of

# One layer of a text encoder, as PyTorch's exporter spells it out.
ENCODER = """
    s = Shape(ids) length = Gather(s, one) end = Unsqueeze(length, first)
    positions = Slice(places, first, end, first) words = Gather(table, ids)
    x = Add(words, positions)
    batch = Gather(s, zero) b = Unsqueeze(batch, first) split = Concat <axis=0> (b, end, heads)
    p = MatMul(x, wq) biased = Add(bias, p) h = Reshape(biased, split)
    q = Transpose <perm=[0, 2, 1, 3]> (h) k = Transpose <perm=[0, 2, 3, 1]> (h)
    scores = MatMul(q, k) scaled = Div(scores, two)
    padding = Equal(ids, zero) flags = Cast <to=1> (padding) wide = Unsqueeze(flags, middle)
    mask = Mul(wide, lowest) masked = Add(scaled, mask) weights = Softmax <axis=3> (masked)
    mixed = MatMul(weights, q) t = Transpose <perm=[0, 2, 1, 3]> (mixed)
    like = Shape(x) joined = Reshape(t, like) sum = Add(joined, x)
    mean = ReduceMean <axes=[-1]> (sum) d = Sub(sum, mean) square = Pow(d, two)
    variance = ReduceMean <axes=[-1]> (square) root = Sqrt(variance) normed = Div(d, root)
    e = Erf(normed) y = Mul(e, normed)
"""


def encoder():
    constants = {
        "table": normal(50, 24),
        "places": normal(40, 24),
        "wq": normal(24, 24) / 5,
        "bias": normal(24),
        "zero": np.int64(0),
        "one": np.int64(1),
        "first": ints(0),
        "middle": ints(1, 2),
        "heads": ints(3, 8),
        "two": np.float32(2),
        "lowest": np.finfo(np.float32).min,
    }
    model = build(ENCODER, {"ids": ints(0)[None]}, opset=13, **constants)
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "any"
    return model


@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
def test_a_text_encoder_takes_any_batch_and_length(device_id, rng):
    model, reference = load(encoder(), device=device_id), ReferenceEvaluator(encoder())

    for shape in [(1, 1), (1, 7), (3, 16), (2, 37), (1, 7)]:
        ids = rng.integers(0, 50, shape)
        ids[-1, shape[1] // 2 :] = 0
        np.testing.assert_allclose(model(ids), reference.run(None, {"ids": ids})[0], atol=2e-5)


def test_shape_arithmetic_costs_no_step():
    ops = [step.op for step in load(encoder()).profile(np.ones((2, 37), np.int64))]

    assert ops.count("take") == 1
    assert not {"shape", "concat", "slice", "unsqueeze"} & set(ops)


def in_child(code, **options):
    imports = f"""
import sys
sys.path.insert(0, {os.path.dirname(__file__)!r})
import numpy as np, opkiln as ok
from onnx_graphs import build, ints, normal
from opkiln.onnx import load
from support.memory import peak_growth, status_bytes
"""
    return output_of(code, imports=imports, env=child_environment(), **options)


@pytest.mark.no_asan
def test_fifty_shapes_take_the_memory_of_the_largest():
    code = """
        nodes = "a = MatMul(x, w) b = Softmax(a) c = MatMul(b, v) d = Softmax(c) y = MatMul(d, w)"
        proto = build(nodes, {"x": ("n", 1024)}, w=normal(1024, 2048), v=normal(2048, 1024))
        x = normal(1000, 1024)

        def serve():
            model = load(proto)
            for rows in SIZES:
                model(x[:rows])

        print(peak_growth(serve))
    """
    sizes = np.random.default_rng(0).permutation(np.arange(20, 1001, 20)).tolist()
    alone, among_many = (int(in_child(code.replace("SIZES", str(s)))) for s in ([1000], sizes))

    assert among_many < 1.1 * alone


@pytest.mark.no_asan
def test_a_matrix_is_not_copied_for_each_item_of_a_batch():
    code = """
        x, w = normal(64, 1024, 4), normal(1024, 1024)
        proto = build("y = MatMul(w, x)", {"x": x}, w=w)
        print(peak_growth(lambda: load(proto)(x)) >> 20)
        np.testing.assert_allclose(load(proto)(x), w @ x, atol=1e-3)
    """
    assert int(in_child(code)) < 30


@pytest.mark.no_asan
def test_empty_cache_frees_the_workspace():
    code = """
        model = load(build("a = Softmax(x) b = Softmax(a) y = ReduceMax(b)", {"x": ("n", 1024)}))
        x = np.ones((8192, 1024), np.float32)
        before = status_bytes("VmRSS")
        model(x)
        held = status_bytes("VmRSS")
        ok.empty_cache()
        print(held - before >> 20, status_bytes("VmRSS") - before >> 20, model(x).item() * 1024)
    """
    held, left, result = map(float, in_child(code).split())

    assert held >= 64
    assert left < 8
    assert result == 1


def test_a_child_that_is_forked_while_a_thread_plans_can_plan_too():
    code = """
        import itertools, os, signal, threading

        nodes = " ".join(f"v{i + 1} = MatMul(v{i}, w)" for i in range(300))
        proto = build(nodes, {"v0": ("n", 64)}, outputs="v300", w=np.eye(64, dtype=np.float32))
        models, x = [load(proto)], np.ones((200, 64), np.float32)

        def keep_planning():
            for rows in itertools.cycle(range(1, 100)):
                if rows % 20 == 0:
                    models[0] = load(proto)
                models[0](x[:rows])

        threading.Thread(target=keep_planning, daemon=True).start()
        for _ in range(20):
            pid = os.fork()
            if pid == 0:
                signal.alarm(60)  # A child that hangs must not outlive the test.
                right = all((models[0](x[:rows]) == 1).all() for rows in (1, 2, 3, 150))
                os._exit(0 if right else 1)
            print(os.waitpid(pid, 0)[1], end="")
    """
    assert in_child(code) == "0" * 20


@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
def test_ctrl_c_stops_a_model_between_its_steps(device_id):
    # Left to run, the long call would take hours, and so would count as a hang.
    code = f"""
        import signal

        nodes = " ".join(f"v{{i + 1}} = MatMul(v{{i}}, w)" for i in range(10000))
        w = np.eye(1024, dtype=np.float32)
        proto = build(nodes, {{"v0": ("n", 1024)}}, outputs="v10000", w=w)
        model = load(proto, device={device_id!r})
        model(w[:0])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(1)
        try:
            model(np.ones((8192, 1024), np.float32))
        except KeyboardInterrupt:
            print("stopped", model(w[:0]).shape)
    """
    assert in_child(code) == "stopped (0, 1024)"
