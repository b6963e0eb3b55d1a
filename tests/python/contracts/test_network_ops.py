"""Drawn calls of each neural-network op match its reference."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.drawn_calls import ARGUMENTS, calls_and_results


@pytest.mark.parametrize("op", ARGUMENTS)
@given(data=st.data())
def test_any_shape_and_dtype_matches_the_reference(device, threads, op, data):
    call, expected = data.draw(calls_and_results(op))
    call.check(expected)
