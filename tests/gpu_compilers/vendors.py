"""The compilers of NVIDIA, AMD and Intel, none of which needs a GPU.

`make check-gpu-compilers` installs them in `FOLDER`. Each compiles with the options of opkiln's own
driver, for one recent GPU, and says how much memory the kernel needs beside its registers.
"""

import ctypes
import dataclasses
import functools
import hashlib
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FOLDER = REPOSITORY / "build/gpu-compilers"
NVRTC = FOLDER / "nvidia/nvidia/cuda_nvrtc"
CUDA_RUNTIME = FOLDER / "nvidia/nvidia/cuda_runtime"

# A test holds these two to the drivers' own.
NVRTC_OPTIONS = ["-std=c++17", "-default-device", "-fmad=false", "-w"]
OPENCL_OPTIONS = ["-cl-std=CL1.2", "-w", "-cl-fp32-correctly-rounded-divide-sqrt"]


class BuildError(Exception):
    """A kernel did not compile. The message is the compiler's."""


def _run(*command, text=None, cwd=None):
    done = subprocess.run(command, input=text, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BuildError(done.stdout + done.stderr)
    return done.stdout + done.stderr


def _only(vendor, pattern):
    [path] = (path for path in (FOLDER / vendor).glob(pattern) if not path.is_symlink())
    return path


@functools.cache
def _nvrtc():
    ctypes.CDLL(str(next(NVRTC.glob("lib/libnvrtc-builtins.so.*"))))  # NVRTC opens it by name.
    return ctypes.CDLL(str(NVRTC / "lib/libnvrtc.so.12"))


def nvidia_ptx(source, capability=90):
    nvrtc, program = _nvrtc(), ctypes.c_void_p()

    def text_of(part):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(program, text)
        return text.value.decode()

    options = [option.encode() for option in [*NVRTC_OPTIONS, f"-arch=compute_{capability}"]]
    array = (ctypes.c_char_p * len(options))(*options)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), array) != 0:
            raise BuildError(text_of("ProgramLog"))
        return text_of("PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def nvidia_scratch_bytes(source, capability=90):
    ptxas = FOLDER / "nvidia/nvidia/cuda_nvcc/bin/ptxas"
    options = ["--verbose", "--fmad=false", f"-arch=sm_{capability}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(nvidia_ptx(source, capability))
        report = _run(ptxas, *options, "kernel.ptx", cwd=folder)
    return max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill|cumulative stack)", report)))


def _amd_scratch_bytes(source):
    assembly = _run(
        FOLDER / "amd/run",
        FOLDER / "amd/usr/lib/llvm-15/bin/clang",
        f"-resource-dir={_only('amd', 'usr/lib/llvm-15/lib/clang/15.*')}",
        f"--rocm-device-lib-path={_only('amd', 'usr/lib/*/amdgcn/bitcode')}",
        *["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-O3", *OPENCL_OPTIONS],
        *["-S", "-o", "-", "-x", "cl", "-"],
        text=source,
    )
    return max(map(int, re.findall(r"; ScratchSize: (\d+)", assembly)))


def _intel_scratch_bytes(source):
    ocloc = [FOLDER / "intel/run", _only("intel", "usr/bin/ocloc*"), "compile", "-device", "bmg"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cl").write_text(source)
        _run(*ocloc, "-file", "kernel.cl", "-options", " ".join(OPENCL_OPTIONS), cwd=folder)
        binary = Path(folder, "kernel_bmg.bin").read_bytes()
    # The binary describes itself in YAML, which gives bytes for a thread of several items.
    items = int(re.search(rb"simd_size: +(\d+)", binary)[1])
    sizes = re.findall(rb"(?:private|spill)_size: +(\d+)", binary)
    buffers = re.findall(rb"usage: +\w+_space\s+size: +(\d+)", binary)
    return -(-sum(map(int, sizes or buffers)) // items)


@dataclasses.dataclass(frozen=True)
class Vendor:
    name: str
    driver: str  # Whose text of the kernels it compiles.
    compile: Callable[[str], int]

    def scratch_bytes(self, source):
        """Return the bytes of stack and spills that one item needs, from a cache if it can."""
        versions = (FOLDER / self.name / "versions").read_bytes()
        key = hashlib.sha256(versions + Path(__file__).read_bytes() + source.encode()).hexdigest()
        entry = FOLDER / "results" / key
        if not entry.exists():
            scratch = self.compile(source)
            entry.parent.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=entry.parent, delete=False) as file:
                json.dump(scratch, file)
            os.replace(file.name, entry)
        return json.loads(entry.read_text())


NVIDIA = Vendor("nvidia", "cuda", nvidia_scratch_bytes)
AMD = Vendor("amd", "opencl", _amd_scratch_bytes)
INTEL = Vendor("intel", "opencl", _intel_scratch_bytes)
VENDORS = [NVIDIA, AMD, INTEL]
