"""The ways in which an array can lie in memory.

Each layout takes an array and returns a copy that lies that way. All but `broadcast` keep the
values. `values_of` gives a plain array back, for the reference to work on.
"""

import tempfile

import numpy as np

from support import dlpack, dtypes


def _holding(view, x):
    view[...] = x
    return view


def _on_each_axis(x, step):
    # The ellipsis keeps a 0-d array from turning into a scalar.
    return x[(slice(None, None, step),) * x.ndim + (...,)]


def dense(x):
    return x.copy()


def backwards(x):
    return _holding(_on_each_axis(np.zeros(x.shape, x.dtype), -1), x)


def transposed(x):
    return _holding(np.zeros(x.shape[::-1], x.dtype).T, x)


def sliced(x):
    """A block from the inside of a bigger array: dense rows with gaps between them."""
    whole = np.zeros([n + 3 for n in x.shape], x.dtype)
    return _holding(whole[(*(slice(1, n + 1) for n in x.shape), ...)], x)


def stepped(x):
    return _holding(_on_each_axis(np.zeros([2 * n for n in x.shape], x.dtype), 2), x)


def broadcast(x):
    """Stride 0 on every other axis, starting from the last."""
    index = [slice(0, 1) if (x.ndim - axis) % 2 else slice(None) for axis in range(x.ndim)]
    return np.broadcast_to(x[(*index, ...)].copy(), x.shape)


def misaligned(x):
    return _holding(np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), offset=1), x)


def record_field(x):
    """A field of a packed record, so the stride is no multiple of the item size."""
    return _holding(np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])["value"], x)


def byte_swapped(x):
    return x.astype(x.dtype.newbyteorder())


def swapped_and_backwards(x):
    return backwards(byte_swapped(x))


def read_only(x):
    result = x.copy()
    result.flags.writeable = False
    return result


def memory_mapped(x):
    """A read-only mapping of a file: a write to it is a crash."""
    with tempfile.TemporaryFile() as file:
        file.write(x.tobytes() + bytes(x.itemsize))  # An empty file cannot be mapped.
        file.flush()
        return np.memmap(file, x.dtype, "r")[: x.size].reshape(x.shape)


def dlpack_dense(x):
    return dlpack.Tensor(dense(x))


def dlpack_backwards(x):
    return dlpack.Tensor(backwards(x))


def dlpack_read_only(x):
    return dlpack.Tensor(read_only(x))


def dlpack_legacy(x):
    return dlpack.LegacyTensor(sliced(x))


WRITABLE = [
    dense,
    backwards,
    transposed,
    sliced,
    stepped,
    misaligned,
    record_field,
    byte_swapped,
    swapped_and_backwards,
]
NUMPY = [*WRITABLE, broadcast, read_only, memory_mapped]
ALL = [*NUMPY, dlpack_dense, dlpack_backwards, dlpack_read_only, dlpack_legacy]


def available_for(dtype):
    return ALL if dtype in dtypes.DLPACK else NUMPY


def values_of(x):
    """Return a dense, native-endian copy of what a layout returned."""
    array = x.array if isinstance(x, dlpack.Tensor) else x
    return np.array(array, array.dtype.newbyteorder("="), order="C")
