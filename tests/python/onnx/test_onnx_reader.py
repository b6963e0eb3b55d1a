"""The reader needs only NumPy, lets go of the file, and survives any bytes."""

import os
import pickle
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import build, ints, normal

import opkiln.onnx
from opkiln.onnx import load
from support import REPOSITORY, devices
from support.memory import peak_growth
from support.processes import output_of, run

BRANCHING = """<ir_version: 10, opset_import: ["" : 20, "local" : 1]>
    main (float[n, 2, 4, 4] x, bool flag) => (float[n, 3] y)
    <float[3, 2, 1, 1] w = {1, 2, 3, 4, 5, 6}, int64[2] axes = {2, 3}> {
        c = Conv <strides = [1, 1]> (x, w)
        a = local.Leaky <slope = 0.5> (c)
        b = local.Leaky (a)
        y = If (flag) <then_branch = t () => (p) { p = ReduceMax <keepdims = 0> (b, axes) },
                       else_branch = e () => (q) { q = ReduceMin <keepdims = 0> (b, axes) }>
    }
    <domain: "local", opset_import: ["" : 13]>
    Leaky <slope: float = 0.25> (x) => (y) {
        c = LeakyRelu <alpha: float = @slope> (x)
        m = ReduceMax <axes = [0]> (c)
        y = Min(c, m)
    }"""


def saved(proto, folder):
    (path := folder / "model.onnx").write_bytes(proto.SerializeToString())
    return path


def test_functions_keep_their_own_names_defaults_and_opsets():
    x = normal(2, 2, 4, 4)
    sums = np.einsum("nchw,fc->nfhw", x, np.arange(1, 7).reshape(3, 2))

    y = load(onnx.parser.parse_model(BRANCHING).SerializeToString())(x, False)

    np.testing.assert_allclose(y, np.where(sums < 0, sums / 8, sums).min((2, 3)), atol=1e-5)


def test_a_model_runs_with_numpy_alone(tmp_path):
    path = saved(onnx.parser.parse_model(BRANCHING), tmp_path)
    code = f"""
        import sys
        before = set(sys.modules)
        ok.onnx.load({str(path)!r})(np.ones((1, 2, 4, 4), "f4"), True), ok.ort
        new = {{name.partition(".")[0] for name in sys.modules.keys() - before}}
        print(*new - sys.stdlib_module_names)
    """
    assert set(output_of(code).split()) <= {"opkiln", "numpy"}


@pytest.mark.parametrize(
    ("nodes", "missing"),
    [
        ("t = Cast<to=16>(x) y = Cast<to=1>(t)", "ml_dtypes"),
        ("s = Cast<to=8>(k) t = Cast<to=1>(s) y = Add(x, t)", "onnx"),
    ],
)
def test_a_rare_model_names_the_package_that_it_needs(tmp_path, nodes, missing):
    path = saved(build(nodes, {"x": (3,)}, k=normal(3)), tmp_path)
    code = f"""
        import sys
        sys.modules[{missing!r}] = None
        try:
            ok.onnx.load({str(path)!r})
        except ValueError as error:
            print(error)
    """
    assert f"the {missing} package" in output_of(code)


def test_the_schemas_are_those_of_onnx():
    table = os.path.join(os.path.dirname(opkiln.onnx.__file__), "_schemas.txt")
    with open(table) as file:
        assert file.read() == run([sys.executable, REPOSITORY / "tools/onnx_schemas.py"]).stdout


@pytest.mark.parametrize("is_raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize(
    "dtype",
    [*"?bBhHiIlLefdFD", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.uint2],
)
def test_each_way_to_store_a_tensor(dtype, is_raw):
    values = np.array([[-3, 0, 1], [2, -1, 7], [1, 0, 3]]).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    proto = build("y = Identity(w)", {}, opset=25)
    typed = helper.make_tensor("w", code, values.shape, values)
    proto.graph.initializer.append(numpy_helper.from_array(values, "w") if is_raw else typed)

    for source in (proto, proto.SerializeToString()):
        result = load(source)()
        assert (result.dtype, result.tolist()) == (values.dtype, values.tolist())


