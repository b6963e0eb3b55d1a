"""The OpenCL driver and its disk cache, on a fake ICD that fails when it is told to."""

import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from support.processes import output_of, run

_PRELUDE = """
import ctypes, os, numpy as np, opkiln as ok

icd = ctypes.CDLL(os.environ["FAKE_ICD"])
ALLOCATION_FAILURE, OUT_OF_RESOURCES, OUT_OF_HOST_MEMORY = -4, -5, -6
BUILD_FAILURE, INVALID_BINARY = -11, -42
ALWAYS = 10**9

def fail(call, code, times=1):
    icd.fake_fail(call.encode(), code, times)

def count(call):
    return icd.fake_count(call.encode())

def ones(*shape, dtype="float32"):
    return ok.asarray(np.ones(shape, dtype), device="opencl")

def show_error(fn, *args, **kwargs):
    try:
        fn(*args, **kwargs)
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
"""
_CPU_STILL_WORKS = """
assert ok.relu(np.array([-1.0, 2.0])).tolist() == [0, 2]
ok.synchronize("cpu")
ok.empty_cache()
"""


@pytest.fixture(scope="module")
def vendors(tmp_path_factory, build_library):
    folder = tmp_path_factory.mktemp("vendors")
    library = build_library(folder / "libfake.so", Path(__file__).with_name("fake_icd.c"))
    (folder / "fake.icd").write_text(f"{library}\n")
    return folder


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache" / "opkiln" / "programs"


@pytest.fixture
def environment(vendors, cache):
    return {
        "OCL_ICD_VENDORS": f"{vendors}/",
        "OCL_ICD_FILENAMES": "",
        "FAKE_ICD": str(vendors / "libfake.so"),
        "XDG_CACHE_HOME": str(cache.parents[1]),
    }


@pytest.fixture
def on_fake(environment):
    """Return what `code` prints in a process whose only OpenCL device is the fake."""

    def output(code, **settings):
        env = environment | {name: str(value) for name, value in settings.items()}
        return output_of(textwrap.dedent(code) + _CPU_STILL_WORKS, imports=_PRELUDE, env=env)

    return output


def test_the_fake_is_listed_and_holds_arrays(on_fake):
    shown = on_fake("x = ones(2); print(repr(x.device), ok.to_numpy(x))")
    assert shown == "Device(id='opencl:0', name='Fake GPU', kind='gpu') [1. 1.]"


def test_without_a_loader(on_fake, tmp_path):
    (tmp_path / "libOpenCL.so.1").touch()
    shown = on_fake("show_error(ones, 2); print(*ok.devices())", LD_LIBRARY_PATH=tmp_path)
    assert re.fullmatch(r"DeviceError: asarray: .*no OpenCL loader.*install.*\ncpu", shown)


def test_with_a_loader_that_lacks_a_call(on_fake, tmp_path, vendors):
    shutil.copy(vendors / "libfake.so", tmp_path / "libOpenCL.so.1")
    shown = on_fake("show_error(ones, 2)", LD_LIBRARY_PATH=tmp_path)
    assert re.fullmatch(r"DeviceError: asarray: .*lacks clGetPlatformIDs; install.*", shown)


def test_without_a_platform(on_fake, tmp_path):
    shown = on_fake("show_error(ones, 2); print(*ok.devices())", OCL_ICD_VENDORS=f"{tmp_path}/")
    assert re.fullmatch(r"DeviceError: asarray: .*no OpenCL platform; install.*\ncpu", shown)


def test_mesa_without_its_switch(on_fake, tmp_path, monkeypatch):
    monkeypatch.delenv("RUSTICL_ENABLE", raising=False)
    (tmp_path / "rusticl.icd").write_text("absent.so\n")
    shown = on_fake("show_error(ones, 2)", OCL_ICD_VENDORS=f"{tmp_path}/")
    assert "RUSTICL_ENABLE names its driver" in shown


