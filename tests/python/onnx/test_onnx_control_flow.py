"""If, Loop and Scan, sequences and optionals, and shapes that depend on the data."""

import signal

import numpy as np
import pytest
from onnx_graphs import build, check, ints, normal

import opkiln as ok
from opkiln.onnx import load
from support import devices

X = np.float32([[1, -2, 3], [-4, 5, 6]])
on_each_device = pytest.mark.parametrize("place", [device.id for device in devices.under_test()])
# Each makes `c` true for X and false for -X, with the given `flag`.
CONDITIONS = {
    "data": "m = ReduceSum <keepdims=0> (x) c = Greater(m, zero)",
    "setting": "c = Identity(flag)",
}


def if_(then, otherwise, condition="c"):
    """The branches give `p` and `q`."""
    return (
        f"If({condition}) <then_branch = t () => (p) {{ {then} }}, "
        f"else_branch = e () => (q) {{ {otherwise} }}>"
    )


def loop(inputs, body, carried="v", results="w"):
    takes = ", ".join(filter(None, ["int64 i", "bool go", carried]))
    return f"Loop({inputs}) <body = b ({takes}) => (bool on, {results}) {{ {body} }}>"


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


@on_each_device
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = " + if_("p = Identity(x)", "q = Flatten <axis=0> (x)"), (X, -X.reshape(1, 6))),
        (
            f"s = {if_('p = Shape(x)', 'q = Identity(flat)')} y = Reshape(x, s)",
            (X, -X.ravel()),
        ),
        (
            "r = Relu(x) y = " + if_("p = NonZero(r)", "q = Shape(x)"),
            (np.array((X > 0).nonzero(), np.int64), ints(2, 3)),
        ),
        (
            "s = SplitToSequence(x) y = " + if_("p = SequenceLength(s)", "q = Size(x)"),
            (np.int64(2), np.int64(6)),
        ),
        (
            f"s = {if_('p = SequenceConstruct(x)', 'q = SequenceConstruct(x, x)')} "
            "y = ConcatFromSequence <axis=0> (s)",
            (X, -np.vstack([X, X])),
        ),
        (
            f"o = {if_('p = Optional(x)', 'q = Optional <type=float[2, 3]> ()')} "
            "y = OptionalHasElement(o)",
            (np.True_, np.False_),
        ),
    ],
    ids=["ranks", "shape", "non-zero", "captured-sequence", "sequence", "optional"],
)
def test_if(nodes, expected, condition, place):
    inputs = {"x": X, "flag": np.True_}
    proto = build(f"{CONDITIONS[condition]} {nodes}", inputs, zero=np.float32(0), flat=ints(-1))
    model = load(proto, device=place)

    for _ in range(2):
        assert_same(model(X, True), expected[0])
        assert_same(model(-X, False), expected[1])


@pytest.mark.parametrize("condition", CONDITIONS)
def test_one_message_lists_what_both_branches_lack(condition):
    nodes = f"{CONDITIONS[condition]} y = {if_('p = Foo(zero)', 'q = Bar(zero)')} z = Baz(x)"

    with pytest.raises(ValueError, match=r"not supported: Foo.*'p'.*Bar.*'q'.*Baz.*'z'"):
        load(build(nodes, {"x": X, "flag": np.True_}, outputs="y, z", zero=np.float32(0)))


def test_one_message_lists_what_a_branch_within_a_loop_lacks():
    body = "on = Foo(v) w = " + if_("p = Bar(v)", "q = Neg(v)", "on")

    with pytest.raises(ValueError, match=r"not supported: Foo \(node 'on'\); Bar \(node 'p'\)$"):
        load(build("y = " + loop('n, "", x', body), {"x": X}, n=np.int64(2)))


@pytest.mark.parametrize(
    "node",
    [
        if_("p = Neg(x)", "q = Shape(x)"),
        loop('"", c, x', "on = Not(go) w = Cast <to=7> (v)"),
    ],
    ids=["if", "loop"],
)
def test_a_result_of_two_dtypes_is_refused(node):
    with pytest.raises(TypeError, match=r"node 'y': .* has dtype float32, but also int64"):
        load(build(f"y = {node}", {"x": X, "c": np.True_}))


@pytest.mark.parametrize(
    "node",
    [
        'Sum("", x)',
        'Concat <axis=0> (x, "")',
        'Einsum <equation="ab,ab"> (x, "")',
        'SequenceConstruct("")',
        "Scatter(x)",
        loop('"", "", ""', "on = Not(go) w = Neg(v)"),
        if_("p = Neg(x)", "q = Abs(x)", '""'),
    ],
)
def test_a_node_that_lacks_an_input_is_refused(node):
    with pytest.raises(ValueError, match=r"it lacks input \d \(node 'y'\)"):
        load(build(f"y = {node}", {"x": X}))


@on_each_device
@pytest.mark.parametrize("trips", [0, 1, 3])
def test_a_loop_carries_a_growing_value_and_stacks_another(trips, place):
    body = "on = Identity(go) w = Concat <axis=0> (v, x) u = Neg(x)"
    nodes = "y, z = " + loop('n, "", x', body, results="w, float[2, 3] u")
    expected = np.tile(X, (trips + 1, 1)), np.tile(-X, (trips, 1, 1))

    check(nodes, {"x": X, "n": np.array(trips)}, outputs="y, z", reference=expected, device=place)


@pytest.mark.parametrize("condition", ['""', "yes"])
def test_the_body_stops_a_loop_with_or_without_a_condition(condition):
    nodes = "y = " + loop(f"n, {condition}, x", "on = Less(i, two) w = Add(v, v)")

    check(nodes, X, reference=[8 * X], n=np.int64(6), two=np.int64(2), yes=np.True_)


