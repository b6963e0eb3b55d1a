"""The `opkiln` command, as a script and as `python -m opkiln`."""

import importlib.metadata
import os
import pty
import re
import select
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import opkiln as ok
import opkiln.onnx
from opkiln import _core
from opkiln.__main__ import main
from support.processes import HANG_SECONDS, run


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


def test_version_is_one_line(command):
    assert run([*command, "--version"]).stdout == f"opkiln {ok.__version__}\n"


def test_help_lists_the_commands(command):
    assert "info" in run([*command, "--help"]).stdout


def test_an_unknown_command_gets_usage_and_no_traceback(command):
    done = run([*command, "frobnicate"], check=False)

    assert done.returncode == 2
    assert "usage" in done.stderr
    assert "Traceback" not in done.stderr


MODELS = {
    "batched": "(float[N, 2] x) => (float[N, 2] y) { y = Relu(x) }",
    "lookup": "(float[N, 4] table, int64[K] ids) => (y) { y = Gather(table, ids) }",
    "shapeless": "(float[] x) => (y) { y = Relu(x) }",
    "branching": """(bool c, float[2] x) => (float[2] y) {
        r = Relu(x)
        y = If(c) <
            then_branch = t () => (float[2] a) { a = Relu(r) },
            else_branch = e () => (float[2] b) { s = StringConcat(r, r) b = TfIdfVectorizer(s) }
        >
    }""",
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A working directory with a model of two inputs and two outputs, and good and bad files."""
    monkeypatch.chdir(tmp_path)
    header = '<ir_version: 8, opset_import: ["" : 20]> g (float[2] a, float[2] b)'
    for name, op in [("model", "Add"), ("odd", "StringConcat")]:
        text = f"{header} => (float[2] total, file) {{ total = {op}(a, b) file = Relu(b) }}"
        onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")
    for name, text in MODELS.items():
        opsets = '<ir_version: 8, opset_import: ["" : 20]>'
        onnx.save(onnx.parser.parse_model(f"{opsets} g {text}"), f"{name}.onnx")
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:40])
    np.save("a.npy", np.float32([1, 2]))
    np.save("b.npy", np.float32([-10, 20]))
    np.save("long.npy", np.float32([1, 2, 3]))
    np.save("double.npy", [1.0, 2.0])
    np.save("huge.npy", [1.0, 1e300])
    np.save("integers.npy", [1, 2])
    np.save("objects.npy", [None, None])
    np.save("lr=0.1.npy", np.float32([1, 2]))
    a, b = np.load("a.npy"), np.load("b.npy")
    np.savez("both.npz", b=b, a=a)
    np.savez_compressed("extra.npz", a=a, labels=[1], b=b)
    np.savez("unnamed.npz", a, b)
    np.savez("only_b.npz", b=b)
    np.savez("objects.npz", a=[None])
    Path("cut.npz").write_bytes(Path("both.npz").read_bytes()[:200])
    threads = ok.get_num_threads()
    yield
    ok.set_num_threads(threads)


def call_main(monkeypatch, words, command="run"):
    monkeypatch.setattr(sys, "argv", ["opkiln", command, *words.split()])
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
    ("words", "note"),
    [
        ("both.npz", None),
        ("b=b.npy a=a.npy", None),
        ("b.npy --device cpu a=a.npy", None),
        ("only_b.npz a.npy", None),
        ("a=both.npz b=only_b.npz", None),
        ("lr=0.1.npy b.npy", None),
        ("b.npy a=lr=0.1.npy", None),
        ("extra.npz", "['labels']"),
        ("unnamed.npz", "in order"),
        ("double.npy b.npy", "input 'a' was converted from float64 to float32"),
    ],
)
def test_run_takes_inputs_by_order_and_by_name(files, monkeypatch, capsys, words, note):
    call_main(monkeypatch, f"model.onnx {words}")

    printed = capsys.readouterr()
    assert printed.out == "total: float32 (2,)\n[-9. 22.]\nfile: float32 (2,)\n[ 0. 20.]\n"
    assert note in printed.err if note else printed.err == ""


def test_run_adds_a_batch_axis_and_writes_a_real_npy_file(files, monkeypatch, capsys):
    call_main(monkeypatch, "batched.onnx b.npy --output out.npy")

    assert np.load("out.npy").tolist() == [[0, 20]]
    assert "batch axis of 1" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out"])
def test_run_reads_what_it_wrote(files, monkeypatch, capsys, name):
    call_main(monkeypatch, f"batched.onnx b.npy --output {name}")
    call_main(monkeypatch, f"batched.onnx {name}")

    assert capsys.readouterr().out.endswith("y: float32 (1, 2)\n[[ 0. 20.]]\n")


@pytest.mark.parametrize("command", ["run", "bench --runs 1"])
def test_threads_and_precision_hold_from_the_load_on(files, monkeypatch, command):
    load, seen = opkiln.onnx.load, []

    def spy(path, **options):
        seen.append((ok.get_num_threads(), options["precision"]))
        return load(path, **options)

    monkeypatch.setattr(opkiln.onnx, "load", spy)
    name, _, options = command.partition(" ")
    call_main(monkeypatch, f"model.onnx both.npz --threads 5 --precision exact {options}", name)

    assert seen == [(5, "exact")]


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
        ("model.onnx a.npy integers.npy", "int64"),
        ("model.onnx a.npy huge.npy", "input 'b' has float64 values that float32 cannot hold"),
        ("model.onnx a.npy b.npy b.npy", "got 3"),
        ("model.onnx only_b.npz", "input 'a' is missing"),
        ("model.onnx both.npz b=b.npy", "input 'b' is given twice"),
        ("model.onnx a.npy c=b.npy", "no input 'c'"),
        ("model.onnx a.npy b=absent.npy", "'absent.npy'"),
        ("model.onnx a.npy b=unnamed.npz", "unnamed.npz has no array 'b'"),
        ("model.onnx cut.npz", "cut.npz cannot be read as a .npz"),
        ("model.onnx objects.npz", "objects.npz cannot be read"),
        ("model.onnx both.npz --output out.npy", "2 outputs"),
        ("model.onnx both.npz --threads 9999", "9999"),
        ("model.onnx a.npy b.npy --device tpu", "tpu"),
        ("model.onnx a.npy b.npy --output absent/out.npz", "absent/out.npz"),
    ],
)
def test_run_names_the_cause_of_a_failure(files, monkeypatch, words, cause):
    with pytest.raises(SystemExit) as caught:
        call_main(monkeypatch, words)

    assert cause in caught.value.code
    assert not Path("out.npy").exists()


def test_a_failed_run_prints_one_line_and_exits_non_zero(files):
    done = run([sys.executable, "-m", "opkiln", "run", "odd.onnx", "a.npy", "b.npy"], check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"opkiln: load: .*StringConcat.*\n", done.stderr)


def test_inspect_lists_inputs_outputs_and_ops(files, monkeypatch, capsys):
    call_main(monkeypatch, "lookup.onnx", "inspect")

    assert capsys.readouterr().out.splitlines() == [
        *["inputs:", "  table: float32 (?, 4)", "  ids: int64 (?,)"],
        *["outputs:", "  y: any dtype of any shape"],
        *["ops:", "  Gather: 1"],
        "unsupported: none",
    ]


def test_inspect_looks_inside_the_branches_of_an_unsupported_model(files, monkeypatch, capsys):
    call_main(monkeypatch, "branching.onnx", "inspect")

    listing, unsupported = capsys.readouterr().out.split("unsupported:\n")
    assert "ops:\n  Relu: 2\n  If: 1\n" in listing
    ops = [line.split()[0] for line in unsupported.splitlines()]
    assert ops == ["StringConcat", "TfIdfVectorizer"]


def test_bench_times_the_shapes_that_it_is_given(files, monkeypatch, capsys):
    call_main(monkeypatch, "lookup.onnx --shape table=7x4 --runs 3 --profile", "bench")

    printed = capsys.readouterr()
    assert "  table: float32 (7, 4)\n  ids: int64 (1,)\n" in printed.out
    assert re.search(r"load: [\d.]+ ms\nfirst call: [\d.]+ ms\n3 calls: median", printed.out)
    assert "kernel" in printed.out
    assert re.fullmatch(r"opkiln: note: input 'ids' .* --shape ids=SHAPE .*\n", printed.err)


def test_bench_takes_files_for_some_inputs_and_chooses_a_count(files, monkeypatch, capsys):
    monkeypatch.setattr("opkiln._cli.commands._BENCH_SECONDS", 0)
    call_main(monkeypatch, "lookup.onnx ids=integers.npy --shape table=3,4", "bench")

    text = capsys.readouterr().out
    assert "ids: int64 (2,)" in text
    assert "\n5 calls: " in text


@pytest.mark.parametrize(
    ("command", "words", "cause"),
    [
        ("inspect", "absent.onnx", "absent.onnx"),
        ("inspect", "cut.onnx", "truncated"),
        ("bench", "odd.onnx", "StringConcat"),
        ("bench", "shapeless.onnx", "--shape x=SHAPE"),
        ("bench", "batched.onnx --shape z=1x2", "no input 'z'"),
        ("bench", "batched.onnx --shape x=1x3", "shape (1, 3)"),
        ("bench", "batched.onnx a.npy --shape x=1x2", "both a file and a --shape"),
        ("bench", "lookup.onnx ids=integers.npy", "out of bounds"),
    ],
)
def test_inspect_and_bench_name_the_cause_of_a_failure(files, monkeypatch, command, words, cause):
    with pytest.raises(SystemExit) as caught:
        call_main(monkeypatch, words, command)

    assert cause in caught.value.code


@pytest.mark.parametrize(
    ("command", "words", "cause"),
    [
        ("bench", "m --shape 1x2", "'1x2' is not like"),
        ("bench", "m --shape x=-1", "'x=-1' is not like"),
        ("bench", "m --runs 0", "'0' is not a positive"),
        ("run", "m --threads 0", "'0' is not a positive"),
        ("run", "m --precision high", "'high'"),
        ("inspect", "m a.npy", "unrecognized arguments: a.npy"),
    ],
)
def test_a_malformed_option_gets_usage(monkeypatch, capsys, command, words, cause):
    with pytest.raises(SystemExit) as caught:
        call_main(monkeypatch, words, command)

    assert caught.value.code == 2
    assert cause in capsys.readouterr().err


def test_a_terminal_shows_the_progress_of_a_load_and_a_benchmark(files, monkeypatch):
    screen, terminal = pty.openpty()
    load, shown = opkiln.onnx.load, bytearray()

    def wait_for(text):
        deadline = time.monotonic() + HANG_SECONDS
        while text not in shown:
            assert select.select([screen], [], [], max(0, deadline - time.monotonic()))[0], shown
            shown.extend(os.read(screen, 4096))

    def slow_load(path, **options):
        wait_for(b"loading model.onnx")
        return load(path, **options)

    waits = iter([b"running", b"timing call 1 of 2", b"timing call 2 of 2"])
    monkeypatch.setattr(opkiln.onnx, "load", slow_load)
    monkeypatch.setattr("opkiln._cli.commands._seconds_of", lambda _: wait_for(next(waits)) or 1.0)
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        call_main(monkeypatch, "model.onnx --runs 2", "bench")
        print("end", end="", file=stderr, flush=True)
        wait_for(b"end")
    os.close(screen)

    assert shown.endswith(b"timing call 2 of 2\r\x1b[Kend")  # The line is erased.


def test_a_pipe_gets_no_progress(files, monkeypatch, capsys):
    monkeypatch.setattr("opkiln._cli.terminal._REDRAW_SECONDS", 0)
    call_main(monkeypatch, "model.onnx --runs 100", "bench")
    assert capsys.readouterr().err == ""
