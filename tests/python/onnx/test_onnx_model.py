"""Loading a model, and calling it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import build, ints, normal

import opkiln as ok
from opkiln.onnx import TensorInfo, load
from support import dlpack

W = normal(3, 4)


def product(shape=("batch", 3)):
    return build("y = MatMul(x, w)", {"x": shape}, w=W)


def assert_multiplies(model, x):
    np.testing.assert_allclose(model(x), np.asarray(x, np.float32) @ W, atol=1e-5)


def plans(model):
    return model._stages.graph.plan_count()


def test_a_model_comes_from_a_path_bytes_or_a_proto_which_is_left_alone(tmp_path):
    proto, path = product(), tmp_path / "model.onnx"
    onnx.save(proto, path)

    for source in (path, str(path), path.read_bytes(), proto):
        assert_multiplies(load(source), normal(2, 3))
    assert proto == product()


def test_inputs_and_outputs_are_described_without_the_initializers():
    proto = product(("batch", None, -1, 3))
    proto.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, (3, 4)))

    model = load(proto)

    assert model.inputs == (TensorInfo("x", (None, None, None, 3), np.dtype(np.float32)),)
    assert model.outputs == (TensorInfo("y", None, None),)


def test_results_are_new_arrays_in_a_tuple_or_by_name():
    x = normal(3)
    model = load(build("y = Identity(x)", {"x": x}, outputs="y, c", c=ints(7)))

    for result in model(x):
        assert not np.shares_memory(result, x)
        result[...] = 0

    assert isinstance(model(x), tuple)
    assert model.run({"x": x})["c"] == 7


def test_inputs_may_lie_in_any_way():
    model, x = load(product()), normal(2, 3)
    frozen = np.broadcast_to(x[0], (2, 3))

    for awkward in (x[::-1], np.asfortranarray(x), frozen, x.astype(">f4"), x.tolist(), x[:0]):
        assert_multiplies(model, awkward)
    np.testing.assert_array_equal(model(dlpack.Tensor(x)), model(x))


@pytest.mark.parametrize("dtype", ["i1", "u1", "u4", "i8", "u8"])
def test_a_list_takes_any_integer_dtype_that_holds_it(dtype):
    proto = build("y = Add(x, x)", {"x": np.zeros(2, dtype)})
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    model = load(proto)

    for items in ([1, 2], []):
        np.testing.assert_array_equal(model(items), 2 * np.array(items, dtype), strict=True)
    with pytest.raises(TypeError, match="input 'x' has dtype float64"):
        model([1.5])
    with pytest.raises(OverflowError, match="input 'x'"):
        model([-1] if dtype[0] == "u" else [2**63])


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_list_of_wider_arrays_does_not_wrap(dtype):
    model = load(build("y = Identity(x)", {"x": np.zeros((1, 2), dtype)}))

    np.testing.assert_array_equal(model([ints(1, 2)]), np.array([[1, 2]], dtype), strict=True)
    with pytest.raises(OverflowError, match="input 'x' holds 300"):
        model([ints(1, 300)])


def test_a_model_takes_device_arrays_and_pickles_with_its_device(accelerator):
    model = pickle.loads(pickle.dumps(load(product(), device=accelerator)))

    assert accelerator.id in repr(model)
    assert_multiplies(model, ok.asarray(normal(2, 3), device=accelerator))


def test_fixed_shapes_are_planned_at_load():
    model = load(product((2, 3)))
    assert plans(model) == 1

    model(normal(2, 3))
    assert plans(model) == 1


def test_the_cache_keeps_the_recent_shapes_only():
    model, count = load(product()), 32

    for batch in [*range(1, count + 1), 1, count + 1, 1]:
        assert_multiplies(model, normal(batch, 3))
    assert plans(model) == count + 1

    model(normal(2, 3))
    assert plans(model) == count + 2


def test_an_input_that_gives_a_shape_is_specialised_on_its_value():
    x, rows = normal(12), ints(0)
    nodes = "shape = Concat <axis=0> (rows, rest) y = Reshape(x, shape)"
    model = load(build(nodes, {"x": x, "rows": rows}, rest=ints(-1)))

    for rows[0] in (2, 3, 2):
        np.testing.assert_array_equal(model(x, rows), x.reshape(rows[0], -1))
    assert plans(model) == 2


def test_threads_share_a_model_while_it_plans_and_evicts():
    model = load(product())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: assert_multiplies(model, normal(1 + i // 2 % 50, 3)), range(200)))


@pytest.mark.parametrize("linked", [False, True])
def test_external_weights_are_read_and_pickled_by_value(tmp_path, linked):
    path = tmp_path / "model.onnx"
    onnx.save(product(), path, save_as_external_data=True, location="weights", size_threshold=0)
    if linked:  # As in a model hub's cache.
        (folder := tmp_path / "snapshot").mkdir()
        for name in ("model.onnx", "weights"):
            (folder / name).symlink_to(tmp_path / name)
        path = folder / "model.onnx"

    data = pickle.dumps(load(path))
    (tmp_path / "weights").unlink()

    assert_multiplies(pickle.loads(data), normal(2, 3))


def test_weights_may_be_sparse():
    proto = product()
    del proto.graph.initializer[:]
    values, indices = numpy_helper.from_array(W.ravel(), "w"), np.argwhere(W)
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), W.shape)
    proto.graph.sparse_initializer.append(sparse)

    assert_multiplies(load(proto), normal(2, 3))


def test_local_functions_are_inlined():
    proto = build("y = local.Dense(x, w)", {"x": (2, 3)}, w=W)
    body = [helper.make_node("MatMul", ["a", "b"], ["c"])]
    function = helper.make_function("local", "Dense", ["a", "b"], ["c"], body, proto.opset_import)
    proto.functions.append(function)
    proto.opset_import.append(helper.make_opsetid("local", 1))

    assert_multiplies(load(proto), normal(2, 3))


def test_nodes_may_be_out_of_order_and_unused_ones_may_be_anything():
    nodes = "y = Identity(p) unused = TfIdfVectorizer(x) p = MatMul(x, w)"

    assert_multiplies(load(build(nodes, {"x": (2, 3)}, w=W)), normal(2, 3))


def test_run_compares_each_name_a_bounded_number_of_times():
    class Name(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return super().__eq__(other)

    inputs = {f"x{i}": np.float32([i]) for i in range(500)}
    model = load(build(f"y = Concat <axis=0> ({', '.join(inputs)})", inputs))

    result = model.run({Name(name): x for name, x in inputs.items()})

    np.testing.assert_array_equal(result["y"], np.arange(500))
    assert Name.comparisons < 10 * len(inputs)
