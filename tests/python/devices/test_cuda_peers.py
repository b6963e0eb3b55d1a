"""Sharing an NVIDIA GPU's memory with PyTorch and CuPy. The stand-in cannot run them."""

import numpy as np
import pytest

import opkiln as ok
from support import devices

GPU = next(device for device in devices.accelerators() if device.id.startswith("cuda"))
pytestmark = pytest.mark.skipif(GPU.name.startswith("Stand-in"), reason="needs an NVIDIA GPU")


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_work_stays_in_order_when_the_peer_has_a_stream_of_its_own(name):
    peer = pytest.importorskip(name)
    shared = ok.asarray(np.ones(1 << 24, np.float32), device=GPU)
    with peer.cuda.stream(peer.cuda.Stream()) if name == "torch" else peer.cuda.Stream():
        for _ in range(5):
            theirs = peer.from_dlpack(shared)
            theirs += theirs
            ours = ok.asarray(theirs)
            ok.add(ours, ours, out=ours)
    assert (ok.to_numpy(shared) == 1024).all()
