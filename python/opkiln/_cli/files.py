"""Arrays in .npy and .npz files."""

from __future__ import annotations

import zipfile

import numpy as np

from opkiln._typing import HostArray

_ZIP_MAGIC = b"PK"


def read(path: str) -> HostArray | dict[str, HostArray]:
    """Return the array of a .npy file, or those of a .npz. Its content says which it is."""
    with open(path, "rb") as file:
        is_zip = file.peek(len(_ZIP_MAGIC)).startswith(_ZIP_MAGIC)
        try:
            if not is_zip:
                return np.lib.format.read_array(file)
            arrays = {}
            with zipfile.ZipFile(file) as archive:
                for name in archive.namelist():
                    with archive.open(name) as member:
                        arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
            return arrays
        except Exception as error:  # A damaged header raises errors of many classes.
            kind = ".npz" if is_zip else ".npy"
            raise ValueError(f"{path} cannot be read as a {kind} file: {error}") from None


def require_room(path: str, names: list[str]) -> None:
    if path.endswith(".npy") and len(names) != 1:
        raise ValueError(
            f"{path} can hold one array, but the model has {len(names)} outputs: {names}; "
            "name a .npz file"
        )


def write(path: str, arrays: dict[str, HostArray]) -> None:
    """Write a .npy file if `path` ends so, and otherwise a .npz."""
    if path.endswith(".npy"):
        (array,) = arrays.values()
        with open(path, "wb") as file:
            np.lib.format.write_array(file, array)
        return
    # numpy.savez would change the file's name, and refuse an array that is named "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)
