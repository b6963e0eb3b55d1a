"""Sharing device memory with dpctl and dpnp."""

import gc

import dpctl
import dpctl.tensor as dpt
import dpnp
import numpy as np
import pytest

import opkiln as ok
from opkiln import _core
from support import devices
from support.checks import assert_identical, assert_result, raises_from
from support.processes import run_python

X = np.arange(-48, 48, dtype=np.float32).reshape(6, 16)
SYCL = next(device for device in devices.accelerators() if device.id.startswith("sycl"))


@pytest.fixture(autouse=True)
def usable_default_device():
    """Otherwise dpctl's first op aborts the interpreter, on whichever device it runs."""
    assert dpctl.SyclDevice().has_aspect_usm_device_allocations


@pytest.fixture(params=[dpt, dpnp], ids=["dpctl", "dpnp"])
def peer(request):
    return request.param


def foreign(peer, host, **options):
    where = dpt.from_dlpack(ok.asarray(X, device=SYCL)).device
    return peer.asarray(host, device=where, **options)


def address(array):
    interface = array.__sycl_usm_array_interface__
    return interface["data"][0] + interface["offset"] * array.itemsize


def test_an_export_shares_memory_and_waits_for_queued_work(peer):
    x = ok.asarray(np.ones(1 << 20, np.float32), device=SYCL)
    for _ in range(10):
        ok.add(x, x, out=x)
    theirs = peer.from_dlpack(x)
    assert (peer.asnumpy(theirs) == 1024).all()
    theirs += theirs
    theirs.sycl_queue.wait()
    assert (ok.to_numpy(x) == 2048).all()


@pytest.mark.parametrize("usm_type", ["device", "shared", "host"])
def test_an_import_shares_memory(peer, usm_type):
    theirs = foreign(peer, X, usm_type=usm_type)
    x = ok.asarray(theirs)
    assert x.device == SYCL
    ok.relu(x, out=x)
    ok.synchronize()
    assert_identical(peer.asnumpy(theirs), np.maximum(X, 0))
    assert address(peer.from_dlpack(x)) == address(theirs)


def test_an_import_waits_for_queued_work(peer):
    theirs = foreign(peer, np.ones(1 << 20, np.float32))
    for _ in range(10):
        theirs += theirs
    assert (ok.to_numpy(theirs) == 1024).all()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(), (2, 0, 3), (2, 3)])
def test_round_trips(peer, dtype, shape):
    host = np.ones(shape, dtype)
    assert_result(ok.to_numpy(ok.asarray(foreign(peer, host))), host)
    assert_identical(peer.asnumpy(peer.from_dlpack(ok.asarray(host, device=SYCL))), host)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda xp, x: x[2:], id="offset"),
        pytest.param(lambda xp, x: xp.reshape(x, (-1,))[1:65], id="off-a-vector"),
        pytest.param(lambda xp, x: x[:, 1::3], id="stepped"),
        pytest.param(lambda xp, x: x[::-1, ::-2], id="reversed"),
        pytest.param(lambda xp, x: x.T, id="transposed"),
        pytest.param(lambda xp, x: x[3:].T, id="offset-transposed"),
        pytest.param(lambda xp, x: xp.broadcast_to(x[1], (3, 16)), id="broadcast"),
    ],
)
def test_views_are_imported(peer, view):
    x = ok.asarray(view(peer, foreign(peer, X)))
    assert_result(ok.to_numpy(ok.add(x, x)), 2 * view(np, X))


def test_an_export_keeps_its_buffer_until_the_consumer_drops_it(peer):
    theirs = peer.from_dlpack(ok.asarray(X, device=SYCL))
    ok.asarray(np.zeros_like(X), device=SYCL)  # It would take over a dropped buffer.
    assert_identical(peer.asnumpy(theirs), X)
    theirs.sycl_queue.wait()
    gc.collect()
    ok.empty_cache()
    del theirs
    gc.collect()
    assert _core.device_cached_bytes(SYCL) >= X.nbytes


def test_an_unused_capsule_gives_its_buffer_back():
    capsule = ok.asarray(X, device=SYCL).__dlpack__()
    ok.empty_cache()
    del capsule
    assert _core.device_cached_bytes(SYCL) >= X.nbytes


def test_an_import_keeps_its_producer_alive_and_no_longer(peer):
    x = ok.asarray(peer.from_dlpack(ok.asarray(X, device=SYCL)))
    gc.collect()
    ok.empty_cache()
    assert_result(ok.to_numpy(x), X)
    del x
    assert _core.device_cached_bytes(SYCL) >= X.nbytes


def test_read_only_crosses_both_ways():
    theirs = dpt.from_dlpack(ok.constant(X, device=SYCL))
    assert not theirs.flags.writable
    x = ok.asarray(theirs)
    with raises_from("relu", ValueError, "read-only"):
        ok.relu(x, out=x)
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()


def test_out_may_overlap_an_input_through_two_imports():
    host = np.arange(1 << 16, dtype=np.float32)
    theirs = foreign(dpt, host)
    early, late = ok.asarray(theirs[:-16]), ok.asarray(theirs[16:])
    ok.add(early, early, out=late)
    assert_result(ok.to_numpy(late), 2 * host[:-16])


def test_a_copy_is_made_on_request():
    x = ok.asarray(X, device=SYCL)
    copied = dpt.from_dlpack(x, copy=True)
    assert address(copied) != address(dpt.from_dlpack(x))
    assert_identical(dpt.asnumpy(copied), X)
    assert_identical(np.from_dlpack(x, device="cpu"), X)


def test_what_dlpack_cannot_carry():
    with pytest.raises(BufferError, match="no type"):
        ok.asarray(np.array([b"a", b"b"]), device=SYCL).__dlpack__()


def test_an_op_points_a_foreign_array_to_asarray(peer):
    with raises_from("relu", TypeError, "asarray"):
        ok.relu(foreign(peer, X))


def test_exit_is_clean_with_shared_arrays_alive():
    code = f"""
        x = ok.asarray(np.ones(1 << 20, np.float32), device={SYCL.id!r})
        import dpctl.tensor as dpt
        theirs = dpt.from_dlpack(x)
        ours = ok.asarray(theirs[16:])
        ok.add(ours, ours, out=ours)
    """
    assert run_python(code, env={"PYTHONWARNINGS": "ignore"}).stderr == ""
