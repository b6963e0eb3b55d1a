"""Includes go core <- kernels <- {ops, backends} <- runtime <- graph <- bindings."""

import re
from pathlib import PurePosixPath

import pytest

from support import REPOSITORY
from support.processes import output_of

CPP = REPOSITORY / "cpp"
MAY_INCLUDE = {
    "core": {"core"},
    "kernels": {"core", "kernels"},
    "ops": {"core", "kernels", "ops"},
    "backends": {"core", "kernels", "backends"},
    "runtime": {"core", "kernels", "ops", "backends", "runtime"},
    "graph": {"core", "kernels", "ops", "backends", "runtime", "graph"},
    "bindings": {"core", "kernels", "ops", "backends", "runtime", "graph", "bindings"},
}


@pytest.fixture(scope="module")
def includes():
    """Every (file, header) pair under cpp/."""
    directive = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
    return [
        (path.relative_to(CPP), PurePosixPath(header))
        for path in sorted(CPP.rglob("*"))
        if path.is_file()
        for header in directive.findall(path.read_text())
    ]


def test_every_source_file_is_in_a_known_layer(includes):
    assert {file.parts[0] for file, _ in includes} == set(MAY_INCLUDE)


def test_no_layer_includes_one_above_or_beside_it(includes):
    for file, header in includes:
        assert ".." not in header.parts, f"{file} includes {header} by a relative path"
        if header.parts[0] in MAY_INCLUDE:
            assert header.parts[0] in MAY_INCLUDE[file.parts[0]], f"{file} includes {header}"


@pytest.mark.parametrize(
    ("roots", "home"),
    [({"hwy"}, "backends/cpu/simd"), ({"Python.h", "pybind11", "numpy"}, "bindings")],
    ids=["highway", "python"],
)
def test_a_dependency_stays_in_its_folder(includes, roots, home):
    users = {file for file, header in includes if header.parts[0] in roots}
    assert users
    assert {file for file in users if not file.is_relative_to(home)} == set()


def test_importing_opkiln_needs_no_package_but_numpy():
    code = """
        before = set(sys.modules)
        import opkiln
        added = {name.split(".")[0] for name in set(sys.modules) - before}
        print(*sorted(added - sys.stdlib_module_names - {"numpy"}))
    """
    assert output_of(code, imports="import sys, numpy") == "opkiln"
