"""A bad model or input gets a message that names the cause."""

import numpy as np
import onnx
import pytest
from onnx_graphs import build, ints, normal

from opkiln.onnx import _schemas, load
from support import devices


def product():
    return build("y = MatMul(x, w)", {"x": ("batch", 3)}, w=normal(3, 4))


def test_one_message_lists_all_that_is_unsupported():
    nodes = """
        a = ImageDecoder(x) b = ImageDecoder(a) c = TfIdfVectorizer(b)
        d = com.example.Magic(c) e = Pad <mode="sideways"> (d, pads) f = Relu <colour=1> (e)
        g = If(f) <then_branch = t () => (p) { p = StringConcat(f, f) },
                   else_branch = u () => (q) { q = Cast <to=8> (x) }>
        top = Cast <to=7> (g) i = Sigmoid(top) j = Cast <to=14> (i) k = Dropout(j, "", yes)
        y = Concat(k)
    """
    proto = build(nodes, {"x": ("n", 3)}, pads=ints(1), yes=True)

    with pytest.raises(ValueError, match=r"^load: .* not supported") as caught:
        load(proto)

    for part in [
        "ImageDecoder (node 'a' and 1 more)",
        "TfIdfVectorizer",
        "com.example.Magic",
        "Pad with mode='sideways'",
        "Relu with the unknown attribute colour",
        "StringConcat (node 'p')",
        "Cast with strings (node 'q')",
        "Sigmoid with integers",
        "Cast with complex64",
        "Dropout with training_mode=1",
        "an invalid Concat",
    ]:
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ("y = Relu(x)", 5, "opset 5"),
        ("y = Relu(x)", 1000, "opset 1000"),
        ("y = HardSwish(x)", 13, "HardSwish, which opset 13 lacks"),
        ("y = Relu(nowhere)", 20, "'nowhere', which nothing defines"),
        ("y = Relu(z) z = Relu(y)", 20, "cycle"),
        ("y = Relu(x) y = Relu(x)", 20, "'y' twice"),
        ("y = Conv(x)", 20, "an invalid Conv"),
        ("y = Conv(x, w)", 20, r"Conv node 'y': weights of shape \(2, 2, 1\)"),
        ('y = Conv <auto_pad="SAME"> (x, w)', 20, "auto_pad='SAME'"),
        ("y = MaxPool <kernel_shape=[1], strides=[0]> (x)", 20, r"strides is \(0,\)"),
        ("y = Add(x, n)", 20, "Add node 'y': .* float32, int64"),
        ("y = Reshape(x, n)", 20, r"\(1, 3, 4\), whose 12 elements do not make shape \(5,\)"),
        ("y = Softmax <axis=3> (x)", 20, "axis 3 is out of bounds"),
        ("y = Gather(w, n)", 20, "Gather node 'y': indices holds 5, .* length 2"),
        ("y = GatherElements(w, n)", 20, r"GatherElements node 'y': indices of shape \(1,\)"),
        ("y = Slice(x, n, n, n)", 20, "axis 5 is out of bounds"),
        ("y = Squeeze <axes=[1]> (x)", 11, r"axis 1 of shape \(1, 3, 4\) cannot be squeezed"),
        ("y = Gemm(x, x)", 20, r"shape \(1, 3, 4\); it must be a matrix"),
        ("s = Expand(w, n) y = PRelu(w, s)", 20, r"\(2, 2, 5\) does not broadcast to \(2, 2, 1\)"),
    ],
)
def test_a_faulty_graph_fails_at_load(nodes, opset, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=f"^load: .*{message}"):
        load(build(nodes, {"x": (1, 3, 4)}, opset=opset, w=normal(2, 2, 1), n=ints(5)))


def test_an_op_whose_schema_is_newer_than_the_importer_is_refused(monkeypatch):
    monkeypatch.setattr(_schemas, "NEWEST_OPSET", 21)

    load(build("y = Relu(x)", {"x": (3,)}, opset=22))
    with pytest.raises(ValueError, match="HardSwish as changed in opset 22"):
        load(build("y = HardSwish(x)", {"x": (3,)}, opset=22))


def test_a_file_cut_anywhere_is_called_truncated():
    data = product().SerializeToString()

    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            load(data[:length])


