"""The examples in the package's docstrings run and print what they say."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import opkiln as ok
from specs import SPECS


def docstrings_with_examples():
    found = pkgutil.walk_packages(ok.__path__, "opkiln.")
    not_modules = ("opkiln.__main__",)
    for name in ["opkiln", *(info.name for info in found if info.name not in not_modules)]:
        module = importlib.import_module(name)
        tests = doctest.DocTestFinder().find(module, extraglobs={"np": np, "ok": ok})
        yield from (test for test in tests if test.examples)


@pytest.mark.parametrize("test", list(docstrings_with_examples()), ids=lambda test: test.name)
def test_examples_print_what_they_say(test):
    report = []
    thread_count = ok.get_num_threads()
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )

    outcome = runner.run(test, out=report.append)
    ok.set_num_threads(thread_count)

    assert outcome.failed == 0, "".join(report)


@pytest.mark.parametrize("op", [*SPECS, "Program"])
def test_every_op_has_an_example(op):
    assert ">>>" in getattr(ok, op).__doc__
