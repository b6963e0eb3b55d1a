"""A device array with an offset and strides acts as its dense copy does."""

import numpy as np
import pytest

import opkiln as ok
from opkiln import _core
from specs import SPECS, ops_where
from support import devices, layouts
from support.calls import OPS_WITH_OUT, Call, example
from support.checks import assert_identical, assert_matches, assert_result, raises_from


def offset(x):
    """Dense, but one item into its memory, so that no vector is aligned."""
    view = np.zeros(x.size + 2, x.dtype)[1:-1].reshape(x.shape)
    view[...] = x
    return view


WRITABLE = [offset, layouts.backwards, layouts.transposed, layouts.sliced, layouts.stepped]


def mirrored(view):
    """Copy the memory of a host view to the device. Return it, and the same view of it."""
    memory = devices.placed(np.ravel(view.base, "K"))
    start = view.ctypes.data - view.base.ctypes.data
    return memory, _core.as_strided(memory, start, view.shape, view.strides)


def on_each_op(ops):
    """Each op's kernel runs as on a GPU too, where an offset decides the width of its vectors."""
    cases = [
        pytest.param(op, "native", marks=[pytest.mark.long] * SPECS[op].is_minor) for op in ops
    ]
    cases += [
        pytest.param(
            op,
            "as-gpu",
            marks=[pytest.mark.long] * (SPECS[op].shares_its_kernel or SPECS[op].is_minor),
        )
        for op in ops
    ]
    return pytest.mark.parametrize(("op", "pretence"), cases, indirect=["pretence"])


@pytest.fixture
def pretence(request, accelerator):
    with devices.using(accelerator, gpu=request.param == "as-gpu"):
        yield


@on_each_op(ops_where(lambda spec: spec.operands))
def test_an_op_reads_any_view(accelerator, pretence, op):
    for layout in [*WRITABLE, layouts.broadcast]:
        on_host = example(op).with_operands(layout)
        result = on_host.with_operands(lambda x: mirrored(x)[1]).run()
        assert_result(result, on_host.expected(), (layout.__name__, on_host))


@on_each_op(OPS_WITH_OUT)
def test_an_op_writes_to_any_view_and_nowhere_else(accelerator, pretence, op):
    call = example(op)
    expected = call.expected()
    for layout in WRITABLE:
        on_host = layout(np.zeros(expected.shape, expected.dtype))
        on_host.base.view(np.uint8)[...] = 1
        memory, out = mirrored(on_host)

        assert call.launch(out=out) is out

        on_host[...] = devices.fetched(out)
        assert_matches(on_host, expected, layout.__name__)
        assert_identical(devices.fetched(memory), np.ravel(on_host.base, "K"), layout.__name__)


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.overlapping))
def test_out_may_be_another_view_of_an_inputs_memory(accelerator, rng, op):
    values = rng.standard_normal((38, 4), np.float32)
    with devices.using(accelerator):
        arguments = next(iter(SPECS[op].overlapping.values()))(values[:-1], values[:-1])
        call = Call.of(op, arguments)
        expected = call.expected()
        if (expected.shape, expected.dtype) != ((37, 4), np.float32):
            return
        for start, strides in [(16, (16, 4)), (36 * 16, (-16, 4))]:
            memory = devices.placed(values)
            x = _core.as_strided(memory, 0, (37, 4), (16, 4))
            out = _core.as_strided(memory, start, (37, 4), strides)
            shared = call.with_operands(lambda a, x=x: x if a.shape == x.shape else a)
            assert_matches(shared.run(out=out), expected)


@pytest.mark.parametrize("layout", [*WRITABLE, layouts.broadcast])
def test_a_view_is_copied_converted_and_recorded_by_its_values(accelerator, layout):
    x = layout(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    with devices.using(accelerator):
        view, dense = mirrored(x)[1], devices.placed(x)
        assert_result(ok.to_numpy(view), x)
        assert_result(devices.fetched(ok.asarray(view, "i4")), x.astype("i4"))
        assert_result(devices.fetched(ok.constant(view)), x)
        assert_result(devices.fetched(ok.concat(view)), np.concatenate(x))
        assert_result(devices.fetched(ok.average([view, view])), x)
        assert_result(devices.fetched(ok.Program(ok.add, dense, dense)(view, dense)), x + x)
        assert_result(devices.fetched(ok.Program(ok.add, view, view)(dense, view)), x + x)
        assert_result(devices.fetched(ok.compile(lambda a: ok.add(a, view))(view)), x + x)


def test_an_out_whose_items_share_memory_is_refused(accelerator):
    x = ok.asarray(np.ones((3, 4), np.float32), device=accelerator)
    with raises_from("add", ValueError, "out", "share memory"):
        ok.add(x, x, out=_core.as_strided(x, 0, (3, 4), (0, 4)))
    assert (ok.to_numpy(x) == 1).all()
