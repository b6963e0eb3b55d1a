"""Devices, arrays on them, and moving arrays between them."""

import contextlib
import copy
import ctypes
import pickle
import re
import types

import numpy as np
import pytest

import opkiln as ok
from support import devices
from support.checks import assert_identical, assert_result, raises_from
from support.processes import output_of

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def x(accelerator):
    return ok.asarray(X, device=accelerator)


def test_cpu_work_loads_no_gpu_runtime():
    mapped = output_of("""
        ok.to_numpy(ok.relu(ok.asarray([1.0], device="cpu")))
        ok.fill(2, 1, device="cpu"), ok.synchronize(), ok.empty_cache()
        print(open("/proc/self/maps").read())
    """)
    assert not [name for name in ("libOpenCL", "libsycl", "libopkiln_sycl") if name in mapped]


class TestDevice:
    def test_the_cpu_is_first_and_ids_are_distinct(self):
        listed = ok.devices()
        assert (listed[0].id, listed[0].kind) == ("cpu", "cpu")
        assert len({d.id for d in listed}) == len(set(listed)) == len(listed)
        assert ok.devices() == listed

    def test_attributes(self, device):
        assert type(device) is ok.Device
        assert device in ok.devices()
        assert str(device) == device.id
        assert device.id in repr(device)
        assert device.name
        assert device.kind in ("cpu", "gpu", "accelerator")
        assert {np.dtype("float32"), np.dtype("int32"), np.dtype("uint8")} <= set(device.dtypes)
        assert pickle.loads(pickle.dumps(device)) == device
        with pytest.raises(AttributeError):
            device.id = "other"

    def test_a_drivers_name_is_its_first_gpu_or_else_its_first_device(self, accelerator):
        driver = accelerator.id.partition(":")[0]
        own = [d for d in ok.devices() if d.id.startswith(driver)]
        expected = min(own, key=lambda d: d.kind != "gpu")
        assert ok.asarray(X, device=driver).device == expected

    @pytest.mark.parametrize("spell", [lambda d: d, str], ids=["object", "id"])
    def test_creation_ops_take_one(self, accelerator, spell):
        where = spell(accelerator)
        for made, expected in [
            (ok.constant(X, device=where), X),
            (ok.fill((3, 4), 2, "float32", device=where), np.full_like(X, 2)),
            (ok.zeros_like(X, device=where), np.zeros_like(X)),
        ]:
            assert made.device == accelerator
            assert_identical(ok.to_numpy(made), expected)

    def test_creation_ops_follow_their_input_unless_told(self, x):
        assert ok.zeros_like(x).device == ok.constant(x).device == x.device
        assert_result(ok.zeros_like(x, device="cpu"), np.zeros_like(X))
        assert_identical(ok.constant(x, device="cpu"), X)


class TestArray:
    @pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (5, 3)])
    def test_attributes(self, accelerator, shape):
        host = np.ones(shape, np.int16)
        x = ok.asarray(host, device=accelerator)
        assert type(x) is ok.Array
        assert x.device == accelerator
        for name in ("shape", "dtype", "ndim", "size", "nbytes"):
            assert getattr(x, name) == getattr(host, name)
            with pytest.raises(AttributeError):
                setattr(x, name, getattr(host, name))
        assert_result(ok.to_numpy(x), host)

    def test_repr(self, accelerator):
        small = ok.asarray([1, 2], "int32", device=accelerator)
        assert repr(small) == f"Array([1, 2], shape=(2,), dtype=int32, device='{accelerator}')"
        large = ok.fill(1 << 21, 0, "uint8", device=accelerator)
        assert repr(large) == f"Array(shape=(2097152,), dtype=uint8, device='{accelerator}')"

    def test_numpy_reads_it_when_asked_and_only_then(self, x):
        assert_result(np.asarray(x), X)
        assert_result(np.array(x, np.float64), X.astype(np.float64))
        with pytest.raises(ValueError, match="copy"):
            np.asarray(x, copy=False)
        with pytest.raises(ValueError, match="move one with asarray"):
            X + x

    def test_it_cannot_be_made_directly(self):
        with pytest.raises(TypeError):
            ok.Array()

    def test_the_way_round_its_constructor_does_not_crash(self, on_accelerator):
        code = """
            try:
                ok.relu(ok.Array.__new__(ok.Array))
            except TypeError:
                print("refused")
        """
        assert output_of(code, **on_accelerator) == "refused"

    def test_a_copy_and_the_oldest_pickle_have_its_values(self, x):
        for other in (copy.copy(x), pickle.loads(pickle.dumps(x, protocol=0))):
            assert other.device == x.device
            assert_result(ok.to_numpy(other), X)

    def test_a_zero_is_not_true(self, accelerator):
        with contextlib.suppress(TypeError):
            assert not ok.asarray([0], device=accelerator)

    def test_only_opencl_has_no_dlpack(self, x):
        kind = {"sycl": 14, "cuda": 2}.get(x.device.id.partition(":")[0])
        if kind:
            assert x.__dlpack_device__()[0] == kind
        else:
            with pytest.raises(BufferError, match="to_numpy"):
                x.__dlpack__()

    @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
    def test_a_copy_for_the_host_says_that_it_is_one(self, x, dtype):
        view = ok.astype(x, dtype).T
        capsule = view.__dlpack__(max_version=(1, 0), dl_device=(1, 0))
        address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        flags = ctypes.c_uint64.from_address(address_in(capsule, b"dltensor_versioned") + 24)
        assert flags.value == 2  # IS_COPIED

        producer = types.SimpleNamespace(
            __dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (1, 0)
        )
        assert_identical(ok.asarray(producer), ok.to_numpy(view))


