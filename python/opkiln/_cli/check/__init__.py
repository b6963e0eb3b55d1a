"""`opkiln check`: whether a device's kernels agree with the CPU, and how fast they are.

Each verdict is printed as soon as it is known, so a driver that crashes still leaves a report.
"""

from __future__ import annotations

import contextlib
import platform
import sys
import textwrap
import time
from argparse import Namespace
from functools import partial

import numpy as np

import opkiln as ok
from opkiln import _core, _devices, _drivers
from opkiln._cli.check import speed, trials
from opkiln._cli.terminal import progress

_TIMING_SECONDS = 30
_MAX_FAILURE_LINES = 30  # A compiler's log can run to thousands.

_say = partial(print, flush=True)


def _chosen(wanted: str | None) -> ok.Device:
    if wanted is not None:
        device = _devices.resolve(wanted)
        if device.id == "cpu":
            raise ValueError("'cpu' is what devices are checked against; `info` lists the others")
        return device
    found = [device for device in ok.devices() if device.id != "cpu"]
    if not found:
        reasons = (f"  {name}: {_drivers.load(name).why_none}" for name in _drivers.NAMES)
        sys.exit("\n".join(["opkiln: there is no device to check", *reasons]))
    if any(device.kind == "gpu" for device in found):
        return _devices.resolve("gpu")
    _say(f"There is no GPU, so this checks {found[-1]}.\n")
    return found[-1]


def _print_setting(device: ok.Device) -> None:
    _say(f"opkiln {ok.__version__}, NumPy {np.__version__}, Python {platform.python_version()}")
    _say(f"system: {platform.platform()}")
    _say(f"device: {device.id}, {device.name} ({device.kind})")
    _say(f"reference: {_drivers.host().name} ({_core.get_isa()})")
    floats = [name for name in trials.TOLERANCES if np.dtype(name) in device.dtypes]
    _say("tolerance:", ", ".join(f"{name} {trials.TOLERANCES[name]:.0e}" for name in floats))
    _say("  of |device - cpu| / (|cpu| + rms(cpu)); integers and moved data must be exact")


def _run_all(planned: list[trials.Trial], device: ok.Device, title: str) -> list[trials.Outcome]:
    outcomes: list[trials.Outcome] = []
    with progress(lambda: f"{title}: {len(outcomes)} of {len(planned)} cases done"):
        for trial in planned:
            outcomes.append(trials.run(trial, device))
    return outcomes


def _print_verdict(candidate: str, outcomes: list[trials.Outcome]) -> None:
    verdict = "FAIL" if any(outcome.failure for outcome in outcomes) else "ok"
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    worst = f"{max(errors):.1e}" if any(errors) else "0" if errors else "-"
    _say(f"{candidate:<22}{verdict:<8}{len(outcomes):>6}{worst:>13}")


def _print_unused(candidates: list[str], device: ok.Device) -> None:
    other: trials.Pretence = "gpu" if device.kind == "cpu" else "cpu"
    for_others = [name for name in candidates if trials.plan(name, device, other)]
    missed = [name for name in candidates if name not in for_others]
    if for_others:
        _say(f"never used on this kind of device: {', '.join(for_others)}")
    if missed:
        _say(f"not checked, as they accept no case on this device: {', '.join(missed)}")


def _check_kernels(device: ok.Device) -> list[trials.Outcome]:
    _say(f"\n{'kernel':<22}{'verdict':<8}{'cases':>6}{'worst error':>13}")
    candidates = _core.device_kernel_names()
    outcomes, unused = [], []
    for number, candidate in enumerate(candidates, 1):
        if planned := trials.plan(candidate, device):
            own = _run_all(planned, device, f"{candidate}, {number} of {len(candidates)}")
            _print_verdict(candidate, own)
            outcomes += own
        else:
            unused.append(candidate)
    _print_unused(unused, device)
    return outcomes


def _shortened(text: str) -> str:
    lines = text.splitlines()
    if (rest := len(lines) - _MAX_FAILURE_LINES) > 0:
        lines[_MAX_FAILURE_LINES:] = [f"({rest} more lines)"]
    return "\n".join(lines)


def _print_failures(failed: list[trials.Outcome], device: ok.Device) -> None:
    seen = set()  # One failed build, or a lost device, fails many cases.
    for trial, _, failure in failed:
        _say(f"\nFAIL {trial.candidate}: {trial}")
        with contextlib.suppress(Exception):  # A lost device cannot even plan.
            for launch in dict.fromkeys(trials.launches_of(trial, device)):
                _say(f"  {launch}")
        text = f"{failure.splitlines()[0]} (as above)" if failure in seen else _shortened(failure)
        _say(textwrap.indent(text, "  "))
        seen.add(failure)


def _print_untimed(name: str, error: Exception) -> bool:
    """Return whether the error is the device's fault. Too little memory for large arrays is not."""
    is_fault = not isinstance(error, MemoryError)
    _say(f"{name:<22}{'FAIL' if is_fault else 'not timed'}: {_shortened(trials.described(error))}")
    return is_fault


def _print_times(times: dict[speed.Workload, float], copy: speed.Workload, size: int) -> None:
    _say(f"{f'float32, {size >> 20} MiB':<22}{'ms':>9}{'GB/s':>9}{'of copy':>9}{'GFLOP/s':>9}")
    rates = {workload: workload.passes * size / seconds for workload, seconds in times.items()}
    for workload, seconds in times.items():
        if workload.flops:
            figures = ["", "", f"{workload.flops / seconds / 1e9:.1f}"]
        else:
            share = f"{rates[workload] / rates[copy]:.0%}" if copy in rates else "-"
            figures = [f"{rates[workload] / 1e9:.1f}", share]
        _say(f"{workload.name:<22}{seconds * 1e3:>9.3f}" + "".join(f"{f:>9}" for f in figures))


def _time_kernels(device: ok.Device) -> int:
    """Return how many workloads failed."""
    _say()
    try:
        x = speed.sample(device)
        workloads = speed.workloads(x)
    except Exception as error:
        return _print_untimed("times", error)
    copy = workloads[0]
    times: dict[speed.Workload, float] = {}
    faults = 0
    # The copy goes last too: an idle device takes a while to raise its clocks.
    deadline = time.perf_counter() + _TIMING_SECONDS
    for workload in [*workloads, copy]:
        if time.perf_counter() > deadline:
            _say(f"The device is slow, so the timing stops at {workload.name}.")
            break
        try:
            with progress(partial("timing {}".format, workload.name)):
                seconds = speed.seconds_of(workload, device)
        except Exception as error:
            faults += _print_untimed(workload.name, error)
        else:
            times[workload] = min(seconds, times.get(workload, seconds))
    _print_times(times, copy, x.nbytes)
    return faults


def check(arguments: Namespace) -> None:
    start = time.perf_counter()
    device = _chosen(arguments.device)
    _print_setting(device)
    outcomes = _check_kernels(device)
    failed = [outcome for outcome in outcomes if outcome.failure]
    _print_failures(failed, device)
    faults = _time_kernels(device)

    summary = f"{len(outcomes) - len(failed)} of {len(outcomes)} cases agree with the CPU"
    if faults:
        summary += f", and {faults} of the timings failed"
    verdict = "FAIL" if failed or faults else "PASS"
    _say(f"\n{verdict}: {summary} ({time.perf_counter() - start:.0f} s)")
    if failed or faults:
        sys.exit(1)