@pytest.mark.parametrize("opset", [9, 20])
def test_a_loop_need_not_carry_anything(opset):
    nodes = "y = " + loop('n, ""', "on = Identity(go) w = Gather(x, i)", carried="")

    check(nodes, X, reference=[X], opset=opset, n=np.int64(2))


@on_each_device
def test_nested_loops_capture_from_each_level(place):
    inner = (
        'Loop(i, "", v) <body = c (int64 j, bool more, u) => (bool still, r) '
        "{ still = Identity(more) first = Less(j, one) "
        f"r = {if_('p = Add(u, x)', 'q = Add(u, v)', 'first')} }}>"
    )
    expected = X
    for i in range(4):
        expected = sum((expected if j else X for j in range(i)), expected)

    nodes = "y = " + loop('n, "", x', f"on = Identity(go) w = {inner}")
    check(nodes, X, reference=[expected], device=place, n=np.int64(4), one=np.int64(1))


@on_each_device
def test_an_error_in_a_loop_names_both_nodes_and_the_next_call_works(place):
    nodes = "y = " + loop('n, ""', "on = Identity(go) w = Gather(x, i)", carried="")
    model = load(build(nodes, {"x": X, "n": np.array(0)}), device=place)

    with pytest.raises(IndexError, match="Loop node 'y': Gather node 'w'"):
        model(X, 3)
    assert_same(model(X, 2), X)


def test_ctrl_c_stops_an_endless_loop_on_data():
    nodes = "y = " + loop('"", c, x', "on = Identity(go) w = Neg(v)")
    model = load(build(nodes, {"x": X, "c": np.True_}))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)

    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            model(X, True)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert_same(model(X, False), X)


@on_each_device
@pytest.mark.parametrize("length", [0, 3])
def test_scan_backwards_along_the_last_axis(length, place):
    nodes = """
        y, z = Scan <num_scan_inputs=1, scan_input_axes=[-1], scan_output_axes=[-1],
                     scan_input_directions=[1], scan_output_directions=[1],
                     body = b (s, v) => (t, float[2] u) { t = Add(s, v) u = Neg(t) }> (start, x)"""
    x = X[:, :length]
    expected = x.sum(1), -x[:, ::-1].cumsum(1)[:, ::-1]

    check(nodes, x, outputs="y, z", reference=expected, device=place, start=np.zeros(2, "f4"))


@on_each_device
def test_a_loop_fills_a_sequence(place):
    body = "on = Identity(go) row = Gather(x, i) w = SequenceInsert(v, row, front)"
    filled = loop('n, "", e', body)
    nodes = f"e = SequenceEmpty() s = {filled} y = ConcatFromSequence <axis=1, new_axis=1> (s)"

    check(nodes, X, reference=[X[::-1].T], device=place, n=np.int64(2), front=np.int64(0))


@on_each_device
def test_a_loop_carries_an_optional_that_starts_empty(place):
    branches = if_("g = OptionalGetElement(v) p = Add(g, x)", "q = Identity(x)", "has")
    body = f"on = Identity(go) has = OptionalHasElement(v) u = {branches} w = Optional(u)"
    filled = loop('n, "", o', body)
    nodes = f"o = Optional <type=float[2, 3]> () t = {filled} y = OptionalGetElement(t)"

    check(nodes, X, reference=[3 * X], device=place, n=np.int64(3))


@on_each_device
def test_the_element_of_an_optional_may_be_a_sequence(place):
    passed = loop('n, "", g', "on = Identity(go) w = Identity(v)")
    nodes = f"""
        s = SequenceConstruct(x) o = Optional(s) g = OptionalGetElement(o)
        t = {passed} y = ConcatFromSequence <axis=0> (t)"""

    check(nodes, X, reference=[X], device=place, n=np.int64(2))


def test_a_tensor_is_no_sequence():
    with pytest.raises(TypeError, match="SequenceLength node 'y': its first input is not a seq"):
        load(build("y = SequenceLength(x)", {"x": X}))(X)


@on_each_device
def test_shapes_follow_the_data_from_call_to_call(place):
    nodes = """
        r = Relu(x) i = NonZero(r) t = Transpose(i) y = GatherND(x, t)
        z = Unique(y) f = Cast <to=9> (r) w = Compress(x, f)"""
    model = load(build(nodes, {"x": (None, 3)}, outputs="y, z, w"), device=place)

    for x in (X, 0 * X, X[:0], normal(9, 3).round(), X):
        for result, wanted in zip(model(x), (x[x > 0], np.unique(x[x > 0]), x[x > 0]), strict=True):
            assert_same(result, wanted)


def test_results_of_several_segments_share_no_memory():
    nodes = "y = NonZero(x) z = Identity(y) w = Identity(k) v = Identity(x)"
    model = load(build(nodes, {"x": X}, outputs="y, z, w, v", k=ints(7)))

    y, z, w, v = model(X)
    w[:] = 0

    assert not np.shares_memory(y, z) and not np.shares_memory(v, X)
    assert model(X)[2] == 7


def test_results_of_a_loop_and_of_the_host_stay_on_the_device(accelerator):
    doubled = loop('n, "", x', "on = Identity(go) w = Add(v, v)")
    proto = build(f"y = {doubled} z = NonZero(x)", {"x": X}, outputs="y, z", n=np.int64(2))
    model = load(proto, device=accelerator, keep_on_device=True)

    y, z = model(model(X)[0])

    assert y.device == z.device == accelerator
    assert_same(ok.to_numpy(y), 16 * X)