class TestAsarray:
    def test_a_host_array_is_not_copied(self):
        view = X[::-1, ::2]
        for same in (ok.asarray(view), ok.asarray(view, X.dtype, device="cpu"), ok.to_numpy(view)):
            assert type(same) is np.ndarray
            assert np.shares_memory(same, X)

    def test_a_device_array_is_not_copied(self, x):
        assert ok.asarray(x) is x
        assert ok.asarray(x, "float32", device=x.device.id) is x

    def test_another_dtype_stays_on_the_device(self, x):
        converted = ok.asarray(x, "int16")
        assert converted.device == x.device
        assert_result(ok.to_numpy(converted), X.astype(np.int16))

    def test_transfers_are_snapshots(self, accelerator):
        host = X.copy()
        x = ok.asarray(host, device=accelerator)
        host[:] = 0
        ok.to_numpy(x)[:] = 0
        assert_result(ok.asarray(x, device="cpu"), X)

    @pytest.mark.parametrize(
        "host",
        [
            X[::-1, ::2],
            X.T,
            np.broadcast_to(X, (2, 3, 4)),
            X.astype(">f4"),
            np.array(7, ">i4"),
            np.array(["abc"]),
            np.array([b"abc"]),
            np.array([(1, 2.5), (3, 4.5)], "u1, >f8"),
            np.array(["2020-01-01"], "M8[s]"),
        ],
        ids=lambda host: f"{host.dtype.str}{host.strides}",
    )
    def test_any_layout_and_dtype_arrives_dense_and_native(self, accelerator, host):
        back = ok.to_numpy(ok.asarray(host, device=accelerator))
        assert_result(back, host.astype(host.dtype.newbyteorder("=")))

    def test_it_moves_between_devices(self, x):
        for other in devices.accelerators():
            moved = ok.asarray(x, device=other)
            assert moved.device == other
            assert_result(ok.to_numpy(moved), X)

    @pytest.mark.parametrize(
        ("value", "dtype", "error"),
        [
            (np.array([None]), None, TypeError),
            (X, object, TypeError),
            (np.ma.array([1]), None, TypeError),
            ([300], "int8", OverflowError),
            ([[1], [2, 3]], None, ValueError),
        ],
    )
    def test_bad_values(self, device, value, dtype, error):
        with raises_from("asarray", error):
            ok.asarray(value, dtype, device=device)


def test_synchronize(device):
    assert ok.synchronize(device) is ok.synchronize(device.id) is ok.synchronize() is None


def test_a_constant_is_an_own_copy_that_cannot_be_written(x):
    frozen = ok.constant(x)
    ok.relu(x, out=x)
    for view in (frozen, ok.asarray(frozen), ok.reshape(frozen, -1)):
        with raises_from("relu", ValueError, "read-only"):
            ok.relu(view, out=view)
    assert_result(ok.to_numpy(frozen), X)


def test_reshape_shares_memory_and_keeps_it_alive(accelerator):
    x = ok.asarray(X, device=accelerator)
    flat = ok.reshape(x, -1)
    assert ok.relu(flat, out=flat) is flat
    assert_result(ok.to_numpy(x), np.maximum(X, 0))
    del x
    ok.asarray(X, device=accelerator)  # It would take over a dropped buffer.
    assert_result(ok.to_numpy(flat), np.maximum(X, 0).ravel())


def test_explain_names_the_launches_and_runs_none(x):
    text = ok.explain(ok.relu, x, out=x)
    assert f"on {x.device}" in text
    assert re.search(r"launches map\w*<float32", text)
    assert_result(ok.to_numpy(x), X)

    inside = []
    ok.explain(lambda: inside.append(ok.add(x, x)))
    assert_result(ok.to_numpy(inside[0]), np.zeros_like(X))


@pytest.mark.parametrize(
    ("fn", "constant"),
    [
        pytest.param(lambda x, c: ok.take(x, c, axis=0), np.array([2, -3]), id="indices"),
        pytest.param(lambda x, c: ok.take(x, c, axis=0), np.array([], int), id="no indices"),
        pytest.param(lambda x, c: ok.where(c, x, 0), X > 1, id="condition"),
        pytest.param(lambda x, c: ok.attention(x, x, x, c), np.eye(3, dtype=bool), id="mask"),
    ],
)
def test_an_array_that_keeps_its_dtype_may_be_a_constant_of_a_trace(x, fn, constant):
    placed = ok.asarray(constant, device=x.device)

    result = ok.compile(lambda x: fn(x, placed))(x)

    np.testing.assert_allclose(ok.to_numpy(result), fn(X, constant), 1e-6)
