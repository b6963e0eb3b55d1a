"""Bad input and faults on a device: each gives a clear exception, and the next call works."""

import numpy as np
import pytest

import opkiln as ok
from support import devices
from support.checks import assert_result, raises_from
from support.processes import output_of, run_python

X = np.arange(-8, 8, dtype=np.float32).reshape(4, 4)


@pytest.fixture
def x(accelerator):
    x = ok.asarray(X, device=accelerator)
    yield x
    assert_result(ok.to_numpy(ok.add(x, x)), X + X)


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("add", ok.add),
        ("concat", lambda a, b: ok.concat([a, b])),
        ("stack", lambda a, b: ok.stack([a, b])),
        ("add_n", lambda a, b: ok.add_n([a, a, b])),
        ("add_padded", lambda a, b: ok.add_padded([a, b])),
        ("relu", lambda a, b: ok.relu(a, out=b)),
        ("tile", lambda a, b: ok.tile(a, 1, out=b)),
        ("linear", ok.linear),
        (
            "depthwise_conv2d",
            lambda a, b: ok.depthwise_conv2d(ok.reshape(a, (1, 2, 2, 4)), ok.reshape(b, (2, 2, 4))),
        ),
    ],
)
def test_mixed_devices(x, op, call):
    for other in {ok.devices()[0], *devices.accelerators()} - {x.device}:
        y = ok.asarray(X.copy(), device=other)
        for pair in ((x, y), (y, x)):
            with raises_from(op, ValueError, x.device, other):
                call(*pair)


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("asarray", lambda device: ok.asarray(X, device=device)),
        ("constant", lambda device: ok.constant(X, device=device)),
        ("fill", lambda device: ok.fill(2, 0, device=device)),
        ("zeros_like", lambda device: ok.zeros_like(X, device=device)),
        ("synchronize", ok.synchronize),
    ],
)
def test_an_unknown_device(op, call):
    for name in ("metal", "cpu:0", ""):
        with raises_from(op, ValueError, repr(name), "opencl"):
            call(name)
    with raises_from(op, TypeError, "device"):
        call(0)


@pytest.mark.parametrize("index", ["99", "-1", "", "x"])
def test_an_unknown_index(x, index):
    wanted = f"{x.device.id.partition(':')[0]}:{index}"
    with raises_from("asarray", ValueError, repr(wanted), x.device):
        ok.asarray(X, device=wanted)


@pytest.mark.parametrize("size", [1, 4])
def test_a_dtype_that_the_device_lacks(x, size):
    z = ok.asarray(np.ones(size, np.complex64), device=x.device)
    assert z.dtype not in x.device.dtypes
    with raises_from("multiply", TypeError, x.device, "complex64"):
        ok.multiply(z, z)


def test_numbers_are_cast_and_other_dtypes_are_not(x):
    y = ok.asarray(x, "int32")
    assert_result(ok.to_numpy(ok.add(x, ok.asarray(y, "int8"))), X + X)
    assert_result(ok.to_numpy(ok.concat([x, y], dtype="float32")), np.concatenate([X, X]))
    # Only NumPy converts to these.
    with raises_from("concat", TypeError, "float32", x.device, "asarray"):
        ok.concat([x, y], dtype="U40")


def test_out_of_memory(x):
    with raises_from("tile", MemoryError, x.device):
        ok.tile(x, (1 << 22, 1 << 22))
    with raises_from("fill", MemoryError, x.device, 1 << 50):
        ok.fill(1 << 50, 0, "uint8", device=x.device)
    with raises_from("fill", ValueError):
        ok.fill((1 << 40, 1 << 40), 0, device=x.device)


@pytest.mark.no_asan
def test_running_out_of_address_space_is_an_error(on_accelerator):
    """A CPU's runtime that allocates at the first use could only abort."""
    code = """
        import resource
        ok.to_numpy(ok.fill(64, 1, "uint8", device=device))
        if ok.fill(1, 1, device=device).device.kind == "cpu":
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
            try:
                ok.to_numpy(ok.fill(512 << 20, 1, "uint8", device=device)[:1])
            except MemoryError:
                pass
            else:
                raise SystemExit("the limit had no effect")
        print(ok.to_numpy(ok.fill(64, 2, "uint8", device=device)).sum())
    """
    assert output_of(code, **on_accelerator) == "128"


def test_a_forked_child_has_the_cpu_only(on_accelerator):
    code = """
        x = ok.relu(ok.asarray(np.ones(16, np.float32), device=device))
        if os.fork() == 0:
            for call in (
                lambda: ok.relu(x),
                lambda: ok.to_numpy(x),
                lambda: ok.asarray([1, 2], device=device),
                lambda: ok.synchronize(device),
            ):
                try:
                    call()
                except ok.DeviceError as error:
                    print(str(error).partition(":")[0], "fork" in str(error))
            del x
            ok.empty_cache(), ok.devices()
            print(ok.relu([-1, 2]))
            raise SystemExit
        print(os.wait()[1], ok.to_numpy(ok.relu(x)).sum())
    """
    refused = [f"{op} True" for op in ("relu", "to_numpy", "asarray", "synchronize")]
    assert output_of(code, **on_accelerator).splitlines() == [*refused, "[0 2]", "0 16.0"]


def test_a_child_forked_before_any_use_has_the_device(on_accelerator):
    code = """
        if os.fork() == 0:
            print(ok.to_numpy(ok.asarray([1, 2], device=device)))
            raise SystemExit
        print(os.wait()[1])
    """
    assert output_of(code, **on_accelerator) == "[1 2]\n0"


@pytest.mark.parametrize(
    "work",
    [
        "held = [ok.add(x, x) for _ in range(20)]",
        "atexit.register(lambda: ok.add(x, x))",
        "threading.Thread(target=forever, daemon=True).start(); running.wait()",
    ],
    ids=["queued", "atexit", "daemon"],
)
def test_exit_is_clean_with_arrays_alive_and_work_queued(on_accelerator, work):
    code = f"""
        import atexit, threading

        def forever():
            while True:
                ok.to_numpy(ok.add(x, x))
                running.set()

        running = threading.Event()
        x = ok.asarray(np.ones(1 << 20, np.float32), device=device)
        {work}
    """
    assert run_python(code, **on_accelerator).stderr == ""