def large_model(dtype=np.float32):
    """Its weights are packed alone, side by side, and both packed and read as they are."""
    weights = {name: normal(300, 500 + i).astype(dtype) for i, name in enumerate("abcd")}
    nodes = """p = Gemm<transB=1>(x, t) q = MatMul(p, a) r = MatMul(p, b) s = MatMul(p, c)
        g = Gather(c, i) y = Concat<axis=1>(q, r, s, g)"""
    x = normal(1, 503).astype(dtype)
    constants = {"t": weights.pop("d"), "i": ints(7), **weights}
    return build(nodes, {"x": x}, **constants), x


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_model_outlives_its_file_and_pickles_from_its_packed_weights(tmp_path, dtype):
    proto, x = large_model(dtype)
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "width"  # Packing waits.
    model = load(path := saved(proto, tmp_path))
    os.truncate(path, 10)

    y = model(x)

    np.testing.assert_array_equal(y, load(proto)(x))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(x), y)
    for tensor in proto.graph.initializer:
        assert np.asarray(model._graph.constants[tensor.name]).tobytes() == tensor.raw_data


@pytest.mark.no_asan
def test_weights_are_not_held_twice(tmp_path):
    nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(16)) + " y = Relu(x16)"
    weights = {f"w{i}": normal(1024, 1024) for i in range(16)}
    path = saved(build(nodes, {"x0": ("n", 1024)}, **weights), tmp_path)

    assert peak_growth(lambda: load(path)(normal(2, 1024))) < 1.3 * path.stat().st_size


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (
            "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "a Git LFS pointer",
        ),
        ("\n<!DOCTYPE html>\n<html lang='en'>", "an HTML page"),
        ("", "truncated"),
    ],
)
def test_a_failed_download_is_named(tmp_path, text, name):
    (path := tmp_path / "model.onnx").write_text(text)
    with pytest.raises(ValueError, match=f"^load: .*model.onnx is {name}"):
        load(path)


def field(number, payload):
    length, size = b"", len(payload)
    while size >= 128:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def test_deep_nesting_and_floods_of_messages_are_refused():
    graph = b""
    for _ in range(2000):
        graph = field(1, field(5, field(6, graph)))
    with pytest.raises(ValueError, match="nest more than"):
        load(field(7, graph))
    if devices.PROFILE == "long":
        with pytest.raises(ValueError, match="more than 512 MiB"):
            load(field(7, field(1, b"") * 2_000_000))


@pytest.mark.parametrize("dims", [[1 << 40, 1 << 40], [1 << 33], [0, 1 << 62, 1 << 62], [1] * 99])
def test_dims_that_disagree_with_the_data_are_refused(dims):
    proto = build("y = Identity(w)", {}, w=normal(3))
    proto.graph.initializer[0].dims[:] = dims
    with pytest.raises(ValueError, match="tensor 'w'"):
        load(proto.SerializeToString())


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(data), size=2)
        kind, byte = rng.integers(10), bytes([rng.integers(256)])
        if kind < 7:
            data[at] = [data[at] ^ 1 << rng.integers(8), byte[0], byte[0] % 28][kind % 3]
        else:
            data[at : at + 1] = [b"\xff" * 9 + b"\x01", data[other : other + 9], byte * 2][kind - 7]
    return bytes(data)


QUANTIZED = """a = DequantizeLinear(x, s) f = DequantizeLinear<axis=0>(w, t)
    c = Conv<pads=[1,1,1,1]>(a, f) p = MaxPool<kernel_shape=[2,2]>(c)
    r = Reshape(p, shape) q = QuantizeLinear(r, s) y = Transpose(q)"""
SEEDS = {
    "branching": onnx.parser.parse_model(BRANCHING),
    "quantized": build(
        QUANTIZED,
        {"x": np.zeros((1, 2, 4, 4), "u1")},
        **{
            "s": np.float32(1),
            "t": normal(2),
            "w": np.ones((2, 2, 1, 1), "i1"),
            "shape": ints(5, -1),
        },
    ),
}


