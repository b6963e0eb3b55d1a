"""Running a check in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

# Only there to turn a hang into a failure.
HANG_SECONDS = 180


def run(command, *, env=None, cwd=None, check=True, timeout=HANG_SECONDS):
    """Run `command` with none of opkiln's settings but those in `env`."""
    settings = ("OPKILN_ISA", "OPKILN_NUM_THREADS", "OPKILN_CACHE_MB", "OMP_NUM_THREADS")
    inherited = {name: value for name, value in os.environ.items() if name not in settings}
    done = subprocess.run(
        [str(word) for word in command],
        env=inherited | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    if check:
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done


def run_python(code, *, imports="import numpy as np, opkiln as ok", **options):
    return run([sys.executable, "-c", f"{imports}\n{textwrap.dedent(code)}"], **options)


def output_of(code, **options):
    return run_python(code, **options).stdout.strip()
