"""Finding the SYCL runtime's devices, whatever else the process has loaded."""

import os
import re
import sys

import pytest

from support.processes import output_of, run

_LIST = "print([(d.id, d.name) for d in ok.devices()])"


@pytest.fixture(autouse=True)
def fresh_loader(monkeypatch):
    """Children must not inherit what opkiln told the OpenCL loader of this process."""
    if "/opkiln/vendors-" in os.getenv("OCL_ICD_VENDORS", ""):
        monkeypatch.delenv("OCL_ICD_VENDORS")
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)


def test_info_says_when_there_is_no_device():
    info = run([sys.executable, "-m", "opkiln", "info"], env={"ONEAPI_DEVICE_SELECTOR": "!*:*"})
    assert re.search(r"(?m)^  sycl: no device.*ONEAPI_DEVICE_SELECTOR", info.stdout)


@pytest.mark.parametrize("first", ["ok._drivers.load('opencl')", "import dpnp"])
def test_ids_do_not_depend_on_what_was_loaded_first(first):
    assert output_of(f"{first}\n{_LIST}") == output_of(_LIST)


@pytest.mark.parametrize("first", ["sycl", "opencl"])
def test_the_default_device_of_other_libraries_is_a_usable_one(first):
    code = f"""
        ok._drivers.load({first!r})
        import dpctl
        print(dpctl.SyclDevice().has_aspect_usm_device_allocations)
    """
    assert output_of(code) == "True"


def test_a_cache_whose_files_were_cleaned_out_hides_no_device(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    before = output_of(_LIST, env=env)
    for path in list(tmp_path.rglob("*")):
        if path.is_file():
            path.unlink()
    assert output_of(_LIST, env=env) == before


def test_an_unwritable_cache_hides_no_device(tmp_path):
    (tmp_path / "file").touch()
    env = {"XDG_CACHE_HOME": str(tmp_path / "file"), "TMPDIR": str(tmp_path)}
    env["POCL_CACHE_DIR"] = str(tmp_path)  # PoCL itself needs somewhere to write.
    assert output_of(_LIST, env=env) == output_of(_LIST)
