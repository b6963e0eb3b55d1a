"""The package installs outside the checkout from an sdist, a wheel and a git URL.

`make wheels` builds the wheels from the sdist, as pip would to install that, and repairs them with
auditwheel. The git URL gives the last commit, not the working tree.
"""

import email
import os
import re
import sys
import tarfile
import zipfile
from pathlib import PurePosixPath

import pytest

from support import REPOSITORY
from support.processes import run

pytestmark = pytest.mark.long

PYTHONS = re.findall(r"Python :: (3\.\d+)", (REPOSITORY / "pyproject.toml").read_text())
BUILD_HANG_SECONDS = 1800
SMOKE_TEST = """
import sys
import numpy as np, opkiln as ok

assert ok.__file__.startswith(sys.prefix), ok.__file__
x = np.arange(3000, dtype=np.float32).reshape(-1, 3)
assert (ok.concat([x, x], 1) == np.concatenate([x, x], 1)).all()
print(ok.raw_ops.AddN(inputs=[x, x])[0].tolist())
"""


def run_outside(folder, *command, **env):
    return run(command, cwd=folder, env={"PYTHONPATH": ""} | env, timeout=BUILD_HANG_SECONDS).stdout


@pytest.fixture(scope="module")
def dist():
    run_outside(REPOSITORY, "make", "wheels", f"VENV={os.path.relpath(sys.prefix, REPOSITORY)}")
    return REPOSITORY / "dist"


@pytest.fixture(scope="module")
def sdist(dist):
    (path,) = dist.glob("sdist/opkiln-*.tar.gz")
    return path


@pytest.fixture(scope="module", params=[PYTHONS[0], PYTHONS[-1]])
def wheel(dist, request):
    (path,) = (dist / request.param).glob("opkiln-*.whl")
    return path


@pytest.fixture(scope="module")
def wheel_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def check_install(python, source, folder, **env):
    scripts = folder / "venv" / "bin"
    run_outside(folder, python, "-m", "venv", "venv")
    run_outside(folder, scripts / "python", "-m", "pip", "install", source, **env)

    assert run_outside(folder, scripts / "python", "-c", SMOKE_TEST).strip() == "[0.0, 2.0, 4.0]"
    assert "cpu" in run_outside(folder, scripts / "opkiln", "info")


def test_the_repaired_wheel_installs_and_runs_in_a_clean_environment(wheel, tmp_path):
    assert "manylinux" in wheel.name
    check_install(REPOSITORY / f"build/python-{wheel.parent.name}/bin/python", wheel, tmp_path)


def test_a_git_url_installs_and_runs(tmp_path):
    quick_build = {"SKBUILD_CMAKE_BUILD_TYPE": "None", "CXXFLAGS": "-Og", "OPKILN_ICPX": ""}
    check_install(sys.executable, f"git+{REPOSITORY.as_uri()}", tmp_path, **quick_build)


def test_cibuildwheel_builds_each_claimed_python_for_both_processors():
    command = [sys.executable, "-m", "cibuildwheel", "--print-build-identifiers"]
    assert set(run_outside(REPOSITORY, *command, "--platform", "linux").split()) == {
        f"cp{python.replace('.', '')}-manylinux_{processor}"
        for python in (*PYTHONS, "3.14t", "3.15t")
        for processor in ("x86_64", "aarch64")
    }


def test_the_sdist_holds_no_build_products(sdist):
    with tarfile.open(sdist) as archive:
        paths = [PurePosixPath(name) for name in archive.getnames()]
    assert [path for path in paths if path.suffix in {".so", ".o", ".a", ".pyc"}] == []


def test_the_wheel_is_under_10_mb(wheel):
    assert wheel.stat().st_size < 10_000_000


def test_the_wheel_is_typed(wheel_files):
    assert {"opkiln/py.typed", "opkiln/_core.pyi"} <= set(wheel_files)


def test_the_wheel_installs_nothing_but_the_package(wheel_files):
    roots = {name.split("/")[0] for name in wheel_files}
    assert {root for root in roots if not root.endswith(".dist-info")} == {"opkiln"}


@pytest.mark.parametrize("dependency", ["highway", "dlpack", "protozero", "pybind11"])
def test_the_wheel_carries_the_licence_of(wheel_files, dependency):
    names = [name.lower() for name, content in wheel_files.items() if content]
    assert any("licen" in name and dependency in name for name in names)


def test_numpy_is_the_only_requirement(wheel_files):
    (text,) = (text for name, text in wheel_files.items() if name.endswith(".dist-info/METADATA"))
    metadata = email.message_from_bytes(text)

    (required,) = (line for line in metadata.get_all("Requires-Dist") if "extra ==" not in line)
    assert required.startswith("numpy")
    assert "bfloat16" in metadata.get_all("Provides-Extra")
