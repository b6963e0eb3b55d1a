"""attention: grouped heads, masks, the causal rule, and rows that see nothing."""

import numpy as np
import pytest

import opkiln as ok
from support import devices
from support.calls import Call
from support.checks import raises_from
from support.memory import peak_growth
from support.programs import unit_values

# One query against a cache, ragged tiles, and more queries than keys.
lengths = pytest.mark.parametrize(
    ("queries", "keys"), [(1, 300), (5, 7), (24, 100), (70, 131), (131, 37)]
)


def operands(rng, queries, keys, heads=2, key_heads=2):
    shapes = (2, heads, queries, 12), (2, key_heads, keys, 12), (2, key_heads, keys, 19)
    return [unit_values(rng, shape, "f4") for shape in shapes]


@lengths
@pytest.mark.parametrize("key_heads", [1, 2, 4])
def test_heads_share_keys_with_or_without_the_causal_rule(device, rng, queries, keys, key_heads):
    for causal in (False, True):
        Call("attention", *operands(rng, queries, keys, 4, key_heads), causal=causal).check()


@lengths
def test_a_mask_keeps_or_adds_and_broadcasts(device, threads, rng, queries, keys):
    qkv = operands(rng, queries, keys)
    for shape in [(keys,), (queries, 1), (2, 1, 1, keys), (2, 2, queries, keys)]:
        keeps = rng.random(shape) < 0.6
        adds = np.where(keeps, unit_values(rng, shape, "f4"), np.float32(-np.inf))
        Call("attention", *qkv, keeps).check()
        Call("attention", *qkv, adds, causal=True).check()


@lengths
def test_a_row_that_sees_nothing_gives_zeros(device, rng, queries, keys):
    keeps = np.ones((queries, keys), bool)
    keeps[0], keeps[1:, :-1] = False, False  # The others see nothing until the last tile.
    for mask in (keeps, np.where(keeps, 0, -np.inf).astype("f4")):
        call = Call("attention", *operands(rng, queries, keys), mask)
        call.check()
        assert not call.run()[:, :, 0].any()


def test_no_keys_give_zeros(device, rng):
    Call("attention", *operands(rng, 3, 0)).check(np.zeros((2, 2, 3, 19), "f4"))


@pytest.mark.no_asan
@pytest.mark.parametrize("rule", ["none", "causal", "mask"])
def test_memory_is_linear_in_the_lengths(device, rng, rule):
    length = 4096
    x = devices.placed(unit_values(rng, (1, length, 8), "f4"))
    mask = devices.placed(np.arange(length) % 3 > 0) if rule == "mask" else None

    def run():
        return devices.fetched(ok.attention(x, x, x, mask, causal=rule == "causal"))

    run()  # A device builds its kernel, and the host starts its threads.
    # Even a byte for each score would be twice the bound, on every try. Once is enough, as the
    # system may enlarge other pages of the process during a slow run.
    assert any(peak_growth(run) < length**2 / 2 for _ in range(3))


def test_large_scores_do_not_overflow(device, rng):
    q, k, v = operands(rng, 70, 131)
    Call("attention", q, k, v, scale=30).check()
    Call("attention", q, k, v, np.full(131, -1e4, "f4"), scale=-1).check()


@pytest.mark.parametrize(
    "shapes",
    [[(3, 5, 4), (2, 6, 4), (2, 6, 4)], [(5, 4), (6, 3), (6, 4)], [(5, 4), (6, 4), (7, 4)]],
    ids=["heads", "depth", "length"],
)
def test_shapes_that_disagree_are_given(shapes):
    with raises_from("attention", ValueError, *shapes):
        ok.attention(*map(np.ones, shapes))


def test_a_mask_of_integers_is_refused():
    with raises_from("attention", TypeError, "mask", "int64"):
        ok.attention(*np.ones((3, 2, 2)), np.ones((2, 2), "i8"))


def test_a_broadcast_key_gives_the_mean_of_the_values(device, rng):
    q, k, v = operands(rng, 5, 7)
    Call("attention", q, np.broadcast_to(k[..., :1, :], k.shape), v).check()


def test_more_broadcast_keys_than_memory_holds_are_refused():
    keys = np.broadcast_to(np.ones(4, np.float32), (2**55, 4))
    with pytest.raises(MemoryError, match=r"^attention: "):
        ok.attention(np.ones((5, 4), np.float32), keys, keys)
