"""Seeded random models of images whose batch, height and width are free.

Every value has four axes. A size is an integer, or a name that equal sizes share. The models are
continuous, so that float64 can judge them: their quantized start is exact in either precision.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CHANNELS = (1, 3, 4, 8, 17, 32, 48)
UNARY = "Relu Sigmoid Tanh Abs Neg Erf Softplus Softsign HardSwish HardSigmoid LeakyRelu Elu Sin"


class RandomModel:
    def __init__(self, seed, dtype=np.float32, steps=14):
        self.rng, self.dtype = np.random.default_rng(seed), np.dtype(dtype)
        self.code = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.nodes, self.constants, self.shapes, self.count = [], [], {}, 0
        self.channels = self.pick(CHANNELS)
        shape = ("n", self.channels, "h", "w")
        x, shape = self.quantized("x", shape) if self.chance(0.3) else ("x", shape)
        x = self.node("Cast", x, to=self.code)
        self.shapes[x] = shape
        kinds = [self.conv, self.binary, self.unary] * 3 + [self.product, self.view] * 2
        kinds += [self.pool, self.reduce, self.spelled_out, self.attention, self.join]
        kinds += [self.branch, self.loop, self.resize, self.along_an_axis, self.reshaped]
        while len(self.shapes) <= steps:
            x = self.pick(list(self.shapes)[-1 if self.chance(0.8) else 0 :])
            if made := self.pick(kinds)(x, self.shapes[x]):
                self.shapes[made[0]] = tuple(made[1])
        self.outputs = list(dict.fromkeys([list(self.shapes)[-1], self.pick(list(self.shapes))]))

    def proto(self, unfused=False):
        """If `unfused`, every node's result is an output too, which no fusion may hide."""
        inner = [node.output[0] for node in self.nodes] if unfused else []
        names = dict.fromkeys(self.outputs + inner)
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ("n", self.channels, "h", "w"))
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "random", [x], outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])

    def image(self, rng):
        """Return an input of a new shape, in sixteenths."""
        shape = (rng.integers(1, 4), self.channels, *rng.integers(1, 15, 2))
        return (rng.integers(-40, 41, shape) / 16).astype(np.float32)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share=0.5):
        return self.rng.random() < share

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def constant(self, values, dtype=None):
        array = np.asarray(np.float32(values), self.dtype) if dtype is None else dtype(values)
        self.constants.append(numpy_helper.from_array(np.asarray(array), self.name()))
        return self.constants[-1].name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def weights(self, *shape, terms=1):
        return self.constant(self.rng.standard_normal(shape) / np.sqrt(terms))

    def node(self, op, *inputs, results=1, **attributes):
        names = [self.name() for _ in range(results)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0] if results == 1 else names

    def like(self, shape):
        """Return a value that broadcasts to `shape`."""
        fits = [
            name
            for name, other in self.shapes.items()
            if all(size in (1, wanted) for size, wanted in zip(other, shape, strict=True))
        ]
        return self.pick(fits)

    def quantized(self, x, shape):
        def pair(value, scale):
            zero = self.constant(self.pick([0, 100, 128]), np.uint8)
            scale = self.constant(scale, np.float32)
            codes = self.node("QuantizeLinear", value, scale, zero)
            return self.node("DequantizeLinear", codes, scale, zero)

        x = pair(x, 1 / 16)
        for _ in range(self.rng.integers(1, 4)):
            size, groups = self.pick([1, 3]), self.pick([1, 1, shape[1]])
            filters = shape[1] if groups > 1 or self.chance() else self.pick(CHANNELS)
            codes = self.rng.integers(-8, 9, (filters, shape[1] // groups, size, size))
            scales = self.constant(2.0 ** -self.rng.integers(4, 7, filters), np.float32)
            w = self.node("DequantizeLinear", self.constant(codes, np.int8), scales, axis=0)
            y = self.node("Conv", x, w, pads=[size // 2] * 4, group=groups)
            y = pair(self.node("Relu", y) if self.chance() else y, 1 / 8)
            x = pair(self.node("Add", x, y), 1 / 4) if filters == shape[1] else y
            shape = (shape[0], filters, *shape[2:])
        return x, shape

    # Each of these takes a value and its shape, and gives the same for a new one, or None.

    def conv(self, x, shape):
        n, channels, *image = shape
        if isinstance(channels, str):
            return None
        size, stride = self.pick([1, 1, 3, 3, 5]), self.pick([1, 1, 1, 2])
        groups = self.pick([1, 1, channels, 2 - channels % 2])
        filters = channels if groups > 1 or self.chance() else self.pick(CHANNELS)
        depth = channels // groups
        w = self.weights(filters, depth, size, size, terms=depth * size * size)
        bias = [self.weights(filters)] * self.chance()
        y = self.node("Conv", x, w, *bias, pads=[size // 2] * 4, strides=[stride] * 2, group=groups)
        if self.chance(0.3):
            variance = self.constant(self.rng.uniform(0.5, 2, filters))
            y = self.node("BatchNormalization", y, *map(self.weights, [filters] * 3), variance)
        return y, (n, filters, *(f"{s}/2" if stride > 1 and s != 1 else s for s in image))

    def pool(self, x, shape):
        if self.chance(0.3):
            return self.node("GlobalAveragePool", x), (*shape[:2], 1, 1)
        options = {"count_include_pad": int(self.chance())}
        return self.node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, **options), shape

    def product(self, x, shape):
        if isinstance(shape[3], str):
            return self.node("Transpose", x, perm=[0, 2, 3, 1]), [shape[i] for i in (0, 2, 3, 1)]
        columns = self.pick([shape[3], *CHANNELS])
        y = self.node("MatMul", x, self.weights(shape[3], columns, terms=shape[3]))
        y = self.node("Add", y, self.weights(columns)) if self.chance() else y
        return y, (*shape[:3], columns)

    def unary(self, x, shape):
        if self.chance(0.15):
            return self.node("Clip", x, self.constant(0), self.constant(6)), shape
        return self.node(self.pick(UNARY.split()), x), shape

    def binary(self, x, shape):
        sizes = [size if isinstance(size, int) and self.chance() else 1 for size in shape]
        other = self.like(shape) if self.chance(0.7) else self.weights(*sizes)
        a, b = (x, other) if self.chance() else (other, x)
        op = self.pick(["Add", "Add", "Sub", "Mul", "Max", "Where"])
        if op == "Where":
            return self.node(op, self.node("Less", a, b), a, b), shape
        return self.node(op, a, self.node("Tanh", b) if op == "Mul" else b), shape

    def reduce(self, x, shape):
        axes = self.rng.permutation(4)[: self.rng.integers(1, 3)]
        y = self.node(self.pick(["ReduceMean", "ReduceMax", "ReduceL2"]), x, self.ints(*axes))
        if self.chance(0.8):
            return self.node("Sub", x, y), shape
        return y, [1 if axis in axes else size for axis, size in enumerate(shape)]

    def along_an_axis(self, x, shape):
        axis = self.pick(range(-4, 4))
        op = self.pick(["Softmax", "LogSoftmax", "CumSum", "TopK"])
        if op == "CumSum":
            return self.node(op, x, self.constant(axis, np.int64)), shape
        if op == "TopK":
            best, _ = self.node(op, x, self.ints(1), axis=axis, results=2)
            return self.node("Sub", x, best), shape
        return self.node(op, x, axis=axis), shape

    def spelled_out(self, x, shape):
        node, number = self.node, self.constant
        if self.chance(0.3):
            return node("Mul", x, node("Sigmoid", x)), shape
        if self.chance():
            gate = node("Add", node("Erf", node("Div", x, number(2**0.5))), number(1))
            return node("Mul", node("Mul", x, gate), number(0.5)), shape
        last = self.ints(self.pick([-1, -1, 1]))
        centred = node("Sub", x, node("ReduceMean", x, last))
        variance = node("ReduceMean", node("Pow", centred, number(2)), last)
        y = node("Div", centred, node("Sqrt", node("Add", variance, number(0.01))))
        size = 1 if isinstance(shape[3], str) else shape[3]
        return node("Add", node("Mul", y, self.weights(size)), self.weights(size)), shape

    def attention(self, x, shape):
        if isinstance(shape[3], str):
            return None
        w = [self.weights(shape[3], shape[3], terms=shape[3]) for _ in "qkv"]
        q, k, v = (self.node("MatMul", x, each) for each in w)
        scores = self.node("MatMul", q, self.node("Transpose", k, perm=[0, 1, 3, 2]))
        scores = self.node("Div", scores, self.constant(shape[3]))
        return self.node("MatMul", self.node("Softmax", scores, axis=-1), v), shape

    def view(self, x, shape):
        axis, shape = self.pick(range(4)), list(shape)
        if self.chance():
            order = self.pick([[0, 2, 3, 1], [0, 3, 1, 2], self.rng.permutation(4).tolist()])
            return self.node("Transpose", x, perm=order), [shape[i] for i in order]
        if self.chance(0.3):
            return self.node("Slice", x, *map(self.ints, (-1, -(10**9), axis, -1))), shape
        if isinstance(shape[axis], int) and self.chance():
            indices = self.rng.integers(-shape[axis], shape[axis], self.pick(CHANNELS[:4]))
            shape[axis] = len(indices)
            return self.node("Gather", x, self.ints(*indices), axis=axis), shape
        shape[axis] = f"{shape[axis]}/2" if isinstance(shape[axis], str) else -(-shape[axis] // 2)
        return self.node("Slice", x, *map(self.ints, (0, 10**9, axis, 2))), shape

    def join(self, x, shape):
        axes = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size < 40]
        if not axes:
            return None
        axis, shape = self.pick(axes), list(shape)
        other = self.pick([name for name, same in self.shapes.items() if list(same) == shape])
        y = self.node("Concat", *[x, other][:: self.pick([1, -1])], axis=axis)
        if self.chance(0.3):
            return self.node(
                "Sub", *self.node("Split", y, axis=axis, num_outputs=2, results=2)
            ), shape
        shape[axis] *= 2
        return y, shape

    def resize(self, x, shape):
        if any("*" in str(size) for size in shape) or not isinstance(shape[3], str):
            return None
        if self.chance():
            mode = self.pick(["constant", "edge"])
            y = self.node("Pad", x, self.ints(0, 0, 0, 1, 0, 0, 0, 2), mode=mode)
            return y, (*shape[:3], f"{shape[3]}+3")
        scales = self.constant([1, 1, 1, 2], np.float32)
        y = self.node("Resize", x, "", scales, mode=self.pick(["nearest", "linear"]))
        return y, (*shape[:3], f"{shape[3]}*2")

    def reshaped(self, x, shape):
        rows = self.node("Reshape", x, self.ints(*self.pick([(0, -1), (0, 0, -1), (-1,)])))
        y = self.node(self.pick(["Softmax", "Tanh"]), rows)
        return self.node("Reshape", y, self.node("Shape", x)), shape

    def size_of(self, x):
        return self.node("Gather", self.node("Shape", x), self.constant(2, np.int64))

    def subgraph(self, make_results, *inputs):
        outer, self.nodes = self.nodes, []
        results = list(map(helper.make_empty_tensor_value_info, make_results()))
        nodes, self.nodes = self.nodes, outer
        return helper.make_graph(nodes, self.name(), inputs, results)

    def branch(self, x, shape):
        if self.chance():
            test = self.node("Less", self.size_of(x), self.constant(7, np.int64))
        else:  # The input is exact, so both precisions go the same way.
            test = self.node(
                "Less", self.node("ReduceSum", "x", keepdims=0), self.constant(0, np.float32)
            )
        first = self.subgraph(lambda: [self.binary(x, shape)[0]])
        second = self.subgraph(lambda: [self.spelled_out(x, shape)[0]])
        return self.node("If", test, then_branch=first, else_branch=second), shape

    def loop(self, x, shape):
        turn, goes_on, carried = (self.name() for _ in range(3))
        body = self.subgraph(
            lambda: [
                self.node("Identity", goes_on),
                self.node("Add", self.node("Softsign", carried), self.like(shape)),
            ],
            helper.make_tensor_value_info(turn, TensorProto.INT64, ()),
            helper.make_tensor_value_info(goes_on, TensorProto.BOOL, ()),
            helper.make_tensor_value_info(carried, self.code, [None] * 4),
        )
        turns = self.node("Mod", self.size_of(x), self.constant(4, np.int64))
        return self.node("Loop", turns, self.constant(True, np.bool_), x, body=body), shape
