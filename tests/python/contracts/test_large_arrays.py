"""Arrays large enough for streaming stores and, in the long suite, for 64-bit indices."""

import numpy as np
import pytest

from specs import SPECS
from support import devices
from support.calls import Call
from support.dtypes import random_bits

# 12 bytes a row make 36 MiB, past the size at which stores bypass the cache. Odd, to leave a tail.
ROWS = 3 * 2**20 + 1
PAST_32_BITS = 2**31 + 16
PERIOD = 251  # A prime, so an index that wraps at a power of two lands on another value.


@pytest.fixture(scope="module")
def rows():
    return random_bits(np.random.default_rng(0), (ROWS, 3), np.uint32)


STREAMING = {
    "concat-blocks": lambda x: Call("concat", [x[:1001], x[1001:]]),
    "concat-narrow": lambda x: Call("concat", [x.view("u1"), x.view("u1")[:, :1].copy()], 1),
    "tile-blocks": lambda x: Call("tile", x[:1001], (3143, 1)),
    "tile-narrow": lambda x: Call("tile", x[:, :1].copy(), (1, 3)),
    "fill-value": lambda x: Call("fill", x.shape, 1.5, np.float32),
    "fill-row": lambda x: Call("fill", x.shape, x[0]),
    "add_n": lambda x: Call("add_n", [x, x, x]),
    "add": lambda x: Call("add", x, x),
    "multiply-row": lambda x: Call("multiply", x, x[0]),
    "relu": lambda x: Call("relu", x.view("i4")),
    "pad": lambda x: Call("pad", x, ((0, 0), (0, 1))),
}


@pytest.mark.parametrize("name", STREAMING)
def test_streaming_stores_respect_an_unaligned_out(device, rows, name):
    STREAMING[name](rows).check_between_sentinels(offset_items=3)


def test_large_results_match_numpy(device, rows):
    Call("split", rows, [1001]).check()
    Call("split", rows, [1], 1).check()
    Call("zeros_like", rows).check()


def periodic(length):
    return np.resize(np.arange(PERIOD, dtype=np.uint8), length).view(np.int8)


def equal(a, b):
    """Compare in slabs: a mask of the whole would be as large as the arrays."""
    step = 1 << 24
    slabs = (np.array_equal(a[i : i + step], b[i : i + step]) for i in range(0, len(a), step))
    return a.shape == b.shape and all(slabs)


@pytest.fixture(params=devices.under_test(), ids=str)
def back_end(request):
    """Each device once, on the host with its best instruction set."""
    with devices.using(request.param):
        yield


@pytest.mark.long
class TestPastTwoToThe31:
    def test_concat(self, back_end):
        source = periodic(PAST_32_BITS // 2 + 1)
        a, b = source[:-1], source[1:]
        joined = Call("concat", [a, b]).run()
        assert equal(joined[: a.size], a)
        assert equal(joined[a.size :], b)

    def test_stack_of_narrow_rows(self, back_end):
        source = periodic(PAST_32_BITS // 2 + 1)
        pairs = Call("stack", [source[:-1], source[1:]], -1).run()
        assert equal(pairs[:, 0], source[:-1])
        assert equal(pairs[:, 1], source[1:])

    def test_split(self, back_end):
        x = periodic(PAST_32_BITS)
        head, tail = Call("split", x, [2**31 + 3]).run()
        assert equal(head, x[: 2**31 + 3])
        assert equal(tail, x[2**31 + 3 :])

    def test_tile(self, back_end):
        row, reps = periodic(PERIOD), PAST_32_BITS // PERIOD + 1
        result = Call("tile", row, reps).run()
        assert equal(result, periodic(PERIOD * reps))

    def test_fill(self, back_end):
        result = Call("fill", PAST_32_BITS, 7, np.int8).run()
        assert equal(result, np.broadcast_to(np.int8(7), PAST_32_BITS))

    def test_add_n(self, back_end):
        x = periodic(PAST_32_BITS)
        result = Call("add_n", [x, x]).run()
        x += x
        assert equal(result, x)

    def test_add(self, back_end):
        x = periodic(PAST_32_BITS).reshape(-1, 8)
        result = Call("add", x, x[0]).run()
        x += x[0].copy()
        assert equal(result.ravel(), x.ravel())

    def test_relu(self, back_end):
        x = periodic(PAST_32_BITS)
        result = Call("relu", x).run()
        assert equal(result, np.maximum(x, 0, out=x))

    def test_transpose(self, back_end):
        x = periodic(PAST_32_BITS).reshape(-1, 2)
        result = Call("transpose", x).run()
        assert equal(result[0], x[:, 0])
        assert equal(result[1], x[:, 1])

    def test_pad(self, back_end):
        x = periodic(PAST_32_BITS)
        result = Call("pad", x, (1, 2), constant_values=7).run()
        assert equal(result[1:-2], x)
        assert result[[0, -2, -1]].tolist() == [7, 7, 7]

    def test_max_pool2d(self, back_end):
        x = periodic(2050 * 2**20).reshape(1, 2050, 2**14, 64)
        result = Call("max_pool2d", x, 2).run()
        assert equal(result[:, -2:], SPECS["max_pool2d"].expected(x[:, -4:], 2))

    def test_conv2d(self, back_end):
        # The stride reaches the far end of the image in few multiplications.
        x = np.zeros((1, 2050, 2**14, 64), np.float16)
        x[:, -2:] = periodic(2**21).reshape(2, 2**14, 64) % 5
        weights = (periodic(2**12) % 3).astype(np.float16).reshape(2, 2, 64, 16)
        result = Call("conv2d", x, weights, stride=(1024, 128)).run()
        assert not result[:, :-1].any()
        assert equal(
            result[:, -1:], np.asarray(SPECS["conv2d"].expected(x[:, -2:], weights, stride=128))
        )
