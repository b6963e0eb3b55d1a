"""The dtypes that the contract names, and seeded arrays of them."""

import functools
import math

import ml_dtypes
import numpy as np


def _dtypes(*names):
    return [np.dtype(name) for name in names]


BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = _dtypes("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
HALVES = _dtypes("f2", BFLOAT16)
FLOATS = HALVES + _dtypes("f4", "f8")
COMPLEX = _dtypes("c8", "c16")
REAL = INTEGERS + FLOATS
BOOL_AND_REAL = _dtypes(bool) + REAL
ARITHMETIC = REAL + COMPLEX
RECORDS = _dtypes(
    [("tag", "u1"), ("value", "f4")],
    np.dtype([("tag", "u1"), ("value", "f8")], align=True),
    [("colour", "u2", (3,)), ("label", [("text", "S2"), ("rank", "i1")])],
)
MOVEMENT = (
    ARITHMETIC
    + _dtypes(bool, np.longdouble, np.clongdouble, "M8[ms]", "m8[s]", "S1", "S7", "U3", "V40")
    + RECORDS
    + _dtypes(ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.int4)
)
# What NumPy can export through DLPack.
DLPACK = _dtypes(bool, "f2", "f4", "f8") + INTEGERS + COMPLEX


def is_float(dtype):
    """Whether `dtype` is a real floating-point type, NumPy's or ml_dtypes'."""
    return "float" in dtype.name


def accumulator(dtype):
    """Return the dtype in which arithmetic on `dtype` is done."""
    return np.dtype(np.float32) if dtype in HALVES else dtype


def dtype_of_size(item_bytes):
    """Return a dtype of that size for which every bit pattern is a value."""
    return np.dtype(f"u{item_bytes}" if item_bytes in (1, 2, 4, 8) else f"S{item_bytes}")


@functools.cache
def _byte_pool():
    return np.frombuffer(np.random.default_rng(0).bytes(1 << 22), np.uint8)


def random_bits(rng, shape, dtype):
    """Return arbitrary bit patterns, quickly enough for sweeps over thousands of shapes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    pool = _byte_pool()
    if size < pool.size:
        start = rng.integers(pool.size - size)
        raw = pool[start : start + size].copy()
    else:
        raw = np.frombuffer(bytearray(rng.bytes(size)), np.uint8)
    return raw.view(dtype).reshape(shape)


def random_array(rng, shape, dtype):
    """Return valid, finite values. Floats vary in size, so the order of a sum shows."""
    dtype = np.dtype(dtype)
    result = np.zeros(shape, dtype)
    if dtype.names:
        for name in dtype.names:
            result[name] = random_array(rng, result[name].shape, result[name].dtype)
    elif dtype.kind == "c":
        result.real = random_array(rng, shape, result.real.dtype)
        result.imag = random_array(rng, shape, result.real.dtype)
    elif is_float(dtype):
        result[...] = rng.standard_normal(shape) * 2.0 ** rng.integers(-6, 6, shape)
    elif dtype.kind == "b" or dtype == ml_dtypes.int4:
        result[...] = rng.integers(0, 2 if dtype.kind == "b" else 8, shape, np.int8)
    elif dtype.kind == "U":
        letters = rng.integers(0x41, 0x3000, result.nbytes // 4, np.uint32)
        result[...] = letters.view(dtype).reshape(shape)
    else:
        result[...] = random_bits(rng, shape, dtype)
    return result


def special_floats(dtype):
    """Return the values on which vector instructions tend to differ."""
    info = ml_dtypes.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 1, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def edge_values(dtype):
    """Return values at which a conversion or a comparison of a bool or real dtype may go wrong."""
    dtype = np.dtype(dtype)
    if is_float(dtype):
        return np.concatenate([special_floats(dtype), np.array([0.1, -2.5, 127, 2049], dtype)])
    if dtype.kind == "b":
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    # The odd ones are the first that each float type rounds.
    values = [
        low,
        low + 1,
        -1,
        0,
        1,
        3,
        257,
        2049,
        2**24 + 1,
        2**53,
        2**53 + 1,
        2**63,
        high - 1,
        high,
    ]
    return np.array(sorted({n for n in values if low <= n <= high}), dtype)
