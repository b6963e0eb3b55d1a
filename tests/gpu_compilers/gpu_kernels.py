"""The text of each kernel that a GPU may launch."""

import functools
import re

from opkiln import _core


def _is_for_cpus(name, variant):
    """Only a CPU has vectors of over 16 bytes by 16, blocks in a map, and whole rows in a join."""
    body, dtype, width = re.match(r"(\w+)<(\w+) x (\d+)", name).groups()
    is_long = width == "16" and not dtype.endswith("int8")
    return is_long or body == "map_blocks" or (body, variant) == ("join", 1)


@functools.cache
def sources(driver):
    """Return them by names such as "map<float32 x 4> Sin" and "attention<float32 x 4> 1"."""
    found = {}
    for name, variant, source in _core.kernel_sources(driver):
        if not _is_for_cpus(name, variant):
            function = re.search(r"#define MAP_CODE OUTPUT\(Fn(\w+)", source)
            full_name = f"{name} {function[1] if function else variant or ''}".rstrip()
            assert full_name not in found
            found[full_name] = source
    return found
