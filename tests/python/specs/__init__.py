"""One `OpSpec` for each op, by name. The tests in contracts/ run on every one of them."""

from specs import (
    activations,
    creation,
    elementwise,
    functions,
    indexing,
    layers,
    movement,
    products,
    reductions,
    sums,
    windows,
)

_FAMILIES = [
    movement,
    creation,
    indexing,
    sums,
    elementwise,
    functions,
    activations,
    reductions,
    windows,
    products,
    layers,
]
SPECS = {spec.name: spec for family in _FAMILIES for spec in family.SPECS}


def ops_where(condition):
    """Return the names of the ops whose spec meets `condition`, to parametrise a test."""
    return [name for name, spec in SPECS.items() if condition(spec)]
