"""Large work is spread over enough work-groups for a GPU of 132 units."""

import math
import re

import numpy as np
import pytest

import opkiln as ok
import opkiln.onnx
from support import REPOSITORY, devices

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(REPOSITORY)
    from benchmarks import sets
    from benchmarks.contenders.opkiln import cases
    from benchmarks.general import libraries
    from benchmarks.general.workloads import SETS as GENERAL
    from benchmarks.sets.devices import SETS as DEVICE_SETS
    from benchmarks.zoo import models

LARGE = 1 << 20  # Elements that a step reads and writes.
ENOUGH_GROUPS = 128
# A row stays in one group, or a line in one item. docs/devices.md lists these as slow.
SERIAL = ("reduce.positions", "top_k.", "scan.")


@pytest.fixture
def gpu(accelerator):
    threads = ok.get_num_threads()  # The benchmarks set their own.
    with devices.using(accelerator, gpu=True):
        yield accelerator
    ok.set_num_threads(threads)
    ok.empty_cache()


def groups_of(launch):
    count, group = re.search(r"(\d+) (?:items in groups of (\d+)|groups of)", launch).groups("1")
    return math.ceil(int(count) / int(group))


def starved_steps(fn, *args, **kwargs):
    """Return the large steps of a call that have no launch of enough groups."""
    found = []
    for step in re.split(r"\n(?=\S)", ok.explain(fn, *args, **kwargs)):
        heading, *lines = step.splitlines()
        if heading.startswith("gather."):  # It reads only a part of its table.
            heading = heading.partition("->")[2]
        shapes = re.findall(r"\w\(([\d, ]*)\)", heading)
        size = sum(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)
        groups = max((groups_of(line) for line in lines if " launches " in line), default=None)
        if size >= LARGE and groups is not None and groups < ENOUGH_GROUPS:
            found.append(f"{groups} groups for {step.splitlines()[0]}")
    return found


def too_few_groups(fn, *args, **kwargs):
    found = starved_steps(fn, *args, **kwargs)
    return [step for step in found if not step.partition(" for ")[2].startswith(SERIAL)]


def ones(shape, dtype="float32"):
    return ok.fill(shape, 1, dtype, device=devices.current())


def test_a_serial_kernel_is_noticed(gpu):
    (step,) = starved_steps(ok.cumulative_sum, ones((10**6,)))
    assert step.startswith("1 groups for scan.columns")


AWKWARD = {
    "a softmax down four columns": (lambda x: ok.softmax(x, axis=0), [(10**6, 4)]),
    "a log_softmax down four columns": (lambda x: ok.log_softmax(x, axis=0), [(10**6, 4)]),
    "a softmax of one row": (ok.softmax, [(1, 1 << 22)]),
    "a log_softmax of one row": (ok.log_softmax, [(1, 1 << 22)]),
    "a global pool": (lambda x: ok.avg_pool2d(x, 1024), [(1, 1024, 1024, 32)]),
    "a sum of all": (ok.sum, [(1 << 22,)]),
    "a sum down three columns": (lambda x: ok.sum(x, axis=0), [(1 << 20, 3)]),
    "a classifier": (ok.linear, [(1, 1280), (1280, 1000)]),
    "a deep product": (ok.matmul, [(64, 1 << 16), (1 << 16, 64)]),
    "a dot product": (ok.matmul, [(1 << 21,), (1 << 21,)]),
    "a late convolution": (ok.conv2d, [(1, 9, 9, 512), (3, 3, 512, 512)]),
    "a step of decoding": (ok.attention, [(1, 12, 1, 64), (1, 12, 1024, 64), (1, 12, 1024, 64)]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_few_results_of_many_terms(gpu, name):
    fn, shapes = AWKWARD[name]
    assert too_few_groups(fn, *map(ones, shapes)) == []


@pytest.mark.parametrize("name", GENERAL)
def test_the_general_benchmark(gpu, name):
    names = libraries.names_of("opkiln")
    names.mean_rgb = names.std_rgb = ones((3,))
    found = []
    for w in GENERAL[name]:
        found += too_few_groups(w.fn, names, *(ones(x.shape, x.dtype) for x in w.inputs))
    assert found == []


@pytest.mark.parametrize(
    "workloads",
    [
        pytest.param(DEVICE_SETS["device"], id="device"),
        *(pytest.param(sets.SETS[name], id=name, marks=pytest.mark.long) for name in sets.ALL),
    ],
)
def test_the_other_benchmarks(gpu, workloads):
    found = []
    for w in workloads:
        if np.dtype(w.dtype) in gpu.dtypes:
            for case in cases(w, [ones(shape, w.dtype) for shape in w.shapes], device=gpu):
                found += too_few_groups(case.run)
    assert found == []


# Piper's shapes depend on its values, which `explain` does not compute.
@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in models.MODELS if name != "piper"])
def test_the_zoo(gpu, name):
    entry = models.MODELS[name]
    model = opkiln.onnx.load(models.fetched(name), device=gpu)
    for size in entry.sizes:
        assert too_few_groups(model.run, entry.inputs(*size)) == []
