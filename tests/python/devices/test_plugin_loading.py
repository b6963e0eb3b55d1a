"""What a copy of the package says when its SYCL plugin is missing or wrong."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from opkiln import _core
from support.processes import output_of, run

_STUB = """
static const char* const driver[] = {"an-older-one"};
const void* opkiln_driver(void) { return driver; }
"""


@pytest.fixture
def plugin(tmp_path):
    """Where the plugin belongs, in a copy of the package that has none."""
    name = "libopkiln_sycl.so.1"
    package = tmp_path / "opkiln"
    shutil.copytree(Path(_core.__file__).parent, package, ignore=shutil.ignore_patterns(name))
    return package / name


@pytest.fixture
def stub(tmp_path):
    (tmp_path / "stub.c").write_text(_STUB)
    return tmp_path / "stub.c"


def assert_says(plugin, pattern):
    """Both `opkiln info` and the exception give the reason, and the CPU goes on working."""
    env = {"PYTHONPATH": str(plugin.parents[1])}
    info = run([sys.executable, "-m", "opkiln", "info"], env=env).stdout
    assert re.search(f"(?m)^  sycl: {pattern}", info)
    code = """
        try:
            ok.asarray([1], device="sycl")
        except ok.DeviceError as error:
            print(error)
        print(ok.relu([-1, 2]))
    """
    assert re.fullmatch(rf"asarray: .*{pattern}.*\n\[0 2\]", output_of(code, env=env))


def test_not_built(plugin):
    assert_says(plugin, "the plugin is not built.*OPKILN_ICPX")


def test_damaged(plugin):
    plugin.write_text("not a library")
    assert_says(plugin, "the plugin does not load.*OPKILN_ICPX")


def test_from_another_version(plugin, stub, build_library):
    build_library(plugin, stub)
    assert_says(plugin, "the plugin is from another version.*an-older-one.*OPKILN_ICPX")


def test_without_an_entry_point(plugin, stub, build_library):
    build_library(plugin, stub, "-fvisibility=hidden")
    assert_says(plugin, "the plugin is from another version.*OPKILN_ICPX")


def test_runtime_not_installed(plugin, stub, build_library, tmp_path):
    runtime = build_library(tmp_path / "runtime.so", stub, "-Wl,-soname,libsycl.so.0")
    build_library(plugin, stub, "-Wl,--no-as-needed", runtime)
    assert_says(plugin, r"the runtime is not installed.*libsycl\.so\.0.*sycl extra")
