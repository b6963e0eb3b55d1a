"""out=: any layout, any overlap, and untouched when the call fails."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opkiln as ok
from specs import SPECS, ops_where
from specs.spec import Maker
from support import devices, dlpack, dtypes, layouts
from support.calls import OPS_WITH_OUT, Call, example
from support.checks import assert_identical, assert_matches, assert_result, raises_from
from support.dtypes import random_array


@pytest.fixture(params=OPS_WITH_OUT)
def call(request):
    return example(request.param)


@pytest.mark.parametrize("layout", layouts.WRITABLE)
@pytest.mark.parametrize("op", OPS_WITH_OUT)
def test_out_of_any_layout_is_filled_and_returned(op, layout):
    for dtype in SPECS[op].dtypes:
        call = example(op, Maker(dtype))
        expected = call.expected()
        out = layout(np.zeros_like(expected))

        assert call.run(out=out) is out
        assert_matches(layouts.values_of(out), expected, call)


@pytest.mark.parametrize("op", OPS_WITH_OUT)
def test_a_dense_out_is_filled_and_returned_on_any_device(device, op):
    spec = SPECS[op]
    for dtype in devices.tried(spec.dtypes) if spec.computes else spec.dtypes:
        if spec.is_worth_building(dtype):
            call = example(op, Maker(dtype))
            call.check_in_out(call.expected())


@pytest.mark.parametrize("window", [np.s_[1:-1], np.s_[::2], np.s_[::-2]], ids=str)
def test_the_gaps_in_a_strided_out_are_left_alone(isa, call, window):
    result = call.run()
    shape = [2 * n if window.step else n + 2 for n in result.shape]
    index = (window,) * result.ndim
    memory = np.full(shape, 7, result.dtype)
    expected = memory.copy()
    expected[index] = result

    call.run(out=memory[index])

    assert_identical(memory, expected)


@pytest.mark.parametrize("layout", [layouts.dlpack_dense, layouts.dlpack_backwards])
def test_out_may_be_a_dlpack_tensor(call, layout):
    out = layout(np.zeros_like(call.expected()))
    assert call.run(out=out) is out
    assert_matches(out.array, call.expected())


def test_out_may_be_a_mapped_file(call, tmp_path):
    expected = call.run()
    out = np.memmap(tmp_path / "out", expected.dtype, "w+", shape=expected.shape)

    assert call.run(out=out) is out
    out.flush()
    assert (tmp_path / "out").read_bytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_out_may_be_a_scalar_or_empty(device, shape):
    Call("add_n", [np.ones(shape, "f4")] * 2).check_in_out(np.full(shape, 2, "f4"))


def test_concat_can_rotate_an_array_in_place():
    a = np.arange(4)
    ok.concat([a[2:], a[:2]], out=a)
    assert a.tolist() == [2, 3, 0, 1]


@st.composite
def views(draw, memory, shape):
    """A 2-D view of the start of `memory`, in any direction, so that views often overlap."""
    size = shape[0] * shape[1]
    step = draw(st.sampled_from([1, 1, 2]))
    start = draw(st.sampled_from([0, 0, 1, shape[1], size - 1, size]))
    flat = memory[start : start + step * size : step][:: draw(st.sampled_from([1, 1, -1]))]
    return flat.reshape(shape[::-1]).T if draw(st.booleans()) else flat.reshape(shape)


@pytest.mark.parametrize("op", ["concat", "stack", "fill", "tile", "add_n"])
@given(data=st.data(), rows=st.sampled_from([1, 4, 1500]), count=st.sampled_from([1, 2, 4, 11]))
def test_out_may_overlap_any_input(threads, op, data, rows, count):
    memory = np.arange(12 * rows * count, dtype=np.float32)
    arrays = [data.draw(views(memory, (rows, 4))) for _ in range(count)]
    call = {
        "concat": Call("concat", arrays, data.draw(st.sampled_from([0, 1]))),
        "stack": Call("stack", [x[:, 0] for x in arrays], data.draw(st.sampled_from([0, 1]))),
        "fill": Call("fill", (rows, 4), data.draw(st.sampled_from([arrays[0], arrays[0][-1]]))),
        "tile": Call("tile", arrays[0], (1, count)),
        "add_n": Call("add_n", arrays),
    }[op]
    expected = call.expected()
    out = data.draw(views(memory, expected.shape))

    call.run(out=out)

    assert_identical(out, expected)


@pytest.mark.parametrize(
    ("op", "name"), [(op, name) for op, spec in SPECS.items() for name in spec.overlapping]
)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data(), rows=st.sampled_from([1, 4, 1500]))
def test_out_may_overlap_any_operand_of_a_network_op(threads, op, name, data, rows):
    # There is room for a result whose items are four times as large.
    memory = np.random.default_rng(0).standard_normal(4 * 12 * rows, np.float32)
    a, b = (data.draw(views(memory, (rows, 4))) for _ in range(2))
    call = Call.of(op, SPECS[op].overlapping[name](a, b))
    expected = call.expected()
    matrix = math.prod(expected.shape[:-1]), expected.shape[-1]
    out = data.draw(views(memory.view(expected.dtype), matrix)).reshape(expected.shape)

    assert_matches(call.run(out=out), expected, call)


@pytest.mark.parametrize(
    "make_call",
    [
        pytest.param(lambda x: Call("concat", [x], 1), id="concat"),
        pytest.param(lambda x: Call("tile", x, 1), id="tile"),
        pytest.param(lambda x: Call("transpose", x, (0, 2, 1, 3)), id="transpose"),
        pytest.param(lambda x: Call("transpose", x, (0, 1, 3, 2)), id="transpose-channels"),
        pytest.param(lambda x: Call("max_pool2d", x, 3, 1, 1), id="max_pool2d"),
        pytest.param(lambda x: Call("avg_pool2d", x, 3, 1, 1), id="avg_pool2d"),
        pytest.param(
            lambda x: Call("depthwise_conv2d", x, np.ones((3, 3, 37), "f4"), padding=1),
            id="depthwise_conv2d",
        ),
        pytest.param(lambda x: Call("linear", x, np.ones((37, 37), "f4")), id="linear"),
    ],
)
def test_out_may_be_a_view_of_an_input_that_is_read_out_of_order(device, rng, make_call):
    values = random_array(rng, (2, 37, 37, 37), "f4")
    x = devices.placed(values.copy())
    make_call(x).launch(out=ok.reshape(x, x.shape))
    assert_matches(devices.fetched(x), make_call(values).expected())


@pytest.mark.arithmetic
@pytest.mark.work_groups
@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(1, 67), (301, 3), (37, 67), (1, 20011)], ids=str)
def test_elementwise_ops_and_softmax_work_in_place(device, threads, rng, dtype, shape):
    values = random_array(rng, (2, *shape), dtype)
    x, other = devices.placed(values[0].copy()), values[1]
    specs = [spec for spec in SPECS.values() if spec.takes(dtype) and spec.is_worth_building(dtype)]
    for call in [Call.of(spec.name, args) for spec in specs for args in spec.in_place(x, other)]:
        ok.tile(devices.placed(values[0]), 1, out=x)
        expected = call.run()
        if expected.dtype == dtype:
            assert_identical(call.run(out=x), expected, call)


@pytest.mark.parametrize("layout", layouts.WRITABLE)
def test_out_receives_only_the_values_of_a_max_pool_with_indices(rng, layout):
    call = Call("max_pool2d", random_array(rng, (2, 5, 7, 3), "f4"), 2, return_indices=True)
    values, indices = call.expected()
    out = layout(np.zeros_like(values))

    result = call.run(out=out)

    assert result[0] is out
    assert_identical(layouts.values_of(out), values)
    assert_identical(result[1], indices)


def test_out_receives_the_values_of_a_max_pool_with_indices_on_any_device(device, rng):
    call = Call("max_pool2d", random_array(rng, (2, 5, 7, 3), "f4"), 2, return_indices=True)
    expected = call.expected()
    out = devices.placed(np.zeros_like(expected[0]))

    result = call.launch(out=out)

    assert result[0] is out
    assert_result(devices.fetched(result), expected)


@pytest.mark.arithmetic
@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_add_n_may_accumulate_into_any_of_its_inputs(device, rng, dtype, weighted):
    values = random_array(rng, (70, 5003), dtype)
    weights = rng.random(70) if weighted else None
    expected = SPECS["add_n"].expected(values, weights=weights)
    for position in (0, 1, 7, 8, 9, 18, 32, 69):
        arrays = [devices.placed(x) for x in values.copy()]
        ok.add_n(arrays, weights=weights, out=arrays[position])
        assert_identical(devices.fetched(arrays[position]), expected, position)


def test_out_may_overlap_an_input_of_another_dtype():
    out = np.arange(20000.0)
    arrays = [out.view(np.int32)[:20000], np.ones(20000)]
    expected = SPECS["add_n"].expected(arrays)
    assert_identical(ok.add_n(arrays, out=out), expected)


def test_overlap_is_seen_through_dlpack():
    a = np.arange(400)
    ok.tile(dlpack.Tensor(a[::-1]), 1, out=a)
    assert_identical(a, np.arange(400)[::-1])


def test_weights_may_live_in_out():
    out = np.array([2.0, 3.0])
    assert ok.add_n([np.ones(2), np.ones(2)], weights=out, out=out).tolist() == [5, 5]


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.casts_into_out))
class TestJoinsCastIntoOut:
    @pytest.mark.parametrize("dtype", ["f2", "f8", ">f8", "c8"])
    @pytest.mark.parametrize("layout", [layouts.dense, layouts.stepped])
    def test_within_a_kind_or_upwards(self, op, dtype, layout):
        call = example(op)
        out = layout(np.zeros(call.expected().shape, dtype))
        assert_identical(call.run(out=out), call.expected().astype(dtype))

    def test_each_input_is_cast_directly(self, op):
        # By way of the inputs' common type, float64, the large value would lose its last bit.
        arrays = [np.array([2**62 + 1], "i8"), np.array([1], "u8")]
        out = np.zeros(Call(op, arrays).expected().shape, "i8")
        assert Call(op, arrays).run(out=out).ravel().tolist() == [2**62 + 1, 1]

    def test_out_and_dtype_exclude_each_other(self, op):
        call = example(op)
        with raises_from(op, TypeError, "out", "dtype"):
            call.run(out=call.expected(), dtype=np.float32)


@pytest.mark.parametrize("op", [op for op in OPS_WITH_OUT if not SPECS[op].casts_into_out])
def test_other_ops_do_not_cast_into_out(device, op):
    call = example(op)
    expected = call.expected()
    other = "float32" if expected.dtype == np.float64 else "float64"
    with raises_from(op, TypeError, expected.dtype, other):
        call.run(out=devices.placed(np.zeros(expected.shape, other)))


def zero_stride(x):
    return np.lib.stride_tricks.as_strided(x, strides=(0, *x.strides[1:]))


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        pytest.param(lambda x: x[1:], ValueError, id="too-short"),
        pytest.param(lambda x: x[None], ValueError, id="extra-axis"),
        pytest.param(np.ravel, ValueError, id="flat"),
        pytest.param(layouts.read_only, ValueError, id="read-only"),
        pytest.param(layouts.dlpack_read_only, ValueError, id="read-only-dlpack"),
        pytest.param(zero_stride, ValueError, id="zero-stride"),
        pytest.param(
            lambda x: x.astype("i2" if x.dtype == "i4" else "i4"), TypeError, id="integer"
        ),
        pytest.param(lambda x: x.astype(object), TypeError, id="object"),
        pytest.param(np.ma.array, TypeError, id="masked"),
        pytest.param(np.ndarray.tolist, TypeError, id="list"),
    ],
)
def test_an_unusable_out_is_refused_and_left_alone(call, spoil, error):
    zeros = np.zeros_like(call.expected())
    if spoil is np.ravel and zeros.ndim == 1:
        return
    out = spoil(zeros)
    with raises_from(call.op, error, "out"):
        call.run(out=out)
    assert not np.any(getattr(out, "array", out))


@pytest.mark.parametrize(("op", "shape"), [("concat", 9), ("stack", (3, 3)), ("add_n", 3)])
@pytest.mark.parametrize(
    ("last", "error"), [(np.ones((3, 1)), ValueError), (np.array([1, 2, None]), TypeError)]
)
def test_nothing_is_written_when_the_last_input_is_bad(op, shape, last, error):
    out = np.zeros(shape)
    with raises_from(op, error):
        getattr(ok, op)([np.ones(3), np.ones(3), last], out=out)
    assert not out.any()
