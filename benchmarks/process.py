"""The runner's handle on a worker process, which is stopped except during its own turn."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.contenders import THREADS

REPOSITORY = Path(__file__).parent.parent


class WorkerError(Exception):
    """The contender raised an exception, gave a wrong result, or died."""


def environment(contender: str, threads: int) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    defaults = {"SYCL_CACHE_PERSISTENT": "1"}  # Or dpnp compiles its kernels on every run.
    forced = {
        "OMP_NUM_THREADS": str(threads),
        "TF_NUM_INTRAOP_THREADS": str(threads),
        # NumPy's BLAS pool spins after computing a reference; keep it off other contenders' cores.
        "OPENBLAS_NUM_THREADS": str(threads if contender == "numpy" else 1),
        "JAX_PLATFORMS": "cpu",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    return defaults | inherited | forced


class Worker:
    """Starts on the first request, and again after a crash unless it never answered."""

    def __init__(
        self,
        contender: str,
        device: str | None,
        module: str = "benchmarks.worker",
        threads: int = THREADS,
    ) -> None:
        self.contender = contender
        self.cpu_seconds = 0.0  # As of its last answer.
        self._arguments = [module, contender] if device is None else [module, contender, device]
        self._environment = environment(contender, threads)
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._has_answered = False

    def send(self, *request: object) -> None:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-m", *self._arguments],
                bufsize=0,
                cwd=REPOSITORY,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
            )
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):  # `receive` reports it.
            self._process.stdin.write(json.dumps(request).encode() + b"\n")

    def receive(self) -> Any:
        assert self._process and self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            if self._has_answered:
                self._process = None
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip()[-300:]
            raise WorkerError(f"exited with {status}: {last_words}")
        self._process.send_signal(signal.SIGSTOP)  # Its threads may be spinning.
        answer = json.loads(line)
        self._has_answered = True
        self.cpu_seconds = answer["cpu_seconds"]
        if "error" in answer:
            raise WorkerError(answer["error"])
        return answer["value"]

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._log.close()
