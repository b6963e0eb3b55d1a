"""ONNX's own backend cases pass, but for exactly those that docs/onnx.md lists."""

import fnmatch
import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from opkiln.onnx import _reference, backend
from opkiln.onnx._graph import RANDOM_OPS
from opkiln.onnx._ops import OPS
from support import REPOSITORY, devices

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
PAGE = (REPOSITORY / "docs/onnx.md").read_text(encoding="utf-8")
LISTED = re.findall(r"`(test_[\w*]+)`", PAGE)
# A device builds its kernels as it meets them. On PoCL, that takes 3 to 5 s a case.
QUICK_CASES_ON_OPENCL = 8


def is_comparable(case):
    """Whether it takes and gives tensors of numbers, by standard ops that are not random."""
    graph = onnx.load(case / "model.onnx").graph
    types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    return (
        {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING}.isdisjoint(types)
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and not any(node.op_type.startswith(RANDOM_OPS) for node in graph.node)
        and "training" not in case.name
    )


def cases():
    paths = (path for suite in SUITES for path in sorted(DATA.glob(f"{suite}/*/model.onnx")))
    return filter(is_comparable, (path.parent for path in paths))


def is_listed(case):
    return any(fnmatch.fnmatchcase(case.name, pattern) for pattern in LISTED)


def runs():
    """The quick profile gives one OpenCL device a sample, and leaves it the rest as long."""
    sample = set(random.Random(0).sample(PASSING, QUICK_CASES_ON_OPENCL))
    opencl = [device for device in devices.under_test() if device.id.startswith("opencl:")]
    for device in devices.under_test():
        for case in PASSING:
            quick = device.id == "cpu" or (device in opencl[:1] and case in sample)
            marks = () if quick else pytest.mark.long
            yield pytest.param(case, device.id, id=f"{case.name}-{device}", marks=marks)


def tensors(case, kind):
    paths = case.glob(f"test_data_set_0/{kind}_*.pb")
    paths = sorted(paths, key=lambda path: int(path.stem.removeprefix(f"{kind}_")))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


CASES = list(cases())
PASSING = [case for case in CASES if not is_listed(case)]


@pytest.mark.parametrize(("case", "device_id"), list(runs()))
def test_a_case_gives_onnxs_results(case, device_id):
    results = backend.run_model(onnx.load(case / "model.onnx"), tensors(case, "input"), device_id)

    for result, expected in zip(results, tensors(case, "output"), strict=True):
        # These are the tolerances of ONNX's own runner. A Fourier transform's zeros come from
        # cancellation, so they are only within a rounding of its largest value.
        scale = np.abs(expected).max() if case.name.startswith("test_dft") else 1
        np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-7 * scale, strict=True)


@pytest.mark.parametrize("case", PASSING, ids=lambda case: case.name)
def test_a_case_on_constants_gives_the_same_results_from_our_own_kernels(case, monkeypatch):
    monkeypatch.delattr(_reference, "_by_reference")
    model, inputs = onnx.load(case / "model.onnx"), tensors(case, "input")
    prepared = backend.prepare(model)
    on_inputs = prepared.run(inputs)
    known = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in known]
    model.graph.initializer.extend(map(numpy_helper.from_array, inputs, names))

    on_constants = backend.run_model(model, [])

    for folded, computed in zip(on_constants, on_inputs, strict=True):
        # A rewrite of the nodes on data may round differently. GELU and SiLU that are spelled out
        # become one op there, whose bound is absolute.
        atol = 4e-7 if re.fullmatch("test_(gelu|causal_conv)_.*_expanded", case.name) else 0
        np.testing.assert_allclose(folded, computed, rtol=1e-6, atol=atol, strict=True)


@pytest.mark.parametrize("case", list(filter(is_listed, CASES)), ids=lambda case: case.name)
def test_a_listed_case_is_refused(case):
    with pytest.raises(ValueError, match="supported"):
        backend.prepare(onnx.load(case / "model.onnx")).run(tensors(case, "input"))


def test_the_page_gives_the_true_ops_cases_and_counts():
    for pattern in LISTED:
        assert fnmatch.filter([case.name for case in CASES], pattern), pattern
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    lacking = re.search(r"but for these:\n\n(.*?)\n\n", PAGE, re.DOTALL)[1]
    assert set(re.findall(r"\w+", lacking)) & standard == standard - {*OPS, "Constant"}
    for op in OPS.keys() - standard:
        assert re.search(rf"\b{op.removeprefix('com.microsoft.')}\b", PAGE), op
    for suite in SUITES:
        total, passing = (sum(c.parent.name == suite for c in some) for some in (CASES, PASSING))
        assert f"| `{suite}` | {total} | {passing} |" in PAGE
    assert f"| All | {len(CASES)} | {len(PASSING)} |" in PAGE


def test_the_backend_knows_its_devices():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA")
    assert all(map(backend.supports_device, devices.under_test()))


def test_a_prepared_model_takes_and_gives_arrays_by_position_or_name():
    prepared = backend.prepare(onnx.load(DATA / "node/test_relu/model.onnx"))
    x = np.full((3, 4, 5), 2, np.float32)

    for inputs in (x, [x], {"x": x}):
        outputs = prepared.run(inputs)
        assert outputs[0] is outputs["y"]
        np.testing.assert_array_equal(outputs[0], x)