def test_gpu_is_the_best_of_any_driver_or_says_why_there_is_none(on_fake):
    code = "show_error(lambda: print(ok.fill(1, 0, device='gpu').device.kind))"
    assert on_fake(code) == "gpu"
    shown = on_fake(code, FAKE_DEVICES=0, CUDA_VISIBLE_DEVICES="", CUDA_STAND_IN="no-device")
    assert re.match(r"DeviceError: fill: device is 'gpu', but there is none. cuda: .*opencl", shown)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"FAKE_DEVICES": "0"}, "no (usable )?OpenCL (device|platform)"),
        ({"FAKE_OLD": "1"}, "Fake GPU is older than OpenCL 1.2"),
        ({"FAKE_COMPILER": "0"}, "Fake GPU has no compiler"),
    ],
)
def test_info_says_why_there_is_no_device(environment, setting, reason):
    shown = run([sys.executable, "-m", "opkiln", "info"], env=environment | setting).stdout
    assert re.search(rf"opencl: .*{reason}; install", shown)
    assert "opencl:0" not in shown


@pytest.mark.parametrize("call", ["clCreateContext", "clCreateCommandQueue"])
def test_a_device_that_fails_to_open_can_open_later(on_fake, call):
    shown = on_fake(f"""
        fail({call!r}, OUT_OF_RESOURCES)
        show_error(ones, 2)
        assert ok.to_numpy(ones(2)).tolist() == [1, 1]
    """)
    assert re.fullmatch(rf"DeviceError: asarray: opencl:0 failed to open: {call} .*", shown)


@pytest.mark.parametrize("latin", [0, 1], ids=["ascii", "not-utf-8"])
def test_a_failed_build_gives_its_log(on_fake, latin):
    code = """
        x = ones(8)
        fail("clBuildProgram", BUILD_FAILURE)
        show_error(ok.relu, x)
        ok.relu(x)
        assert count("clEnqueueNDRangeKernel") == 1
        assert count("clReleaseProgram") == count("clCreateProgramWithSource") == 2
    """
    shown = on_fake(code, FAKE_LATIN_LOG=latin)
    assert shown.startswith("DeviceError: relu: opencl:0 ")
    assert "line 7: the fake compiler objects" in shown


@pytest.mark.parametrize("code", ["ALLOCATION_FAILURE", "OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY"])
def test_a_failed_allocation(on_fake, code):
    shown = on_fake(f"""
        fail("clCreateBuffer", {code}, ALWAYS)
        show_error(ones, 1000)
        fail("clCreateBuffer", 0, 0)
        assert ok.to_numpy(ones(1000)).sum() == 1000
    """)
    assert re.fullmatch(r"MemoryError: asarray: opencl:0 .*4000 bytes.*", shown)


# Many drivers give a buffer its memory only when it is first used.
@pytest.mark.parametrize(
    "call", ["clCreateBuffer", "clEnqueueWriteBuffer", "clEnqueueNDRangeKernel"]
)
def test_idle_buffers_make_room_when_memory_runs_out(on_fake, call):
    on_fake(f"""
        ones(100_000)
        fail({call!r}, ALLOCATION_FAILURE)
        ok.relu(ones(1000))
        assert count("clReleaseMemObject") == 1
    """)


def test_a_kernel_is_not_queued_twice_when_a_flush_fails(on_fake):
    on_fake("""
        x = ones(1 << 20)
        fail("clFlush", OUT_OF_HOST_MEMORY)
        show_error(ok.add, x, x, out=x)
        assert count("clEnqueueNDRangeKernel") == 1
    """)


def test_the_largest_buffer_and_the_total_are_respected(on_fake):
    code = """
        show_error(ones, 1_000_001, dtype="uint8")
        held = [ones(1_000_000, dtype="uint8") for _ in range(4)]
        show_error(ones, 10)
        held.pop()
        ones(10)
    """
    too_large, too_many = on_fake(code, FAKE_BUFFER_BYTES=1_000_000).splitlines()
    assert re.fullmatch(r"MemoryError: asarray: .*1000001 bytes.*1000000", too_large)
    assert re.fullmatch(r"MemoryError: asarray: .*4000000 are in use", too_many)