@pytest.mark.parametrize("name", SEEDS)
def test_a_mutated_file_loads_or_is_refused(name):
    rng, data = np.random.default_rng(0), SEEDS[name].SerializeToString()
    loaded = 0
    for _ in range(count := int(os.environ.get("OPKILN_TEST_MUTATIONS", 1500))):
        try:
            load(mutated(data, rng))
            loaded += 1
        except (IndexError, TypeError, ValueError) as error:
            assert str(error).startswith("load: ")
            # Only a node that does not fit its inputs raises anything else.
            assert isinstance(error, ValueError) or " node " in str(error), error
    assert 0 < loaded < count


def test_an_integer_convolution_takes_a_large_filter():
    x, w = np.ones((1, 64, 3, 3), "u1"), np.ones((512, 64, 3, 3), "i1")

    y = load(build("y = ConvInteger(x, w)", {"x": x}, w=w))(x)

    np.testing.assert_array_equal(y, np.full((1, 512, 1, 1), 64 * 9))


def test_a_large_tensor_in_place_of_a_flag_is_refused():
    proto = build("y = Dropout(x, r, t)", {"x": (2,)}, r=normal(512, 512), t=normal(512, 512) > 0)
    with pytest.raises(ValueError, match="training_mode"):
        load(proto)


def calling(call, function, opsets='"" : 18'):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        main (float[2] x) => (float[2] y) {{ y = local.{call} }}
        <domain: "local", opset_import: [{opsets}]> {function}""")


@pytest.mark.parametrize("call", ["F(x)", "F(x, x)"])
def test_a_subgraphs_names_hide_a_functions_arguments(call):
    function = """F (a, v) => (c) {
        n = Constant <value = int64 {2}> ()
        c = Loop (n, "", a) <body = b (i, k, v) => (k, u) { u = Add(v, a) }>
    }"""
    assert load(calling(call, function))([1, 2]).tolist() == [3, 6]


def test_a_function_may_use_a_domain_that_its_model_does_not():
    function = """F (a) => (c) {
        k = Constant <value = float[2] {2, -2}> () d = ai.onnx.ml.Binarizer(k) c = Mul(a, d)
    }"""
    assert load(calling("F(x)", function, '"" : 18, "ai.onnx.ml" : 3'))([5, 6]).tolist() == [5, 0]


@pytest.mark.parametrize("opset", [999, 1 << 40])
def test_a_functions_unknown_opset_is_refused(opset):
    with pytest.raises(ValueError, match=f"opset {opset}"):
        load(calling("F(x)", "F (a) => (c) { c = Relu(a) }", f'"" : {opset}'))


def test_tied_weights_are_read_once_and_a_flood_of_overlaps_is_refused(tmp_path):
    (tmp_path / "weights").write_bytes(np.ones(1 << 19, "f4").tobytes())

    def overlapping(step):
        proto = build(f"y = Sum({', '.join(f'w{i}' for i in range(64))})", {})
        for i in range(64):
            w = proto.graph.initializer.add(name=f"w{i}", data_type=1, dims=[512, 512])
            w.data_location = onnx.TensorProto.EXTERNAL
            w.external_data.add(key="location", value="weights")
            w.external_data.add(key="offset", value=str(i * step))
        return saved(proto, tmp_path)

    assert (load(overlapping(0))() == 64).all()
    with pytest.raises(ValueError, match="overlap"):
        load(overlapping(4))


def test_strings_take_memory_in_proportion_to_the_file():
    ragged = build('y = Relu(x) s = Constant<value_strings=["a"]>()', {"x": (2,)})
    ragged.graph.node[1].attribute[0].strings.extend([b"a" * 4000, *[b""] * 4000])
    sparse = build("y = Relu(x)", {"x": (2,)})
    parts = numpy_helper.from_array(np.array(["a"], object), "w"), numpy_helper.from_array(ints(0))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [1 << 24]))

    tracemalloc.start()
    try:
        load(ragged)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    with pytest.raises(ValueError, match="invalid shape"):
        load(sparse)
