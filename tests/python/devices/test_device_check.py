"""`opkiln check` reaches every candidate, passes a sound device, and fails a faulty one."""

import re
import sys

import numpy as np
import pytest

import opkiln as ok
from opkiln import _core, _drivers
from opkiln.__main__ import main
from opkiln._cli import check
from opkiln._cli.check import speed, trials
from opkiln._cli.check.cases import CASES, Case, f32
from support.processes import run_python

CANDIDATES = _core.device_kernel_names()
ADD = Case(ok.add, f32(37, 64), f32(37, 64))
TILE = Case(ok.tile, f32(37, 64), reps=(2, 1))


@pytest.fixture
def command(monkeypatch, capsys):
    """Return the exit status and the report for a few cases, and a copy as the one workload."""

    def status_and_report(*words, **cases):
        monkeypatch.setattr(trials, "CASES", cases)
        monkeypatch.setattr(sys, "argv", ["opkiln", "check", *map(str, words)])
        try:
            main()
        except SystemExit as stop:
            return stop.code, capsys.readouterr().out
        return 0, capsys.readouterr().out

    workloads = speed.workloads
    monkeypatch.setattr(speed, "workloads", lambda x: workloads(x)[:1])
    return status_and_report


def verdicts(report):
    return dict(re.findall(r"(?m)^(\w+\.\w+) +(ok|FAIL) ", report))


def planned(device, pretence):
    return [trial for name in CANDIDATES for trial in trials.plan(name, device, pretence)]


def raising(error):
    def call(*arguments):
        raise error

    return call


@pytest.mark.long
def test_a_device_passes_with_only_numpy(accelerator):
    report = run_python(
        f"""
        sys.modules.update(onnx=None, ml_dtypes=None)
        sys.argv = ["opkiln", "check", "--device", "{accelerator}"]
        from opkiln.__main__ import main
        main()
        """,
        imports="import sys",
        timeout=1200,
    ).stdout

    unused = re.search(r"never used on this kind of device: (.*)", report)[1].split(", ")
    assert verdicts(report) == {name: "ok" for name in CANDIDATES if name not in unused}
    assert re.search(r"(?m)^copy .* 100%$", report)
    assert report.splitlines()[-1].startswith("PASS")


@pytest.mark.long
def test_the_cases_agree_in_the_launches_of_the_other_kind_of_device(accelerator):
    other = "gpu" if accelerator.kind == "cpu" else "cpu"
    outcomes = [trials.run(trial, accelerator) for trial in planned(accelerator, other)]

    assert [f"{o.trial.candidate}: {o.trial}: {o.failure}" for o in outcomes if o.failure] == []


def test_the_cases_reach_every_candidate_and_launch_shape(accelerator):
    found = planned(accelerator, "gpu") + planned(accelerator, "cpu")
    launches = {trial: trials.launches_of(trial, accelerator) for trial in found}

    assert {trial.candidate for trial in found if launches[trial]} == set(CANDIDATES)
    assert {trial.case for trial in found} >= {
        case
        for cases in CASES.values()
        for case in cases
        if all(x.dtype != "float64" for x in case.inputs)
    }
    wide = {t.candidate for t in found if any("64-bit" in line for line in launches[t])}
    assert wide == set(CANDIDATES)
    text = "\n".join(line for lines in launches.values() for line in lines)
    assert set(re.findall(r" x (\d+)", text)) >= {"1", "2", "4", "16"}
    assert set(re.findall(r"\d groups of (\d+)", text)) >= {"1", "32", "256"}
    split = {t.candidate for t in found if t.pretence == "gpu" and len(launches[t]) > 1}
    assert split >= {"reduce.rows", "reduce.columns", "softmax.huge", "pool.global"}
    assert split >= {"softmax.columns", "matmul.vector", "matmul.tiles", "conv.tiles"}


def test_every_workload_can_be_planned(accelerator):
    for workload in speed.workloads(speed.sample(accelerator)):
        assert "launches" in ok.explain(workload.call)


def test_agreement_exits_with_0(accelerator, command):
    status, report = command("--device", accelerator, map=[ADD], copy=[TILE])

    assert status == 0
    assert verdicts(report) == {"copy.words": "ok", "map.flat": "ok", "map.rows": "ok"}
    assert ok.__version__ in report
    assert accelerator.name in report
    assert re.search(r"not checked.*conv\.direct", report)
    assert re.search(r"(?m)^copy .* 100%$", report)


def test_the_timing_stops_on_a_slow_device(accelerator, command, monkeypatch):
    monkeypatch.setattr(sys.modules["opkiln._cli.check"], "_TIMING_SECONDS", -1)
    status, report = command("--device", accelerator, map=[ADD])

    assert status == 0
    assert "the timing stops at copy" in report


