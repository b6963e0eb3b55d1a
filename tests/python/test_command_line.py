"""`opkiln info` and `python -m opkiln info`."""

import importlib.metadata
import re
import sys
import sysconfig
from pathlib import Path

import pytest

from opkiln import _core
from support.processes import run


@pytest.fixture(params=["script", "module"])
def command(request):
    if request.param == "script":
        return [Path(sysconfig.get_path("scripts")) / "opkiln"]
    return [sys.executable, "-m", "opkiln"]


def test_info_gives_the_version_instruction_set_threads_and_devices(command):
    isa = _core.supported_isas()[-1]

    text = run([*command, "info"], env={"OPKILN_ISA": isa, "OPKILN_NUM_THREADS": "13"}).stdout

    assert importlib.metadata.version("opkiln") in text
    assert isa in text
    assert re.search(r"(?i)threads\W+13\b", text)
    assert "cpu" in text


def test_help_lists_the_commands(command):
    assert "info" in run([*command, "--help"]).stdout


def test_an_unknown_command_gets_usage_and_no_traceback(command):
    done = run([*command, "frobnicate"], check=False)

    assert done.returncode == 2
    assert "usage" in done.stderr
    assert "Traceback" not in done.stderr
