"""Every op has a spec, and what the other contracts take from a spec can be trusted."""

import dataclasses
import inspect

import numpy as np
import pytest

import opkiln as ok
from specs import SPECS, ops_where
from specs.spec import Maker
from support import dtypes, layouts
from support.calls import Call, example, public_names
from support.checks import assert_identical, assert_matches

NOT_OPS = {
    *["asarray", "to_numpy", "devices", "synchronize", "average", "compile"],
    *["explain", "empty_cache", "get_num_threads", "set_num_threads"],
}


def test_every_public_op_has_a_spec():
    public = [getattr(ok, name) for name in public_names() if name not in NOT_OPS]
    # An alias has the name of its op.
    ops = {x.__name__ for x in public if callable(x) and not inspect.isclass(x)}
    assert ops == set(SPECS), "each op needs an OpSpec in tests/python/specs"


@pytest.mark.parametrize("op", SPECS)
def test_a_spec_is_consistent(op):
    spec = SPECS[op]
    assert {name.lstrip("*") for name in spec.operands} <= set(spec.parameters)
    assert bool(example(op).operands()) == bool(spec.operands)
    assert spec.drawn or not spec.promotes
    assert spec.has_out or not (spec.overlapping or spec.casts_into_out)


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.returns != "new arrays"))
def test_an_op_that_makes_no_ordinary_array_matches_its_reference_too(op):
    np.testing.assert_equal(example(op).run(), example(op).expected())


def test_operands_are_found_by_position_by_keyword_and_in_lists():
    x, y, z = np.ones((3, 2))
    for call, expected in [
        (Call("linear", x, y, bias=z), [x, y, z]),
        (Call("linear", x, y, None), [x, y]),
        (Call("add_n", [x, 2, y], weights=z), [x, y]),
        (Call("clip", x, y, z), [x]),
    ]:
        assert list(map(id, call.operands())) == list(map(id, expected))


def test_masks_and_indices_keep_their_dtypes_and_take_the_layout():
    make = Maker("f2", convert=layouts.backwards)
    arrays = make(99), make.mask(99), make.indices(99, below=3)

    assert [x.dtype for x in arrays] == ["f2", "?", "i8"]
    assert all(x.strides[0] < 0 for x in arrays)
    assert (set(arrays[1]), set(arrays[2])) == ({False, True}, {0, 1, 2})


@pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=str)
@pytest.mark.parametrize("tolerance", [2, lambda dtype: 2], ids=["number", "function"])
@pytest.mark.parametrize("value", [0, 1, -1000])
def test_a_tolerance_is_in_ulp_of_the_result(dtype, tolerance, value):
    spec = dataclasses.replace(
        SPECS["relu"], reference=lambda x: x.astype(dtype), tolerance=tolerance
    )
    expected = spec.expected(np.array([value]))
    bits = np.array([value], dtype).view(f"u{dtype.itemsize}")

    assert_matches((bits + 2).view(dtype), expected)
    with pytest.raises(AssertionError):
        assert_matches((bits + 3).view(dtype), expected)


def test_a_tolerance_leaves_integer_results_exact():
    x = np.array([2**62 + 1])
    assert_identical(dataclasses.replace(SPECS["relu"], tolerance=2).expected(x), x)
