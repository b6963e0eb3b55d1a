"""No argument gets anything out of a public callable but a result or one of the contract's errors.

`support.fuzzing` also requires the op's name on each message, and that no array changes but the
`out` of a call that succeeds. To repeat one part, run `python -m support.fuzzing ok.tile` in
tests/python.
"""

import ast
import inspect
import json
import sys

import pytest

from support import memory
from support.processes import HANG_SECONDS, run
from support.public_calls import CALLS, is_installed, public_callables

NAMES = list(filter(is_installed, CALLS))


@pytest.fixture(scope="module")
def reports(request):
    """One child serves all the selected tests."""
    tests = [item for item in request.session.items if "reports" in item.fixturenames]
    names = [item.callspec.params["name"] for item in tests if item.module is request.module]
    command = [sys.executable, "-m", "support.fuzzing", *names]
    done = run(command, env=memory.child_environment(), timeout=5 * HANG_SECONDS)
    print(done.stderr)
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", NAMES)
def test_bad_arguments_raise_only_what_the_contract_allows(reports, name):
    report = reports[name]
    assert not report["faults"], "\n".join(report["faults"])
    assert report["calls"] > 20


def test_every_parameter_of_every_public_callable_is_tried():
    callables = public_callables()
    assert set(NAMES) <= set(callables)
    tried = {function: set() for function in callables.values()}  # An alias shares its function's.
    for name in NAMES:
        is_method = not name.startswith("ok.")
        for arguments in CALLS[name]:
            call = ast.parse(f"f({'self, ' * is_method}{arguments})", mode="eval").body
            keywords = {keyword.arg: keyword for keyword in call.keywords}
            bound = inspect.signature(callables[name]).bind(*call.args, **keywords)
            tried[callables[name]].update(bound.arguments)

    for name, function in callables.items():
        # ONNX's backend interface has `options`, which nothing reads.
        parameters = set(inspect.signature(function).parameters) - {"self", "options"}
        assert parameters <= tried[function], f"call {name} in its OpSpec or support.public_calls"
