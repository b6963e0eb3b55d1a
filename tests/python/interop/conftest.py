"""PyTorch is imported in fixtures: the quick suite collects these files without it."""

import importlib

import pytest


@pytest.fixture(scope="session")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def op_db():
    module = importlib.import_module("torch.testing._internal.common_methods_invocations")
    return {info.full_name.removeprefix("nn.functional."): info for info in module.op_db}
