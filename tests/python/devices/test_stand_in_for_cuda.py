"""The CUDA driver on tests/cuda's stand-in: its kernels, faults, disk cache and DLPack."""

import re
import shutil
import textwrap

import pytest

from support import REPOSITORY
from support.processes import output_of, run

pytestmark = pytest.mark.no_asan  # ASan cannot follow the stand-in's fibres.

_PRELUDE = """
import ctypes, sys, numpy as np, opkiln as ok

X = np.arange(-48, 48, dtype=np.float32).reshape(6, 16)

def placed(x=X):
    return ok.asarray(x, device="cuda")

def show_error(fn, *args, **kwargs):
    try:
        fn(*args, **kwargs)
    except Exception as error:
        print(f"{type(error).__name__}: {error}")

def waits(kind):
    return ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), f"{kind}_waits").value

class Foreign:
    "Another library's array, which notes how it is asked for."
    def __init__(self, array):
        self.array, self.streams = array, []
    def __dlpack_device__(self):
        return self.array.__dlpack_device__()
    def __dlpack__(self, **options):
        self.streams.append(options.get("stream", "default"))
        return self.array.__dlpack__(**options)
"""
_CPU_STILL_WORKS = "\nassert ok.relu(np.array([-1.0, 2.0])).tolist() == [0, 2]"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    built = tmp_path_factory.mktemp("cuda")
    run([REPOSITORY / "tests/cuda/build.sh", built])
    return built


@pytest.fixture
def on_stand_in(folder, tmp_path):
    def output(code, fault="", libraries=folder):
        env = {
            "LD_LIBRARY_PATH": str(libraries),
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "CUDA_STAND_IN": fault,
        }
        return output_of(textwrap.dedent(code) + _CPU_STILL_WORKS, imports=_PRELUDE, env=env)

    return output


def test_it_is_listed_and_is_the_best_gpu(on_stand_in):
    shown = on_stand_in("""
        assert "libcuda" not in open("/proc/self/maps").read()
        assert placed().device in ok.devices()
        print(repr(ok.asarray(X, device="gpu").device))
    """)
    assert shown == "Device(id='cuda:0', name='Stand-in for an NVIDIA GPU', kind='gpu')"


def test_kernels_with_vectors_halves_and_barriers_agree_with_the_cpu(on_stand_in):
    on_stand_in("""
        rng = np.random.default_rng(0)
        def check(fn, *shapes, dtype="float32", tolerance=1e-5):
            xs = [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
            got = ok.to_numpy(fn(*map(placed, xs)))
            np.testing.assert_allclose(got, fn(*xs), rtol=tolerance, atol=tolerance)

        check(ok.add, (9, 64), (64,), dtype="float16", tolerance=0)
        check(ok.softmax, (3, 1000))
        check(ok.matmul, (20, 300), (300, 64))
        check(ok.attention, (1, 2, 1, 16), (1, 2, 100, 16), (1, 2, 100, 16))
    """)


def test_a_second_process_finds_the_kernel_on_disk(on_stand_in):
    code = "print(ok.to_numpy(ok.relu(placed())).sum())"
    assert on_stand_in(code) == on_stand_in(code, "build") == "1128.0"


def test_onnx_runtimes_provider_is_offered(on_stand_in):
    code = "import opkiln.ort as ort; print(ort.get_available_providers())"
    assert "CUDAExecutionProvider" in on_stand_in(code)
    assert "CUDAExecutionProvider" not in on_stand_in(code, "no-device")


