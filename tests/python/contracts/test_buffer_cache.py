"""Large results come from a bounded cache, and behave like any other array."""

import numpy as np
import pytest

import opkiln as ok
from opkiln import _core
from support.processes import output_of

MIB = 1 << 20
LARGE = 16 * MIB


@pytest.fixture(autouse=True)
def _start_empty():
    ok.empty_cache()


def large_result(value=1):
    return ok.fill(LARGE, value, np.uint8)


def test_a_dropped_result_is_cached_and_reused():
    address = large_result().ctypes.data
    assert _core.cached_bytes() >= LARGE

    again = large_result()

    assert again.ctypes.data == address
    assert _core.cached_bytes() == 0


def test_empty_cache_gives_everything_back_and_spares_live_results():
    live = large_result(7)
    large_result()

    ok.empty_cache()

    assert _core.cached_bytes() == 0
    assert (live == 7).all()


def test_a_buffer_is_not_reused_while_a_view_needs_it():
    view = large_result(7)[5:]
    large_result(9)
    assert (view == 7).all()


def test_zeros_are_zero_in_a_reused_buffer():
    like = np.broadcast_to(np.uint8(1), LARGE)
    large_result(255)
    assert not ok.zeros_like(like).any()


def test_a_large_result_owns_aligned_memory():
    result = large_result()
    assert result.flags.owndata
    assert result.base is None
    assert result.ctypes.data % 64 == 0


@pytest.mark.parametrize("length", [10, LARGE - 1, 3 * LARGE])
def test_a_large_result_can_be_resized_in_place(length):
    result = large_result(7)
    result.resize(length, refcheck=False)
    assert (result[:LARGE] == 7).all()
    assert not result[LARGE:].any()


def test_numpys_own_arrays_stay_out_of_the_cache():
    live = large_result()
    np.ones(live.shape, np.uint8)
    assert _core.cached_bytes() == 0


@pytest.mark.parametrize(("setting", "limit_mib"), [(None, 256), ("40", 40), ("8", 8), ("0", 0)])
def test_the_cache_stays_within_its_limit(setting, limit_mib):
    code = f"""
        from opkiln import _core
        results = [ok.fill({LARGE}, 1, np.uint8) for _ in range({limit_mib // 16 + 2})]
        del results
        print(_core.cached_bytes())
    """
    cached = int(output_of(code, env=setting and {"OPKILN_CACHE_MB": setting}))
    assert limit_mib * MIB - 2 * LARGE < cached <= limit_mib * MIB
