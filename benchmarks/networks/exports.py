"""Gives the networks weights, exports them to ONNX, and keeps the files between runs."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

# The files in a network's folder. The exporter puts the model's weights in one more.
MODEL = "model.onnx"
STATE = "state.pt"
PHOTO = "photo.npy"


def cache_folder() -> Path:
    """Named after the sources that decide its contents, so that nothing in it goes stale."""
    here = Path(__file__)
    sources = (here, here.with_name("architectures.py"), here.with_name("photos.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root / "opkiln-networks" / digest[:12]


def write(name: str, folder: Path, dynamic_batch: bool) -> None:
    # Imported here: they take seconds, and a run that finds its files needs none of them.
    import torch

    from benchmarks.networks import architectures
    from benchmarks.networks.photos import photos

    torch.manual_seed(0)
    module = getattr(architectures, name)()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # One batch sets the statistics.
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.uniform_(layer.bias, -0.5, 0.5)
    x = torch.from_numpy(photos())
    with torch.no_grad():  # Without statistics, the signal would fade from layer to layer.
        module.train()(x)

    # The exporter would take an example's batch of one for a constant.
    example = x[:2] if dynamic_batch else x[:1]
    shapes: Any = ({0: "batch"},) if dynamic_batch else None
    torch.onnx.export(
        module.eval(), (example,), folder / MODEL, dynamic_shapes=shapes, verbose=False
    )
    torch.save(module.state_dict(), folder / STATE)
    np.save(folder / PHOTO, x[:1].numpy())


def exported(name: str, *, dynamic_batch: bool = False) -> Path:
    """The folder of the network's files, which the first call writes."""
    folder = cache_folder() / (f"{name}_dynamic" if dynamic_batch else name)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # It gets its name once it is whole, so an interrupted export leaves nothing behind.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            write(name, draft, dynamic_batch)
            draft.rename(folder)
    return folder
