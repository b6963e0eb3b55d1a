"""opkiln.ort follows ONNX Runtime's interface. The long profile holds the same tests to that."""

import importlib
import queue

import numpy as np
import pytest
from onnx import helper
from onnx_graphs import build, normal

import opkiln as ok
import opkiln.ort
from support import devices
from support.processes import output_of, run_python

X, W = normal(2, 3), normal(3, 4)


@pytest.fixture(params=["opkiln.ort", pytest.param("onnxruntime", marks=pytest.mark.long)])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


def model(nodes="y = MatMul(x, w) z = Gather(y, i)"):
    inputs = {"x": ("batch", 3), "i": np.zeros(1, np.int64), "w": W}
    proto = build(nodes, inputs, outputs="float[batch, 4] y, float[1, 4] z", w=W)
    proto.ir_version, proto.producer_name, proto.doc_string = 10, "kiln", "A product."
    helper.set_model_props(proto, {"character": "a\né"})
    return proto.SerializeToString()


FEED = {"x": X, "i": np.array([1])}


def test_a_session_describes_its_model(ort, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model())
    session = ort.InferenceSession(path)
    values = session.get_inputs() + session.get_outputs() + session.get_overridable_initializers()
    meta = session.get_modelmeta()

    assert [(value.name, value.type, value.shape) for value in values] == [
        ("x", "tensor(float)", ["batch", 3]),
        ("i", "tensor(int64)", [1]),
        ("y", "tensor(float)", ["batch", 4]),
        ("z", "tensor(float)", [1, 4]),
        ("w", "tensor(float)", [3, 4]),
    ]
    assert (meta.producer_name, meta.graph_name, meta.description) == ("kiln", "test", "A product.")
    assert (meta.custom_metadata_map, meta.version) == ({"character": "a\né"}, 2**63 - 1)
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_a_run_takes_lists_names_and_initializers(ort):
    session = ort.InferenceSession(model())

    z, y = session.run(["z", "y"], {"x": X.tolist(), "i": [1]})
    doubled, _ = session.run(None, FEED | {"w": 2 * W})

    np.testing.assert_allclose(y, X @ W, atol=1e-6, strict=True)
    np.testing.assert_array_equal(z, y[1:])
    np.testing.assert_allclose(doubled, 2 * y, atol=1e-6)
    np.testing.assert_array_equal(session.run([], FEED)[0], y)


@pytest.mark.parametrize(
    ("names", "change", "word"),
    [
        (["q"], {}, "q"),
        (None, {"extra": X}, "extra"),
        (None, {"x": X.astype(np.float64)}, "float"),
        (None, {"x": W}, "x"),
        (None, {"i": np.array([7])}, "7"),
    ],
)
def test_a_bad_argument_has_its_class(ort, errors, names, change, word):
    with pytest.raises(errors.InvalidArgument, match=word):
        ort.InferenceSession(model()).run(names, FEED | change)


def test_other_failures_have_theirs(ort, errors, tmp_path):
    stop = ort.RunOptions()
    stop.terminate = True
    with pytest.raises(errors.Fail):
        ort.InferenceSession(model()).run(None, FEED, stop)
    with pytest.raises(ValueError, match="missing"):
        ort.InferenceSession(model()).run(None, {"x": X})
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(str(tmp_path / "absent.onnx"))
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"abc")
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


def test_options_fix_a_dimension_and_replace_an_initializer(ort):
    options, weights = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(-W)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode, options.enable_cpu_mem_arena = ort.ExecutionMode.ORT_SEQUENTIAL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_initializer("w", weights)

    session = ort.InferenceSession(
        model(), sess_options=options, providers=["CPUExecutionProvider"]
    )

    assert session.get_inputs()[0].shape == [2, 3]
    np.testing.assert_allclose(session.run(["y"], FEED)[0], -X @ W, atol=1e-6)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_a_binding_writes_into_its_output(ort):
    session, y = ort.InferenceSession(model()), np.zeros((2, 4), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("i", FEED["i"])
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(y))
    binding.bind_output("z")

    session.run_with_iobinding(binding)

    np.testing.assert_allclose(y, X @ W, atol=1e-6)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[1], y[1:])