def test_a_lost_device(on_fake):
    shown = on_fake("""
        x = ok.relu(ones(8))
        for call in ("EnqueueNDRangeKernel", "EnqueueReadBuffer", "EnqueueWriteBuffer", "Finish"):
            fail("cl" + call, OUT_OF_RESOURCES, ALWAYS)
        show_error(ok.relu, x)
        show_error(ok.to_numpy, x)
        show_error(ones, 8)
        show_error(ok.synchronize)
    """)
    for op, line in zip(
        ["relu", "to_numpy", "asarray", "synchronize"], shown.splitlines(), strict=True
    ):
        assert re.fullmatch(rf"DeviceError: {op}: opencl:0 failed .*lost.*", line)


def test_an_array_on_a_lost_device_still_has_a_repr(on_fake):
    shown = on_fake("""
        x = ones(8)
        fail("clEnqueueReadBuffer", OUT_OF_RESOURCES, ALWAYS)
        print(repr(x))
    """)
    assert "shape=(8,), dtype=float32, device='opencl:0'" in shown


def test_without_fp64_doubles_move_but_do_not_compute(on_fake):
    code = """
        x = ones(8, dtype="float64")
        assert np.float64 not in x.device.dtypes and np.float32 in x.device.dtypes
        show_error(ok.relu, x)
        assert count("clBuildProgram") == 0
        assert ok.concat([x, x]).dtype == np.float64
    """
    assert re.fullmatch(r"TypeError: relu: opencl:0 .*float64.*", on_fake(code, FAKE_FP64=0))


def test_without_fp64_a_promotion_to_it_is_refused_with_what_to_cast(on_fake):
    code = """
        x, n, wide = ones(8), ones(8, dtype="int32"), ones(8, dtype="float64")
        show_error(ok.add, x, n)
        show_error(ok.multiply, n, 0.5)
        show_error(ok.divide, n, n)
        show_error(ok.sqrt, n)
        show_error(ok.less, x, n)
        show_error(ok.where, x, x, n)
        show_error(ok.astype, x, "float64")
        show_error(ok.astype, wide, "float32")
        show_error(ok.matmul, x, n)
        show_error(ok.concat, [x, n])
        show_error(ok.add_n, [x, n])
        assert count("clBuildProgram") == 0
        assert ok.add(x, ok.astype(n, "float32")).dtype == np.float32
        assert ok.less(ones(8, dtype="int64"), ones(8, dtype="uint64")).dtype == bool
    """
    messages = on_fake(code, FAKE_FP64=0).splitlines()
    assert len(messages) == 11
    for message in messages:
        assert re.fullmatch(r"TypeError: \w+: opencl:0 .*float64.*cast.*", message)


@pytest.mark.parametrize("limit", ["FAKE_DEVICE_GROUP", "FAKE_KERNEL_GROUP", "FAKE_ITEMS"])
@pytest.mark.parametrize("size", [1, 24])
def test_launches_keep_to_the_limits(on_fake, limit, size):
    code = """
        x, rows = ones(2, 33, 35, 12), ones(3, 5000)
        ok.relu(x), ok.add(x, x), ok.softmax(x), ok.softmax(rows), ok.transpose(rows)
        ok.max_pool2d(x, 2), ok.avg_pool2d(x, (33, 35)), ok.depthwise_conv2d(x, ones(3, 3, 12))
        ok.concat([x] * 70, -1), ok.add_n([x] * 70, weights=range(70)), ok.split(x, 35, 2)
        ok.conv2d(x, ones(3, 3, 12, 64)), ok.linear(rows, ones(5000, 3)), ok.sigmoid(x)
        ok.relu(ones(0, 3)), ok.to_numpy(ones(0))
    """
    on_fake(code, **{limit: size})


