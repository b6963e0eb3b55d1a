"""Run clang-tidy over the library and its tests, as a configured build compiles them.

Most of a file's time goes to its headers, so this checks the build's unity translation units and
not each source. To clang-tidy a source is then one more header, which the header filter lets in.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = (ROOT / "cpp", ROOT / "tests" / "cpp", ROOT / "tests" / "cuda")
SYCL_DRIVER = ROOT / "cpp" / "backends" / "sycl" / "plugin.cc"
# The vector code is compiled once per instruction set. A build has one of these two.
SIMD_TARGETS = ("AVX2", "NEON_WITHOUT_AES")


def is_ours(source: Path) -> bool:
    return any(source.resolve().is_relative_to(folder) for folder in FOLDERS)


def sources_in(unit: Path) -> list[Path]:
    """The files that a unity unit includes, or else the unit itself."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.+)"', unit.read_text())]


def find_units(build: Path) -> list[Path]:
    """The translation units to check, with the most source first so that no core ends up idle."""
    units = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(entry["directory"], entry["file"])
        simd = re.search(r"-DHWY_BASELINE_TARGETS=HWY_(\w+)", entry["command"])
        if (simd is None or simd[1] in SIMD_TARGETS) and any(map(is_ours, sources_in(unit))):
            units.add(unit)
    return sorted(units, key=lambda unit: -sum(s.stat().st_size for s in sources_in(unit)))


def sycl_flags(build: Path) -> list[str]:
    """DPC++ is not in the build's list of commands. These flags parse the host side of SYCL."""
    headers = Path(os.environ["OPKILN_ICPX"]).parent.parent / "include"
    return [
        *("--", "-std=c++20", f"-I{ROOT / 'cpp'}", "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING"),
        *(f"-isystem{folder}" for folder in (headers, build / "generated")),
    ]


def check(tool: str, build: Path, unit: Path) -> subprocess.CompletedProcess[str]:
    folders = "|".join(re.escape(str(folder)) for folder in FOLDERS)
    command = [
        tool,
        "--quiet",
        f"-p={build}",
        f"--config-file={ROOT / '.clang-tidy'}",  # The build may be outside the repository.
        f"--header-filter=^({folders})/",
        "--extra-arg=-Wno-unknown-warning-option",  # The flags are g++'s.
        *(f"--removed-arg={flag}" for flag in ("-fschedule-insns", "-fsched-pressure")),
        str(unit),
        *(sycl_flags(build) if unit == SYCL_DRIVER else []),
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that holds compile_commands.json")
    build = parser.parse_args().build.resolve()

    tool = shutil.which("clang-tidy", path=Path(sys.executable).parent) or shutil.which(
        "clang-tidy"
    )
    if tool is None:
        parser.error("clang-tidy is missing; install requirements-lint.txt")
    if not (build / "compile_commands.json").exists():
        parser.error(f"{build} has no compile_commands.json; run `make install`")
    units = find_units(build)
    if not units:
        parser.error(f"{build} compiles nothing from {ROOT}")

    if os.environ.get("OPKILN_ICPX"):
        units.append(SYCL_DRIVER)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(check, tool, build), units))
    failures = [result for result in results if result.returncode != 0]
    for result in failures:
        print(result.stdout + result.stderr, end="")
    print(f"clang-tidy: {len(units) - len(failures)} of {len(units)} translation units are clean")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
