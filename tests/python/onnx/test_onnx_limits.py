"""`load` does bounded work, whatever a small file describes."""

import onnx.parser
import pytest
from onnx_graphs import build, ints, normal

from opkiln.onnx import load
from support import devices
from support.memory import child_environment
from support.processes import output_of

LOOP = """
    y = Loop(forever, yes, k) <body = g (int64 i, bool go, float[1] n) => (bool on, float[1] m) {
        on = Identity(go) m = Add(n, n)
    }>
"""
HUGE = {"huge": ints(1 << 14, 1 << 14), "k": normal(1)}


def endless_loop():
    return build(LOOP, {}, forever=ints(2**62)[0], yes=True, k=normal(1))


def calling(levels, body, leaf="y = Relu(x)", call="y = local.F0(x)", attributes=""):
    """Return a model whose function `Fi` has `body`, in which NEXT is the function after it."""
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    bodies = [body.replace("NEXT", f"local.F{i + 1}") for i in range(levels)] + [leaf]
    functions = (f"{header} F{i} {attributes} (x) => (y) {{ {b} }}" for i, b in enumerate(bodies))
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
        f"g (float[2] x) => (float[2] y) {{ {call} }} {' '.join(functions)}"
    )


def doubling_a_constant():
    values = ", ".join(["1"] * 20_000)
    return calling(
        14, "t = NEXT(x) y = NEXT(t)", f"y = Constant <value=float[20000] {{{values}}}> ()"
    )


def doubling_an_attribute():
    twice = "c () => (r) { r = If <then_branch: graph = @body, else_branch: graph = @body> (x) }"
    leaf = "y = If <then_branch: graph = @body, else_branch: graph = @body> (x)"
    nodes = " ".join(f"v{i + 1} = Relu(v{i})" for i in range(1000))
    call = f"y = local.F0 <body = a () => (v1000) {{ v0 = Relu(x) {nodes} }}> (x)"
    return calling(9, f"y = NEXT <body = {twice}> (x)", leaf, call, "<body>")


def outcome_under_caps(model, tmp_path, device="cpu"):
    """Load `model` with 256 MiB and 10 s of CPU time to spare."""
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    code = f"""
        import resource, time, opkiln.onnx
        from support.memory import cap_memory, peak_growth

        ok.set_num_threads(1)
        ok.asarray([1], device={device!r})
        cap_memory(256 << 20)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 10,) * 2)
        try:
            growth = peak_growth(lambda: opkiln.onnx.load({str(path)!r}, device={device!r}))
            print("loaded" if growth < 64 << 20 else growth)
        except ValueError as error:
            print(error)
    """
    return output_of(code, env=child_environment())


DESCRIBED = {
    "loop": endless_loop,
    "filled": lambda: build("y = ConstantOfShape(huge)", {}, **HUGE),
    "computed": lambda: build("c = ConstantOfShape(huge) y = Sigmoid(c)", {}, **HUGE),
    "tiled": lambda: build("c = Reshape(k, ones) y = Tile(c, huge)", {}, ones=ints(1, 1), **HUGE),
    "packed": lambda: build("c = Expand(k, huge) y = MatMul(x, c)", {"x": (1, 1 << 14)}, **HUGE),
    "multiplied": lambda: build(
        "c = Expand(k, square) p = MatMul(c, c) y = ReduceMax(p)",
        {},
        k=normal(1),
        square=ints(1000, 1000),
    ),
    "shaped": lambda: build(
        """s = Shape(x) c = ConstantOfShape(s) i = Cast <to=7> (c) m = ReduceMax(i)
        axes = Reshape(m, one) y = Unsqueeze(x, axes)""",
        {"x": (1 << 14, 1 << 14)},
        one=ints(1),
    ),
    "blocks": lambda: build("t = Transpose(x) y = Add(x, t)", {"x": (1 << 25, 1 << 25)}),
}


@pytest.mark.no_asan
@pytest.mark.parametrize("name", DESCRIBED)
def test_large_work_is_left_to_the_first_call(name, tmp_path):
    assert outcome_under_caps(DESCRIBED[name](), tmp_path) == "loaded"


@pytest.mark.no_asan
@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
def test_no_example_input_is_made(device_id, tmp_path):
    model = build("y = Relu(x)", {"x": (1 << 15, 1 << 15)})

    assert outcome_under_caps(model, tmp_path, device_id) == "loaded"


@pytest.mark.no_asan
def test_a_shape_of_too_many_items_is_refused_before_it_is_computed(tmp_path):
    nodes = "s = Shape(x) c = ConstantOfShape(s) i = Cast <to=7> (c) y = Reshape(x, i)"
    model = build(nodes, {"x": (1 << 14, 1 << 14)})

    assert f"the limit is {1 << 20}" in outcome_under_caps(model, tmp_path)


REFUSED = {
    "nodes": (lambda: calling(22, "t = NEXT(x) y = NEXT(t)"), "the limit is 200000"),
    "deep-doubling": (lambda: calling(60, "t = NEXT(x) y = NEXT(t)"), "the limit is 200000"),
    "nesting": (lambda: calling(3000, "y = NEXT(x)"), "more than 64 deep"),
    "recursion": (lambda: calling(1, "y = NEXT(x)", "y = local.F0(x)"), "more than 64 deep"),
    "bytes": (doubling_a_constant, f"the limit is {256 << 20}"),
    "attribute": (doubling_an_attribute, "the limit is 200000"),
}


@pytest.mark.no_asan
@pytest.mark.parametrize("name", REFUSED)
def test_functions_that_would_grow_past_a_limit_are_refused_at_once(name, tmp_path):
    make, message = REFUSED[name]

    assert message in outcome_under_caps(make(), tmp_path)


def test_functions_within_the_limits_are_inlined():
    x = normal(2)

    assert (load(calling(8, "t = NEXT(x) y = NEXT(t)"))(x) == x.clip(0)).all()
    assert (load(calling(63, "y = NEXT(x)"))(x) == x.clip(0)).all()


def test_subgraphs_count_towards_the_nesting():
    body = "y = If <then_branch = a () => (p) { p = NEXT(x) }, else_branch = b () => (x) {}> (x)"
    model = calling(32, body)

    with pytest.raises(ValueError, match="more than 64 deep"):
        load(model)


def test_what_was_left_runs_at_the_first_call():
    nodes = "c = ConstantOfShape <value=float[1] {4}> (shape) r = Sqrt(c) y = ReduceMean(r)"
    model = load(build(nodes, {}, shape=ints(1 << 12, 1 << 12)))
    assert model._stages.graph.plan_count() == 0

    assert model().item() == 2


def test_an_endless_loop_can_be_interrupted(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(endless_loop().SerializeToString())
    code = f"""
        import signal, opkiln.onnx
        model = opkiln.onnx.load({str(path)!r})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(1)
        try:
            model()
        except KeyboardInterrupt:
            print("stopped")
    """
    assert output_of(code) == "stopped"
