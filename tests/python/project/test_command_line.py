"""`opkiln info` and `opkiln run`, as a script and as `python -m opkiln`."""

import importlib.metadata
import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from opkiln import _core
from opkiln.__main__ import main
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


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A working directory with a model of two inputs and two outputs, and good and bad files."""
    monkeypatch.chdir(tmp_path)
    header = '<ir_version: 8, opset_import: ["" : 20]> g (float[2] a, float[2] b)'
    for name, op in [("model", "Add"), ("odd", "StringConcat")]:
        text = f"{header} => (float[2] total, file) {{ total = {op}(a, b) file = Relu(b) }}"
        onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:40])
    np.save("a.npy", np.float32([1, 2]))
    np.save("b.npy", np.float32([-10, 20]))
    np.save("long.npy", np.float32([1, 2, 3]))
    np.save("double.npy", [1.0, 2.0])
    np.save("objects.npy", [None, None])


def call_main(monkeypatch, words):
    monkeypatch.setattr(sys, "argv", ["opkiln", "run", *words.split()])
    main()


def test_run_prints_the_outputs_and_a_profile(files, monkeypatch, capsys):
    call_main(monkeypatch, "model.onnx a.npy b.npy --profile")

    text = capsys.readouterr().out
    assert "total: float32 (2,)\n[-9. 22.]" in text
    assert "kernel" in text


def test_run_saves_the_outputs_under_their_names(files, monkeypatch):
    call_main(monkeypatch, "model.onnx --device cpu a.npy b.npy --output out.npz")

    with np.load("out.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {
            "total": [-9, 22],
            "file": [0, 20],
        }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.onnx a.npy b.npy", "absent.onnx"),
        ("cut.onnx a.npy b.npy", "truncated"),
        ("odd.onnx a.npy b.npy", "StringConcat"),
        ("model.onnx a.npy", "takes 2"),
        ("model.onnx a.npy absent.npy", "absent.npy"),
        ("model.onnx a.npy model.onnx", ".npy file"),
        ("model.onnx a.npy objects.npy", "objects.npy"),
        ("model.onnx a.npy long.npy", "shape (3,)"),
        ("model.onnx a.npy double.npy", "float64"),
        ("model.onnx a.npy b.npy --device tpu", "tpu"),
        ("model.onnx a.npy b.npy --output absent/out.npz", "absent/out.npz"),
    ],
)
def test_run_names_the_cause_of_a_failure(files, monkeypatch, words, cause):
    with pytest.raises(SystemExit) as caught:
        call_main(monkeypatch, words)

    assert cause in caught.value.code


def test_a_failed_run_prints_one_line_and_exits_non_zero(files):
    done = run([sys.executable, "-m", "opkiln", "run", "odd.onnx", "a.npy", "b.npy"], check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"opkiln: load: .*StringConcat.*\n", done.stderr)
