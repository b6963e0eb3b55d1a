"""Measuring and capping the memory of this process."""

import ctypes
import gc
import os
import resource

import opkiln as ok

IS_SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")


def status_bytes(field):
    """Read a size, such as "VmRSS", from the kernel's account of this process."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) << 10


def cap_memory(spare_bytes):
    """Let the address space grow by only so much.

    An absolute cap would not do under ASan, which has reserved terabytes by now.
    """
    hard = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + spare_bytes, hard))


def child_environment():
    """Let a child import `support`, and let its allocations fail under ASan too."""
    asan = [os.environ.get("ASAN_OPTIONS"), "allocator_may_return_null=1", "quarantine_size_mb=8"]
    path = [os.path.dirname(os.path.dirname(__file__)), os.environ.get("PYTHONPATH")]
    return {
        "ASAN_OPTIONS": ":".join(filter(None, asan)),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "MALLOC_ARENA_MAX": "1",  # Each further arena reserves 64 MiB.
    }


class _MallocInfo(ctypes.Structure):
    _NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in _NAMES.split()]


def heap_bytes():
    """What malloc has given out. It shows leaks far smaller than the resident size can."""
    libc = ctypes.CDLL(None)
    if IS_SANITIZED:
        return ctypes.CFUNCTYPE(ctypes.c_size_t)(
            ("__sanitizer_get_current_allocated_bytes", libc)
        )()
    info = ctypes.CFUNCTYPE(_MallocInfo)(("mallinfo2", libc))()
    return info.uordblks + info.hblkhd


def peak_growth(run):
    """Return by how many bytes `run()` raises the resident size at its peak."""
    gc.collect()
    ok.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")  # Resets VmHWM.
    before = status_bytes("VmRSS")
    result = run()  # noqa: F841  While it lives, the reading is exact.
    return status_bytes("VmHWM") - before