def test_a_wrong_result_fails(accelerator, command, monkeypatch):
    download = _core.download

    def spoiled(x):
        host = download(x)
        if host.shape == (37, 64):
            host[5, 7] += 0.01
        return host

    monkeypatch.setattr(_core, "download", spoiled)
    status, report = command("--device", accelerator, map=[ADD], copy=[TILE])

    assert status == 1
    assert verdicts(report) == {"copy.words": "ok", "map.flat": "FAIL", "map.rows": "FAIL"}
    assert "FAIL map.flat: add(float32[37, 64], float32[37, 64])\n  launches map" in report
    assert "1 of 2368 values differ; the first, at [5, 7]" in report
    assert report.splitlines()[-1].startswith("FAIL: 2 of 6 cases agree")


def test_an_error_is_reported_and_the_rest_go_on(accelerator, command):
    def unbuildable(x):
        if isinstance(x, ok.Array):
            raise ok.DeviceError("the build failed" + "\nlog" * 1000)
        return x

    status, report = command("--device", accelerator, copy=[Case(unbuildable, f32(3))], map=[ADD])

    assert status == 1
    assert verdicts(report)["copy.words"] == "FAIL"
    assert verdicts(report)["map.flat"] == "ok"
    assert "DeviceError: the build failed" in report
    assert report.count("log\n") < 100
    assert "64-bit" not in ok.explain(ok.relu, ok.asarray([1.0], "f4", device=accelerator))


def test_a_candidate_that_may_not_have_run_does_not_pass(accelerator, command, monkeypatch):
    monkeypatch.setattr(_core, "explain", raising(ok.DeviceError("the build failed")))

    status, report = command("--device", accelerator, map=[ADD])

    assert status == 1
    assert verdicts(report)["map.narrow"] == "FAIL"
    assert "may be another candidate's: DeviceError: the build failed" in report


@pytest.mark.parametrize("step", ["sample", "seconds_of"])
@pytest.mark.parametrize(("error", "status"), [(ok.DeviceError, 1), (MemoryError, 0)])
def test_a_timing_fails_only_by_a_fault(accelerator, command, monkeypatch, step, error, status):
    monkeypatch.setattr(speed, step, raising(error("why")))

    found, report = command("--device", accelerator)

    assert found == status
    assert f"{error.__name__}: why" in report


@pytest.mark.parametrize(
    ("actual", "expected", "is_moved", "agrees"),
    [
        (np.float32([1.00001, 1e-6]), np.float32([1, 0]), False, True),
        (np.float32([1.001, 0]), np.float32([1, 0]), False, False),
        (np.float32([np.nan, 0]), np.float32([1, 0]), False, False),
        (np.float32([np.inf, 0]), np.float32([1, 0]), False, False),
        (np.float32([1, -0.0]), np.float32([1, 0]), True, False),
        (np.int64([2**62 + 1]), np.int64([2**62]), False, False),
        (np.float32([1]), np.float32([1, 1]), False, False),
        (np.float64([1]), np.float32([1]), False, False),
    ],
)
def test_what_agrees(actual, expected, is_moved, agrees):
    _, failure = trials.compare(actual, expected, is_moved=is_moved)

    assert (not failure) == agrees


@pytest.mark.parametrize(
    ("kinds", "chosen"),
    [
        ({"opencl": ["cpu", "gpu", "gpu"]}, "opencl:1"),
        ({"opencl": ["cpu", "cpu"]}, "opencl:1"),
        ({"sycl": ["gpu"], "opencl": ["gpu"], "cuda": ["gpu"]}, "cuda:0"),
    ],
)
def test_the_default_is_the_best_gpu_or_else_the_last_device(monkeypatch, capsys, kinds, chosen):
    def load(name):
        own = enumerate(kinds.get(name, []))
        return _drivers.Driver([ok.Device(f"{name}:{i}", "", kind, []) for i, kind in own], "")

    monkeypatch.setattr(_drivers, "load", load)

    assert check._chosen(None).id == chosen
    assert ("no GPU" in capsys.readouterr().out) == ("gpu" not in kinds["opencl"])


def test_with_no_device_it_gives_each_reason(command, monkeypatch):
    monkeypatch.setattr(_drivers, "load", lambda name: _drivers.Driver([], f"install {name}"))

    message, _ = command()  # Python prints it, and exits with 1.

    assert all(f"{name}: install {name}" in message for name in _drivers.NAMES)


@pytest.mark.parametrize("name", ["cpu", "abacus"])
def test_what_is_no_device_to_check_is_refused(command, name):
    message, report = command("--device", name)

    assert repr(name) in message
    assert not report
