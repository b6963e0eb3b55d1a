"""Drawn calls of each op match its reference."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specs import ops_where
from support.calls import calls_and_results


@pytest.mark.parametrize("op", ops_where(lambda spec: spec.drawn))
@given(data=st.data())
def test_any_shape_and_dtype_matches_the_reference(device, threads, op, data):
    call, expected = data.draw(calls_and_results(op))
    call.check(expected)