def test_an_asynchronous_run_calls_back():
    answers, session = queue.Queue(), opkiln.ort.InferenceSession(model())
    for feed in (FEED, FEED | {"x": W}):
        session.run_async(["z"], feed, lambda *answer: answers.put(answer), "tag")
        results, tag, message = answers.get(timeout=60)
        assert (len(results), tag, "shape" in message) == (feed is FEED, "tag", feed is not FEED)


def test_what_opkiln_lacks_is_not_implemented():
    with pytest.raises(
        opkiln.ort.capi.onnxruntime_pybind11_state.NotImplemented, match="ImageDecoder"
    ):
        opkiln.ort.InferenceSession(model("y = ImageDecoder(x) z = Gather(y, i)"))


@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
def test_an_absent_provider_gives_way_to_the_next(device_id):
    own = "OpkilnExecutionProvider"
    providers = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 99})]

    with pytest.warns(UserWarning, match="is not available") as caught:
        session = opkiln.ort.InferenceSession(
            model(), None, [*providers, (own, {"device": device_id})]
        )

    assert len(caught) == 2
    assert session.get_provider_options() == {
        own: {"device": device_id},
        "CPUExecutionProvider": {},
    }
    np.testing.assert_allclose(session.run(None, FEED)[0], X @ W, atol=1e-6)


@pytest.mark.parametrize("count", [1, 3])
def test_a_session_has_its_own_number_of_threads(tmp_path, count):
    side = 512
    proto = build("y = MatMul(x, w)", {"x": (side, side)}, w=normal(side, side))
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    code = f"""
        import os
        options = ok.ort.SessionOptions()
        options.intra_op_num_threads = {count}
        before = len(os.listdir("/proc/self/task"))
        session = ok.ort.InferenceSession({str(path)!r}, options)
        session.run(None, {{"x": np.ones(({side},) * 2, "f4")}})
        print(len(os.listdir("/proc/self/task")) - before + 1, ok.get_num_threads())
    """
    assert output_of(code, env={"OPKILN_NUM_THREADS": "2"}) == f"{count} 2"


def test_only_install_takes_the_name():
    code = """
        import importlib.util, sys
        ok.ort.InferenceSession
        assert "onnxruntime" not in sys.modules
        ok.ort.install()
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        assert onnxruntime is ok.ort and importlib.util.find_spec("onnxruntime")
        assert InvalidArgument is ok.ort.capi.onnxruntime_pybind11_state.InvalidArgument
        sys.modules["onnxruntime"] = np
        ok.ort.install()
    """
    assert "onnxruntime is already imported" in run_python(code).stderr
    assert ok.ort is opkiln.ort


def small(nodes, inputs, outputs):
    proto = build(nodes, inputs, outputs=outputs)
    proto.ir_version = 10
    return proto.SerializeToString()


def test_an_input_that_is_declared_a_scalar_takes_any_shape(ort):
    session = ort.InferenceSession(small("y = Neg(x)", {"x": ()}, "float[] y"))

    for x in (np.array(2, "f4"), np.array([2], "f4"), [2.0], X):
        (y,) = session.run(None, {"x": x})
        np.testing.assert_array_equal(y, -np.array(x, "f4"), strict=True)


def test_an_output_that_is_an_input_is_described_as_that(ort):
    session = ort.InferenceSession(small("y = Neg(x)", {"x": ("n", 3)}, "float[] y, float[] x"))

    assert session.get_outputs()[1].shape == session.get_inputs()[0].shape == ["n", 3]


def test_loose_calls_are_taken(ort, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model())
    session = ort.InferenceSession(path, providers=None, provider_options=[{}])

    (z,) = session.run((name for name in ["z"]), FEED | {"mask": None})
    session.io_binding().bind_output("y", "cpu", element_type=None, shape=None)

    assert (z.shape, session._model_path, session.end_profiling()) == ((1, 4), str(path), "")
