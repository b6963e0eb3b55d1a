"""Tests of one driver are collected only when it is among the test devices."""

import pytest

from support import devices
from support.processes import run

_DRIVERS = {device.id.partition(":")[0] for device in devices.under_test()}
collect_ignore_glob = [f"test_{name}_*.py" for name in {"sycl", "opencl", "cuda"} - _DRIVERS]


@pytest.fixture
def on_accelerator(accelerator):
    """Options for `run_python` that define `device` in the child."""
    return {"imports": f"import os, numpy as np, opkiln as ok\ndevice = {accelerator.id!r}"}


@pytest.fixture(scope="session")
def build_library():
    def build(library, source, *flags):
        run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", source, "-o", library, *flags])
        return library

    return build