def test_a_launch_of_2_to_the_32_items_is_split(on_fake):
    code = """
        x = ok.fill((1 << 24, 8, 8), 1, "uint8", device="opencl")
        before = count("clEnqueueNDRangeKernel")
        ok.transpose(x, (0, 2, 1))
        print(count("clEnqueueNDRangeKernel") - before)
    """
    assert on_fake(code, FAKE_BUFFER_BYTES=1 << 31) == "2"


def test_a_call_of_a_program_neither_uploads_nor_waits(on_fake):
    on_fake("""
        weights, gains = ones(3, 3, 3, 16), ones(16)

        @ok.compile
        def network(photo):
            x = ok.resize(ok.astype(photo, "float32"), (16, 16)) / 255
            x = ok.relu(ok.conv2d(ok.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), weights))
            x = ok.take(ok.concat([x, x * 2], 1), [0, -1, 5], axis=1)
            x = ok.layer_norm(ok.where(x > 0, x, -1.0), gains)
            x = ok.add_n([x, ok.attention(x, x, x)], weights=[0.5, 2])
            return ok.top_k(ok.softmax(ok.mean(x, axis=(1, 2))), 5)

        calls = "clEnqueueWriteBuffer", "clEnqueueReadBuffer", "clFinish", "clEnqueueNDRangeKernel"
        photo = ones(1, 40, 40, 3, dtype="uint8")
        network(photo)
        before = [count(call) for call in calls]
        network(photo)
        *transfers, launches = (count(call) - was for call, was in zip(calls, before))
        assert transfers == [0, 0, 0] and launches > 0, transfers
    """)


def test_a_new_shape_builds_nothing(on_fake):
    on_fake("""
        for rows in range(2, 40):
            ok.relu(ones(rows, 16))
        assert count("clBuildProgram") == 1
    """)


class TestDiskCache:
    @pytest.fixture
    def builds(self, on_fake):
        """Return how many programs a new process makes from source, and from binaries."""

        def counts(first="", **settings):
            code = f"""
                {first}
                ok.relu(ones(8)), ok.relu(ones(8, dtype="int32"))
                assert count("clEnqueueNDRangeKernel") == 2
                print([count("clCreateProgramWithSource"), count("clCreateProgramWithBinary")])
            """
            return tuple(json.loads(on_fake(code, **settings)))

        return counts

    def test_a_warm_one_builds_nothing_from_source(self, builds, cache):
        assert builds() == (2, 0)
        assert len(list(cache.iterdir())) == 2
        assert builds() == (0, 2)

    def test_another_driver_version_builds_again(self, builds):
        builds()
        assert builds(FAKE_UPGRADED=1) == (2, 0)

    @pytest.mark.parametrize(
        "damage",
        [lambda data: b"", lambda data: data[:-3], lambda data: data[:-3] + b"???"],
        ids=["emptied", "cut", "changed"],
    )
    def test_a_damaged_entry_is_replaced(self, builds, cache, damage):
        builds()
        for entry in cache.iterdir():
            entry.write_bytes(damage(entry.read_bytes()))
        assert builds() == (2, 0)
        assert builds() == (0, 2)

    def test_an_entry_under_another_name_is_not_used(self, builds, cache):
        builds()
        shutil.copy(*cache.iterdir())
        assert builds() == (1, 1)

    def test_a_binary_that_the_driver_refuses_is_built_again(self, builds):
        builds()
        assert builds("fail('clCreateProgramWithBinary', INVALID_BINARY)") == (1, 2)
        assert builds("fail('clBuildProgram', INVALID_BINARY)") == (1, 2)

    def test_an_unwritable_folder_only_costs_a_rebuild(self, builds, cache):
        cache.parents[1].touch()  # Unlike permissions, a file in the way also stops root.
        assert builds() == builds() == (2, 0)

    def test_an_entry_that_cannot_be_replaced_leaves_no_draft(self, builds, cache):
        builds()
        entries = set(cache.iterdir())
        for entry in entries:
            entry.unlink()
            entry.mkdir()
        assert builds() == (2, 0)
        assert set(cache.iterdir()) == entries
