"""Hypothesis profiles, and fixtures that change a global setting and put it back."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import opkiln as ok
from opkiln import _core

pytest.register_assert_rewrite("support")

settings.register_profile(
    "quick",
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    # `isa` and `threads` are meant to hold for all the examples of a test.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=_core.supported_isas())
def isa(request):
    """Run the test once on each instruction set that this machine has."""
    before = _core.get_isa()
    _core.set_isa(request.param)
    yield request.param
    _core.set_isa(before)


@pytest.fixture
def threads():
    """Split even tiny jobs over three threads. The test may set another count."""
    before = ok.get_num_threads()
    ok.set_num_threads(3)
    _core.set_eager_threads(True)
    yield
    _core.set_eager_threads(False)
    ok.set_num_threads(before)
