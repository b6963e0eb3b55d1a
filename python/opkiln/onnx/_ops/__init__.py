"""The ONNX ops that opkiln runs, on data and on constants alike."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from opkiln.onnx._ops import (
    algebra,
    attention,
    block_weights,
    control,
    elementwise,
    fourier,
    indexing,
    integer_products,
    layers,
    microsoft,
    movement,
    narrow,
    norms,
    qlinear,
    quantize,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    selection,
    sequences,
    volumes,
)
from opkiln.onnx._ops.elementwise import binary, unary, variadic
from opkiln.onnx._ops.reductions import reduce
from opkiln.onnx._tracing import Translation

# Dtypes, by name.
FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
REALS = FLOATS | INTEGERS
ORDERED = REALS | {"bool"}
BYTES = frozenset({"int8", "uint8"})
CASTABLE = ORDERED | narrow.TYPES
NUMBERS = REALS | {"complex64", "complex128"}


class Op(NamedTuple):
    # Takes the Builder, the Node and a Value for each input, and returns a Value or a list of them.
    translate: Translation
    # What its first `checked` inputs may be. None is any dtype of fixed size.
    dtypes: Collection[str] | None = None
    checked: int | None = None
    # The inputs that are settings. A model's scalar and vector inputs that they are computed from
    # are read on the host, and each new value of those is planned for.
    settings: slice = slice(0)
    choices: Mapping[str, Collection[Any]] = {}  # The values that some attributes may have.
    # For an op that onnx has no schema of: the least and the most inputs, and the attributes.
    schema: tuple[int, int, str] | None = None


def _with_settings(
    translate: Translation, dtypes: Collection[str] | None = None, **more: Any
) -> Op:
    """All its inputs but the first are settings."""
    return Op(translate, dtypes, 1, slice(1, None), **more)


def _contrib(
    translate: Translation, least: int, most: int, attributes: str = "", **more: Any
) -> Op:
    return Op(
        translate, **{"dtypes": FLOATS, "checked": 1, **more}, schema=(least, most, attributes)
    )


def _paired(translate: Translation, most: int, attributes: str = "", **more: Any) -> Op:
    """An op on 8-bit values. Which of its later inputs it needs is for `translate` to say."""
    return _contrib(translate, 2, most, attributes, dtypes=BYTES, **more)


_PADS: dict[str, Collection[Any]] = {"auto_pad": layers.AUTO_PADS}
_SCATTERS = {"reduction": indexing.REDUCTIONS}
_LOSSES = {"reduction": ("mean", "sum", "none")}
_WAYS = {"direction": recurrent.DIRECTIONS}
_FUSED = {"activation": microsoft.ACTIVATIONS}
_ROUNDS = {"round_mode": narrow.ROUND_MODES}
_NCHW = {"channels_last": (0,)}
_ALL = slice(None)
_MATH = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal Sigmoid Sin"
_MATH += " Sinh Softplus Sqrt Tan Tanh"

OPS = {
    **{name: Op(unary(name.lower()), FLOATS) for name in _MATH.split()},
    "Abs": Op(unary("abs"), REALS),
    "Add": Op(binary("add"), NUMBERS),
    "AffineGrid": _with_settings(sampling.affine_grid, FLOATS),
    "And": Op(binary("minimum"), {"bool"}),
    "ArgMax": Op(reductions.position("onnx.argmax"), REALS),
    "ArgMin": Op(reductions.position("onnx.argmin"), REALS),
    "Attention": Op(attention.attention, FLOATS, 3, choices={"qk_matmul_output_mode": range(4)}),
    "AveragePool": Op(layers.average_pool, FLOATS, choices=_PADS),
    "BatchNormalization": _with_settings(norms.batch_norm, FLOATS, choices={"training_mode": (0,)}),
    "Bernoulli": Op(random.bernoulli, FLOATS, 1),
    "BitCast": Op(elementwise.bit_cast, NUMBERS | ORDERED),
    "BitShift": Op(elementwise.bit_shift, INTEGERS, choices={"direction": ("LEFT", "RIGHT")}),
    "BitwiseAnd": Op(binary("bitwise_and"), INTEGERS),
    "BitwiseNot": Op(unary("bitwise_invert"), INTEGERS),
    "BitwiseOr": Op(binary("bitwise_or"), INTEGERS),
    "BitwiseXor": Op(binary("bitwise_xor"), INTEGERS),
    "BlackmanWindow": Op(fourier.window(0.42, -0.5, 0.08), settings=_ALL),
    "Cast": Op(narrow.cast, CASTABLE, choices=_ROUNDS),
    "CastLike": Op(narrow.cast_like, CASTABLE, choices=_ROUNDS),
    "CausalConvWithState": Op(
        attention.causal_conv, FLOATS, choices={"activation": ("none", "silu", "swish")}
    ),
    "Celu": Op(elementwise.celu, FLOATS),
    "CenterCropPad": _with_settings(indexing.center_crop_pad),
    "Clip": _with_settings(elementwise.clip, REALS),
    "Col2Im": _with_settings(volumes.col2im, REALS),
    "Compress": Op(selection.compress),
    "Concat": Op(movement.concat),
    "ConcatFromSequence": Op(sequences.concat),
    "ConstantOfShape": Op(movement.constant_of_shape, settings=_ALL),
    "Conv": Op(layers.conv, FLOATS, choices=_PADS),
    "ConvInteger": Op(integer_products.conv, BYTES, choices=_PADS),
    "ConvTranspose": Op(layers.conv_transpose, FLOATS, choices=_PADS),
    "CumProd": _with_settings(reductions.running_total, REALS),
    "CumSum": _with_settings(reductions.running_total, REALS),
    "DFT": _with_settings(fourier.dft, FLOATS),
    "DeformConv": Op(sampling.deform_conv, FLOATS),
    "DepthToSpace": Op(indexing.depth_to_space, choices={"mode": ("DCR", "CRD")}),
    "DequantizeLinear": Op(quantize.dequantize, CASTABLE),
    "Det": Op(algebra.det, FLOATS),
    "Div": Op(binary("onnx.divide"), REALS),
    "Dropout": _with_settings(movement.dropout),
    "DynamicQuantizeLinear": Op(quantize.dynamic_quantize, {"float32"}),
    "Einsum": Op(algebra.einsum, REALS),
    "Elu": Op(elementwise.elu, FLOATS),
    "Equal": Op(binary("equal", bool), ORDERED),
    "Expand": _with_settings(movement.expand),
    "EyeLike": Op(indexing.eye_like, ORDERED),
    "Flatten": Op(movement.flatten),
    "GRU": Op(recurrent.recurrent, FLOATS, 4, choices=_WAYS),
    "Gather": Op(movement.gather),
    "GatherElements": Op(indexing.gather_elements),
    "GatherND": Op(indexing.gather_nd),
    "Gelu": Op(elementwise.gelu, FLOATS, choices={"approximate": ("none", "tanh")}),
    "Gemm": Op(layers.gemm, REALS),
    "GlobalAveragePool": Op(reductions.global_pool("onnx.mean"), FLOATS),
    "GlobalLpPool": Op(norms.global_lp_pool, FLOATS),
    "GlobalMaxPool": Op(reductions.global_pool("onnx.max"), REALS),
    "Greater": Op(binary("greater", bool), REALS),
    "GreaterOrEqual": Op(binary("greater_equal", bool), REALS),
    "GridSample": Op(
        sampling.grid_sample,
        REALS,
        choices={
            "mode": ("linear", "nearest", "cubic", "bilinear", "bicubic"),
            "padding_mode": ("zeros", "border", "reflection"),
        },
    ),
    "GroupNormalization": Op(norms.group_norm, FLOATS),
    "HammingWindow": Op(fourier.window(25 / 46, -21 / 46), settings=_ALL),
    "HannWindow": Op(fourier.window(0.5, -0.5), settings=_ALL),
    "HardSigmoid": Op(elementwise.hard_sigmoid, FLOATS),
    "HardSwish": Op(unary("hard_swish"), FLOATS),
    "Hardmax": Op(reductions.hardmax, FLOATS),
    "Identity": Op(movement.identity),
    "If": Op(control.if_, checked=0, settings=slice(1)),
    "InstanceNormalization": Op(norms.group_norm, FLOATS),
    "IsInf": Op(elementwise.is_inf, FLOATS),
    "IsNaN": Op(unary("isnan", bool), FLOATS),
    "LRN": Op(norms.lrn, FLOATS),
    "LSTM": Op(recurrent.recurrent, FLOATS, 4, choices=_WAYS),
    "LayerNormalization": Op(norms.layer_norm, FLOATS),
    "LeakyRelu": Op(elementwise.leaky_relu, FLOATS),
    "Less": Op(binary("less", bool), REALS),
    "LessOrEqual": Op(binary("less_equal", bool), REALS),
    "LinearAttention": Op(
        attention.linear_attention,
        FLOATS,
        choices={"update_rule": ("linear", "gated", "delta", "gated_delta")},
    ),
    "LogSoftmax": Op(reductions.softmax("onnx.log_softmax"), FLOATS),
    "Loop": Op(control.loop),
    "LpNormalization": Op(norms.lp_norm, FLOATS, choices={"p": (1, 2)}),
    "LpPool": Op(volumes.lp_pool, FLOATS, choices=_PADS),
    "MatMul": Op(layers.mat_mul, REALS),
    "MatMulInteger": Op(integer_products.mat_mul, BYTES),
    "Max": Op(variadic("maximum"), REALS),
    "MaxPool": Op(layers.max_pool, REALS, choices={**_PADS, "storage_order": (0, 1)}),
    "MaxRoiPool": Op(sampling.max_roi_pool, FLOATS),
    "MaxUnpool": Op(volumes.max_unpool, FLOATS, 1, slice(2, None)),
    "Mean": Op(elementwise.mean, FLOATS),
    "MeanVarianceNormalization": Op(norms.mean_variance, FLOATS),
    "MelWeightMatrix": Op(fourier.mel_weight_matrix, settings=_ALL),
    "Min": Op(variadic("minimum"), REALS),
    "Mish": Op(elementwise.mish, FLOATS),
    "Mod": Op(elementwise.mod, REALS),
    "Mul": Op(binary("multiply"), NUMBERS),
    "Multinomial": Op(random.multinomial, FLOATS, 1),
    "Neg": Op(unary("negative"), REALS),
    "NegativeLogLikelihoodLoss": Op(algebra.loss, FLOATS, 1, choices=_LOSSES),
    "NonMaxSuppression": Op(selection.non_max_suppression, FLOATS, 2),
    "NonZero": Op(selection.non_zero, ORDERED),
    "Not": Op(elementwise.not_, {"bool"}),
    "OneHot": Op(indexing.one_hot, ORDERED, settings=slice(1, 2)),
    "Optional": Op(sequences.optional),
    "OptionalGetElement": Op(sequences.get_element),
    "OptionalHasElement": Op(sequences.has_element),
    "Or": Op(binary("maximum"), {"bool"}),
    "PRelu": Op(elementwise.prelu, REALS),
    "Pad": _with_settings(movement.pad, choices={"mode": movement.PAD_MODES}),
    "Pow": Op(elementwise.pow_, REALS),
    "QLinearConv": Op(integer_products.linear_conv, BYTES, 1, choices=_PADS),
    "QLinearMatMul": Op(integer_products.linear_mat_mul, BYTES, 1),
    "QuantizeLinear": Op(quantize.quantize, CASTABLE),
    "RMSNormalization": Op(norms.rms_norm, FLOATS),
    "RNN": Op(recurrent.recurrent, FLOATS, 4, choices=_WAYS),
    "RandomNormal": Op(random.normal),
    "RandomNormalLike": Op(random.normal),
    "RandomUniform": Op(random.uniform),
    "RandomUniformLike": Op(random.uniform),
    "Range": Op(indexing.range_, REALS, settings=_ALL),
    "ReduceL1": _with_settings(reduce("onnx.sum", before="abs"), REALS),
    "ReduceL2": _with_settings(reduce("onnx.sum", before="square", after="sqrt"), REALS),
    "ReduceLogSum": _with_settings(reduce("onnx.sum", after="log"), REALS),
    "ReduceLogSumExp": _with_settings(reductions.log_sum_exp, REALS),
    "ReduceMax": _with_settings(reduce("onnx.max"), ORDERED),
    "ReduceMean": _with_settings(reduce("onnx.mean"), REALS),
    "ReduceMin": _with_settings(reduce("onnx.min"), ORDERED),
    "ReduceProd": _with_settings(reduce("onnx.prod"), REALS),
    "ReduceSum": _with_settings(reduce("onnx.sum"), REALS),
    "ReduceSumSquare": _with_settings(reduce("onnx.sum", before="square"), REALS),
    "Relu": Op(elementwise.relu, REALS),
    "Reshape": _with_settings(movement.reshape),
    "Resize": _with_settings(resize.resize, ORDERED, choices=resize.CHOICES),
    "ReverseSequence": Op(indexing.reverse_sequence),
    "RoiAlign": Op(
        sampling.roi_align,
        FLOATS,
        2,
        choices={
            "mode": ("avg", "max"),
            "coordinate_transformation_mode": ("half_pixel", "output_half_pixel"),
        },
    ),
    "RotaryEmbedding": Op(attention.rotary_embedding, FLOATS, 3),
    "Round": Op(lambda graph, node, x: graph.op("round", [x], 0), FLOATS),
    "STFT": Op(fourier.stft, FLOATS, 1, slice(1, None, 2)),
    "Scan": Op(control.scan),
    "Scatter": Op(indexing.scatter, ORDERED),
    "ScatterElements": Op(indexing.scatter, ORDERED, choices=_SCATTERS),
    "ScatterND": Op(indexing.scatter, ORDERED, choices=_SCATTERS),
    "Selu": Op(elementwise.selu, FLOATS),
    "SequenceAt": Op(sequences.at),
    "SequenceConstruct": Op(sequences.construct),
    "SequenceEmpty": Op(sequences.empty),
    "SequenceErase": Op(sequences.erase),
    "SequenceInsert": Op(sequences.insert),
    "SequenceLength": Op(sequences.length),
    "SequenceMap": Op(control.sequence_map),
    "Shape": Op(movement.shape),
    "Shrink": Op(elementwise.shrink, REALS),
    "Sign": Op(unary("sign"), REALS),
    "Size": Op(movement.size),
    "Slice": _with_settings(movement.slice_),
    "Softmax": Op(reductions.softmax("onnx.softmax"), FLOATS),
    "SoftmaxCrossEntropyLoss": Op(algebra.loss, FLOATS, 1, choices=_LOSSES),
    "Softsign": Op(elementwise.softsign, FLOATS),
    "SpaceToDepth": Op(indexing.space_to_depth),
    "Split": _with_settings(movement.split),
    "SplitToSequence": Op(sequences.split),
    "Squeeze": _with_settings(movement.squeeze),
    "Sub": Op(binary("subtract"), NUMBERS),
    "Sum": Op(elementwise.sum_, NUMBERS),
    "Swish": Op(elementwise.swish, FLOATS),
    "TensorScatter": Op(
        attention.tensor_scatter, ORDERED, choices={"mode": ("linear", "circular")}
    ),
    "ThresholdedRelu": Op(elementwise.thresholded_relu, FLOATS),
    "Tile": _with_settings(movement.tile),
    "TopK": _with_settings(reductions.top_k, REALS),
    "Transpose": Op(movement.transpose),
    "Trilu": Op(indexing.trilu, ORDERED),
    "Unique": Op(selection.unique, ORDERED),
    "Unsqueeze": _with_settings(movement.unsqueeze),
    "Upsample": _with_settings(resize.resize, ORDERED, choices={"mode": ("nearest", "linear")}),
    "Where": Op(elementwise.where, ORDERED),
    "Xor": Op(binary("not_equal"), {"bool"}),
    # ONNX Runtime gives this one ONNX's own domain.
    "SimplifiedLayerNormalization": _contrib(norms.rms_norm, 2, 2, "axis epsilon stash_type"),
    "com.microsoft.Attention": _contrib(
        microsoft.attention,
        2,
        6,
        "num_heads unidirectional scale mask_filter_value qkv_hidden_sizes do_rotary "
        "rotary_embedding_dim past_present_share_buffer",
        choices={"do_rotary": (0,), "past_present_share_buffer": (0,)},
    ),
    "com.microsoft.BiasGelu": _contrib(microsoft.gelu, 2, 2),
    "com.microsoft.DequantizeLinear": _contrib(quantize.dequantize, 2, 3, "axis", dtypes=CASTABLE),
    "com.microsoft.DynamicQuantizeLSTM": _contrib(
        qlinear.lstm,
        3,
        12,
        "activation_alpha activation_beta activations clip direction hidden_size input_forget",
        dtypes={"float32"},
        choices=_WAYS,
    ),
    "com.microsoft.DynamicQuantizeMatMul": _contrib(integer_products.dynamic_mat_mul, 3, 5),
    "com.microsoft.EmbedLayerNormalization": _contrib(
        microsoft.embed_layer_norm, 7, 9, "epsilon mask_index_type", dtypes=INTEGERS
    ),
    "com.microsoft.FastGelu": _contrib(microsoft.fast_gelu, 1, 2),
    "com.microsoft.FusedConv": _contrib(
        microsoft.fused_conv,
        2,
        4,
        "activation activation_params auto_pad dilations group kernel_shape pads strides",
        choices={**_PADS, **_FUSED},
    ),
    "com.microsoft.FusedGemm": _contrib(
        microsoft.fused_gemm,
        2,
        3,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
        choices=_FUSED,
    ),
    "com.microsoft.FusedMatMul": _contrib(
        microsoft.fused_mat_mul, 2, 2, "alpha transA transB transBatchA transBatchB"
    ),
    "com.microsoft.GatherBlockQuantized": _contrib(
        quantize.gather_blocks,
        3,
        4,
        "bits block_size gather_axis quantize_axis",
        dtypes={"int4", "uint4", "uint8"},
        choices={"bits": (2, 4, 8)},
    ),
    "com.microsoft.Gelu": _contrib(microsoft.gelu, 1, 1),
    "com.microsoft.MatMulIntegerToFloat": _contrib(
        integer_products.mat_mul_to_float, 4, 7, dtypes=BYTES
    ),
    "com.microsoft.MatMulNBits": _contrib(
        block_weights.mat_mul_n_bits,
        3,
        6,
        "K N bits block_size accuracy_level",
        choices={"bits": (2, 4, 8)},
    ),
    "com.microsoft.QAttention": _contrib(
        qlinear.attention, 5, 9, "num_heads unidirectional scale mask_filter_value", dtypes=BYTES
    ),
    "com.microsoft.QGemm": _paired(integer_products.gemm, 9, "alpha transA transB"),
    "com.microsoft.QLinearAdd": _paired(qlinear.arithmetic("add"), 8),
    "com.microsoft.QLinearAveragePool": _paired(
        qlinear.between_pairs(layers.average_pool),
        5,
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
        choices={**_PADS, **_NCHW},
    ),
    "com.microsoft.QLinearConcat": _contrib(qlinear.concat, 5, sys.maxsize, "axis"),
    "com.microsoft.QLinearGlobalAveragePool": _paired(
        qlinear.between_pairs(reductions.global_pool("onnx.mean")),
        5,
        "channels_last",
        choices=_NCHW,
    ),
    "com.microsoft.QLinearLeakyRelu": _paired(
        qlinear.between_pairs(elementwise.leaky_relu), 5, "alpha"
    ),
    "com.microsoft.QLinearMul": _paired(qlinear.arithmetic("multiply"), 8),
    "com.microsoft.QLinearSigmoid": _paired(qlinear.between_pairs(unary("sigmoid")), 5),
    "com.microsoft.QLinearSoftmax": _paired(qlinear.softmax, 5, "axis opset"),
    "com.microsoft.QLinearWhere": _contrib(qlinear.where, 9, 9, dtypes={"bool"}),
    "com.microsoft.QuantizeLinear": _contrib(quantize.quantize, 2, 3, "axis"),
    "com.microsoft.QuickGelu": _contrib(microsoft.quick_gelu, 1, 1, "alpha"),
    "com.microsoft.SkipLayerNormalization": _contrib(microsoft.skip_layer_norm, 3, 5, "epsilon"),
    "com.microsoft.SkipSimplifiedLayerNormalization": _contrib(
        microsoft.skip_layer_norm, 3, 4, "epsilon"
    ),
}


def settings_of(op: str, inputs: tuple[str, ...]) -> list[str]:
    return [name for name in inputs[OPS[op].settings] if name] if op in OPS else []
