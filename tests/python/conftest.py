"""Hypothesis profiles, the devices, and fixtures that change a global setting and put it back.

OPKILN_TEST_DEVICES lists the devices to test, with commas: "cpu" (the default), "sycl", "opencl",
"cuda" or an id such as "opencl:1". The run fails if one is missing.
"""

import contextlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import opkiln as ok
from opkiln import _core

pytest.register_assert_rewrite("support")

from support import devices  # noqa: E402

settings.register_profile(
    "quick",
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    # `device`, `isa` and `threads` are meant to hold for all the examples of a test.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=20)
settings.load_profile(devices.PROFILE)

# The brief profile repeats the suite in other environments, where the best instruction set will do.
ISAS = [_core.get_isa()] if devices.PROFILE == "brief" else _core.supported_isas()


def pytest_configure():
    try:
        devices.under_test()
    except (ok.DeviceError, ValueError) as error:
        raise pytest.UsageError(f"OPKILN_TEST_DEVICES: {error}") from None


def pytest_ignore_collect(collection_path):
    if collection_path.name == "test_oclgrind.py":
        return not any(device.id.startswith("opencl:") for device in devices.under_test())
    return None


def _variants(device, test):
    """Return the ways to run on `device`: an instruction set, None, or "as-gpu"."""
    if device.id == "cpu":
        return ISAS
    as_gpu = devices.PROFILE == "long" or test.get_closest_marker("work_groups")
    return [None, "as-gpu"] if device.kind == "cpu" and as_gpu else [None]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        pairs = [(d, v) for d in devices.under_test() for v in _variants(d, metafunc.definition)]
        ids = [f"{d}-{variant}" if variant else d.id for d, variant in pairs]
        metafunc.parametrize("device", pairs, ids=ids, indirect=True)
    if "accelerator" in metafunc.fixturenames:
        metafunc.parametrize("accelerator", devices.accelerators() or [None], ids=str)


def _applies(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if "accelerator" in params and params["accelerator"] is None:
        return False
    if params.get("pretence") == "as-gpu" and "accelerator" in params:
        return params["accelerator"].kind == "cpu"  # Others launch that way already.
    if params.get("pretence") == "as-cpu":
        return params["accelerator"].kind != "cpu"
    if "device" in params and "dtype" in params and item.get_closest_marker("arithmetic"):
        return devices.is_tried(np.dtype(params["dtype"]), params["device"][0])
    return True


def pytest_collection_modifyitems(config, items):
    dropped = [item for item in items if not _applies(item)]
    items[:] = filter(_applies, items)
    config.hook.pytest_deselected(items=dropped)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@contextlib.contextmanager
def _using_isa(name):
    before = _core.get_isa()
    _core.set_isa(name)
    yield name
    _core.set_isa(before)


@pytest.fixture(params=ISAS)
def isa(request):
    """Run a test of the host once on each instruction set that this machine has."""
    with _using_isa(request.param):
        yield request.param


@pytest.fixture
def device(request):
    """Run the test on each device, and on the host's each instruction set. `Call`s go there."""
    device, variant = request.param
    on_isa = _using_isa(variant) if device.id == "cpu" else contextlib.nullcontext()
    with on_isa, devices.using(device, gpu=variant == "as-gpu"):
        yield device


@pytest.fixture
def accelerator():
    """Run the test on each device but "cpu". It changes no setting, and moves no `Call`."""
    raise AssertionError("pytest_generate_tests gives the values")


@pytest.fixture
def threads():
    """Split even tiny jobs over three threads. The test may set another count."""
    before = ok.get_num_threads()
    ok.set_num_threads(3)
    _core.ignore_thresholds(True)
    yield
    _core.ignore_thresholds(False)
    ok.set_num_threads(before)
