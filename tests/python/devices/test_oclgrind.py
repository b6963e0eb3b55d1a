"""The device kernels run clean in Oclgrind, which sees the overruns and races that a CPU hides."""

import sys
from pathlib import Path

from support import REPOSITORY
from support.processes import output_of, run

ICD = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


def test_oclgrind_reports_nothing_on_any_kernel(tmp_path):
    assert ICD.exists(), "Oclgrind is missing: install Debian's oclgrind package"
    (tmp_path / "oclgrind.icd").write_text(f"{ICD}\n")
    log = tmp_path / "reports.log"
    env = {
        "OCL_ICD_VENDORS": f"{tmp_path}/",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_CHECK_API": "1",
        "OCLGRIND_LOG": str(log),
        "OPKILN_CACHE_MB": "0",  # Buffers then have their exact sizes.
        "OPKILN_TEST_DEVICES": "opencl",
        "HYPOTHESIS_PROFILE": "quick",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    names = output_of("print([d.name for d in ok.devices() if 'opencl' in d.id])", env=env)
    assert names == "['Oclgrind Simulator']"

    tests = Path(__file__).with_name("test_device_kernels.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "every_kernel"]
    done = run([*command, tests], env=env, cwd=REPOSITORY, check=False, timeout=900)

    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    reports = log.read_text()
    assert not reports, reports[:4000]