_SHOW_WHY_NONE = """
    show_error(placed)
    assert not any(device.id.startswith("cuda") for device in ok.devices())
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("old", r"is for CUDA 11\.4; install .* 525"),
        ("no-device", "check CUDA_VISIBLE_DEVICES"),
        ("forked", "start it with 'spawn'"),
        ("suspended", "load the nvidia_uvm kernel module"),
    ],
)
def test_a_driver_that_cannot_serve(on_stand_in, fault, message):
    assert re.match(f"DeviceError: asarray: .*{message}", on_stand_in(_SHOW_WHY_NONE, fault))


@pytest.mark.parametrize(
    ("library", "message"),
    [("libcuda.so.1", "no NVIDIA driver.*--gpus"), ("libnvrtc.so.12", "no NVRTC.*cuda extra")],
)
def test_a_library_that_does_not_load(on_stand_in, folder, tmp_path, library, message):
    libraries = shutil.copytree(folder, tmp_path / "libraries")
    (libraries / library).write_bytes(b"")
    code = "\n    sys.path.clear()  # It may hold the extra." + _SHOW_WHY_NONE
    assert re.match(f"DeviceError: asarray: .*{message}", on_stand_in(code, libraries=libraries))


def test_a_failed_build_gives_its_log(on_stand_in):
    shown = on_stand_in("show_error(ok.relu, placed())", "build")
    assert re.match(r"(?s)DeviceError: relu: cuda:0 .*kernel map.* on sm_90\n.*acted out", shown)


def test_no_memory(on_stand_in):
    assert re.match("MemoryError: asarray: .*cuda:0", on_stand_in("show_error(placed)", "memory"))


def test_a_lost_device(on_stand_in):
    shown = on_stand_in("show_error(ok.to_numpy, ok.relu(placed())); show_error(placed)", "lost")
    assert len(re.findall("(?m)^DeviceError: .*the device is lost to this process", shown)) == 2


def test_dlpack_shares_memory_both_ways(on_stand_in):
    shown = on_stand_in("""
        theirs = Foreign(placed()[1:])
        ours = ok.asarray(theirs)
        ok.relu(ours, out=ours)
        assert (ok.to_numpy(theirs.array) == np.maximum(X[1:], 0)).all()
        assert (ok.to_numpy(Foreign(placed().T[::2])) == X.T[::2]).all()
        print(ours.device, ours.__dlpack_device__())
        show_error(ok.relu, theirs)
    """)
    assert re.fullmatch(r"cuda:0 \(2, 0\)\nTypeError: relu: .*pass it through asarray", shown)


def test_pytorch_is_told_the_stream_that_other_producers_assume(on_stand_in):
    shown = on_stand_in("""
        theirs = Foreign(placed())
        ok.asarray(theirs)
        theirs.is_cuda = True
        ok.asarray(theirs)
        print(theirs.streams)
    """)
    assert shown == "['default', 1]"


def test_an_export_waits_only_for_a_consumer_on_another_stream(on_stand_in):
    """On a lost device, a wait raises."""
    shown = on_stand_in(
        """
        y = ok.relu(placed())
        for stream in (None, 1, -1, 0, 2, 0x7F00):
            print(end=f"\\n{stream} ")
            show_error(y.__dlpack__, stream=stream)
        """,
        "lost",
    )
    assert re.findall(r"(\w+) (\w+)Error", shown) == [
        ("0", "Value"),
        ("2", "Device"),
        ("32512", "Device"),
    ]


def test_memory_that_another_stream_may_still_read_is_not_reused(on_stand_in):
    """PyTorch's own streams do not wait for the default one, nor it for them."""
    shown = on_stand_in("""
        for stream, copy in ((1, None), (0x7F00, None), (0x7F00, True)):
            capsule = placed().__dlpack__(stream=stream, copy=copy)
            before = waits("context")
            del capsule
            print(waits("context") - before)
    """)
    assert shown.split() == ["0", "1", "1"]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_producers_gpu_is_current_while_it_exports(on_stand_in, library):
    shown = on_stand_in(f"""
        from types import SimpleNamespace as Names

        class Current:
            def __enter__(self):
                theirs.streams.append("enter")
            def __exit__(self, *error):
                theirs.streams.append("exit")

        theirs = Foreign(placed())
        theirs.is_cuda, theirs.device = True, Current()
        cuda = Names(device=lambda device: device)
        sys.modules["{library}"] = Names(Tensor=Foreign, ndarray=Foreign, cuda=cuda)
        ok.asarray(theirs)
        print(theirs.streams)
    """)
    assert shown == "['enter', 1, 'exit']"


def test_pytorch_on_rocm_is_not_told_a_stream_of_cuda(on_stand_in):
    shown = on_stand_in("""
        theirs = Foreign(X)
        theirs.is_cuda, theirs.__dlpack_device__ = True, lambda: (10, 0)
        ok.relu(theirs)
        print(set(theirs.streams))  # NumPy 2.0 is asked twice, as it lacks max_version.
    """)
    assert shown == "{'default'}"


def test_a_shared_array_need_only_be_aligned_to_its_items(on_stand_in):
    shown = on_stand_in("""
        def shared(offset):
            return ok.asarray(Foreign(ok._core.as_strided(placed(), offset, (64,), (4,))))

        assert (ok.to_numpy(ok.relu(shared(4))) == np.maximum(X.ravel()[1:65], 0)).all()
        show_error(shared, 2)
    """)
    assert shown == "ValueError: asarray: x is not aligned to its items' 4 bytes; copy it first"


def test_launches_that_a_download_has_waited_for_cause_no_other_wait(on_stand_in):
    shown = on_stand_in("""
        x = placed()
        for _ in range(300):
            ok.to_numpy(ok.relu(x))
        print(waits("stream"))
    """)
    assert shown == "0"