def test_a_tensor_with_too_little_data_is_named():
    proto = product()
    proto.graph.initializer[0].raw_data = bytes(8)

    with pytest.raises(ValueError, match=r"tensor 'w' .* damaged"):
        load(proto)


def test_a_wrong_source_or_device_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        load(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="a path, bytes or a ModelProto"):
        load(7)
    with pytest.raises(ValueError, match="device is 'tpu'"):
        load(product(), device="tpu")


@pytest.fixture
def stored(tmp_path):
    """Save a model whose weights are said to be elsewhere. Good weights lie in and beside it."""
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (folder, tmp_path):
        (place / "weights").write_bytes(normal(3, 4).tobytes())
    (folder / "link").symlink_to(tmp_path / "weights")

    def save(proto=None, tensor=None, **entries):
        proto = proto or product()
        tensor = tensor or proto.graph.initializer[0]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "model.onnx").write_bytes(proto.SerializeToString())
        return folder / "model.onnx"

    return save


def test_weights_outside_the_models_folder_are_refused(stored, tmp_path):
    load(stored(location="weights"))
    for location in ("../weights", tmp_path / "weights", "link"):
        with pytest.raises(ValueError, match="outside the model's folder"):
            load(stored(location=location))


def test_the_tensors_of_attributes_obey_the_same_rule(stored):
    proto = build("y = ConstantOfShape <value=float[1] {0}> (n)", {}, n=ints(2))

    with pytest.raises(ValueError, match="outside the model's folder"):
        load(stored(proto, proto.graph.node[0].attribute[0].t, location="../weights"))


def test_a_missing_or_short_weight_file_is_named(stored):
    with pytest.raises(FileNotFoundError, match=r"'absent\.data', but that weight file is missing"):
        load(stored(location="absent.data"))
    with pytest.raises(ValueError, match="weights is truncated"):
        load(stored(location="weights", offset=4))
    with pytest.raises(ValueError, match="invalid length '-1'"):
        load(stored(location="weights", length=-1))
    with pytest.raises(ValueError, match="pass the model's path"):
        load(stored(location="weights").read_bytes())


def test_an_input_of_the_wrong_name_count_shape_or_dtype_is_named():
    model, x = load(product()), normal(2, 3)

    with pytest.raises(ValueError, match=r"no input 'image', input 'x' is missing; .* \['x'\]"):
        model.run({"image": x})
    with pytest.raises(TypeError, match="must map names to arrays"):
        model.run([x])
    with pytest.raises(TypeError, match=r"got 2 input\(s\), but the model takes 1"):
        model(x, x)
    for wrong in (x.T, x[0], x[..., None]):
        with pytest.raises(ValueError, match=r"^model: input 'x' has shape .* takes \(None, 3\)"):
            model(wrong)
    with pytest.raises(TypeError, match="input 'x' has dtype float64, but the model takes float32"):
        model(x.astype(np.float64))
    with pytest.raises(TypeError, match="input 'x'"):
        model(None)


def test_a_shape_that_the_graph_cannot_take_names_the_node_and_leaves_the_model_usable():
    model = load(build("y = MatMul(x, w)", {"x": ("rows", "columns")}, w=normal(3, 4)))

    with pytest.raises(ValueError, match=r"^model: MatMul node 'y': .*\(2, 5\) .*\(3, 4\)"):
        model(normal(2, 5))
    assert model(normal(2, 3)).shape == (2, 4)


@pytest.mark.parametrize("device_id", [device.id for device in devices.under_test()])
@pytest.mark.parametrize("bad", [5, -6, 2**32 + 1])
def test_an_index_out_of_range_names_the_node_and_leaves_the_model_usable(device_id, bad):
    table = normal(5, 3)
    model = load(
        build("y = Gather(table, i)", {"i": ints(0, 0)[None]}, table=table), device=device_id
    )

    with pytest.raises(IndexError, match=f"^model: Gather node 'y': indices holds {bad}, "):
        model([[0, bad]])
    np.testing.assert_array_equal(model([[0, -1]]), table[None, [0, 4]])


def test_a_node_that_onnx_cannot_evaluate_is_named_at_the_call():
    model = load(build("y = ImageDecoder(w)", {}, w=np.ones(3, np.uint8)))

    with pytest.raises(ValueError, match=r"^model: ImageDecoder node 'y': onnx cannot evaluate"):
        model()
