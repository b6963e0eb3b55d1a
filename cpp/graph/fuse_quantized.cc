// A quantized model is often written as float ops between DequantizeLinear and QuantizeLinear.
// These rewrites take the pairs into the ops, so that the values stay in 8 bits.
#include <cmath>
#include <map>

#include "graph/rewrite.h"
#include "ops/axis_order.h"
#include "ops/onnx/integer_products.h"
#include "ops/onnx/windows.h"

namespace opkiln {
namespace {

using namespace onnx;  // NOLINT(google-build-using-namespace)
using Numbers = std::vector<double>;

// One scale and zero for a whole tensor.
struct Quantization {
  DType dtype;
  float scale;
  float zero;

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

bool IsSingle(const Constant* x) { return x != nullptr && x->dtype.scalar == ScalarType::kFloat32; }
// Products and quotients of a few such scales are normal numbers.
bool IsPlainScale(double scale) { return scale > 1e-12 && scale < 1e12; }

// That of a node that quantizes to 8 bits, or dequantizes from them.
std::optional<Quantization> QuantizationOf(const Graph& graph, const Node* node,
                                           std::string_view op) {
  if (node == nullptr || !node->Is(op) || node->needs_values) return std::nullopt;
  const auto [dtype] = Unpack<DType>(node->attrs.get());
  const Constant* scale = graph.ConstantAt(node->inputs[1]);
  const std::optional<double> zero = ScalarAt(graph, node->inputs[2]);
  const double value = ScalarAt(graph, node->inputs[1]).value_or(0);
  if (!IsInteger(dtype) || dtype.bytes != 1 || !IsSingle(scale) || !zero || !IsPlainScale(value))
    return std::nullopt;
  return Quantization{dtype, static_cast<float>(value), static_cast<float>(*zero)};
}

// A float32 constant. Several values get `spatial` more axes, to lie along an image's channels.
ValueId NewFloats(Graph& graph, const Numbers& values, size_t spatial = 0) {
  std::vector<int64_t> shape(values.size() == 1 ? 0 : spatial + 1, 1);
  if (!shape.empty()) shape[0] = std::ssize(values);
  return graph.NewValue(
      Constant::FromValues(values, std::span(shape), DTypeOf(ScalarType::kFloat32)));
}

// Whether each item of the result is an item of the first input, and rising functions commute with
// it.
bool OnlySelects(const Node& node) {
  constexpr std::string_view kOps[] = {"transpose",    "onnx.matrix",     "onnx.reshape",
                                       "onnx.flatten", "onnx.squeeze",    "onnx.unsqueeze",
                                       "onnx.slice",   "onnx.max_pool2d", "onnx.concat"};
  return node.outputs.size() == 1 && !node.needs_values &&
         std::ranges::any_of(kOps, [&](std::string_view op) { return node.Is(op); });
}

// Such an op runs on the integers, and what is then quantized back as it was never changes.
void SinkDequantizing(Graph& graph) {
  std::vector<Node> nodes;
  std::map<ValueId, size_t> dequantized;  // The position of each one's node.
  std::map<ValueId, ValueId> replaced;
  const auto before = [&](ValueId value) {
    const auto found = dequantized.find(value);
    return found == dequantized.end() ? nullptr : &nodes[found->second];
  };
  const auto quantization = [&](ValueId value) {
    return QuantizationOf(graph, before(value), "onnx.dequantize");
  };
  for (Node& node : graph.nodes) {
    for (ValueId& value : node.inputs) value = replaced.contains(value) ? replaced[value] : value;
    const std::optional<Quantization> given =
        node.inputs.empty() ? std::nullopt : quantization(node.inputs[0]);
    const std::span<ValueId> moved = std::span(node.inputs)
                                         .first(node.Is("onnx.concat") ? node.inputs.size()
                                                : given                ? 1
                                                                       : 0);
    if (given && OnlySelects(node) &&
        std::ranges::all_of(moved, [&](ValueId value) { return quantization(value) == given; })) {
      Node after = *before(node.inputs[0]);
      for (ValueId& value : moved) value = before(value)->inputs[0];
      after.inputs[0] = graph.NewValue();
      after.outputs[0] = std::exchange(node.outputs[0], after.inputs[0]);
      nodes.push_back(std::exchange(node, std::move(after)));
    } else if (given && given == QuantizationOf(graph, &node, "onnx.quantize")) {
      const auto bounds = std::get<std::span<const double>>(node.attrs.get()[1]);
      if (bounds[1] - bounds[0] == 255)
        replaced[node.outputs[0]] = before(node.inputs[0])->inputs[0];
    }
    if (node.Is("onnx.dequantize")) dequantized[node.outputs[0]] = nodes.size();
    nodes.push_back(std::move(node));
  }
  for (ValueId& value : graph.outputs) value = replaced.contains(value) ? replaced[value] : value;
  graph.nodes = std::move(nodes);
}

// A node that quantizes a value, with any relu or clip between them as its bounds.
struct Quantizer {
  Node* node;
  Quantization to;
  Numbers bounds;
};

std::optional<Quantizer> QuantizerOf(const Graph& graph, const Links& links, ValueId value) {
  Node* reader = links.OnlyReaderOf(value);
  double ends[] = {-INFINITY, INFINITY};
  if (reader != nullptr && reader->inputs[0] == value &&
      (reader->Is("relu") || reader->Is("clip"))) {
    const auto bound = [&](ValueId given, double plain) {
      return given == kNoValue ? plain : ScalarAt(graph, given).value_or(NAN);
    };
    ends[1] = bound(reader->inputs.back(), ends[1]);
    if (reader->Is("clip")) {
      ends[0] = bound(reader->inputs[1], ends[0]);
    } else {
      const auto [slopes] = Unpack<std::span<const double>>(reader->attrs.get());
      ends[0] = slopes.size() == 1 && slopes[0] == 0 ? 0 : NAN;
    }
    reader = links.OnlyReaderOf(reader->outputs[0]);
  }
  const std::optional<Quantization> to = QuantizationOf(graph, reader, "onnx.quantize");
  if (!to || !(ends[0] <= ends[1])) return std::nullopt;
  const auto own = std::get<std::span<const double>>(reader->attrs.get()[1]);
  Numbers bounds;
  for (const double end : ends) {
    const float rounded = std::nearbyint(static_cast<float>(end) / to->scale) + to->zero;
    bounds.push_back(std::clamp<double>(rounded, own[0], own[1]));
  }
  return Quantizer{reader, *to, bounds};
}

// The values of a constant along one axis of `shape`, if it broadcasts and varies along no other.
std::optional<Numbers> AlongAxis(const Constant* values, Dims shape, int axis) {
  if (!IsSingle(values) || values->dims().rank() > shape.rank()) return std::nullopt;
  const int64_t size = values->dims().Product();
  const int own_axis = axis - shape.rank() + values->dims().rank();
  if (size != 1 && (size != shape[axis] || own_axis < 0 || values->shape[own_axis] != size))
    return std::nullopt;
  Numbers all = values->ToDoubles();
  if (size == 1) all.assign(shape[axis], all[0]);
  return all;
}

// The operands of an integer product, before it is known what it stores.
struct IntegerOperands {
  std::vector<ValueId> inputs;  // The first four.
  Numbers scales;
  Numbers bias;  // May be empty.
  size_t spatial;
  std::vector<Attr> attrs;  // Those of a convolution.
};

// The node becomes the product. With `quantizer`, that is its node.
void BecomeInteger(Graph& graph, Node& node, std::string_view op, IntegerOperands product,
                   const Quantizer* quantizer) {
  std::vector<Attr> attrs(kIntegerAttrs);
  product.inputs.resize(kIntegerInputs, kNoValue);
  if (quantizer != nullptr) {
    for (size_t i = 0; i < product.bias.size(); ++i) {
      // The file has it as whole steps of the sums' scale, if it is quantized too.
      const double steps = product.bias[i] / product.scales[i];
      product.bias[i] = std::abs(steps - std::round(steps)) <= 0x1p-21 * std::abs(steps)
                            ? std::round(steps)
                            : steps;
    }
    for (double& scale : product.scales) scale /= quantizer->to.scale;
    product.inputs[kIntegerYZero] = NewFloats(graph, {quantizer->to.zero});
    attrs[kResultType] = quantizer->to.dtype;
    attrs[kResultBounds] = std::span<const double>(quantizer->bounds);
  }
  product.inputs[kIntegerScale] = NewFloats(graph, product.scales, product.spatial);
  if (!product.bias.empty())
    product.inputs[kIntegerBias] = NewFloats(graph, product.bias, product.spatial);
  attrs.insert(attrs.end(), product.attrs.begin(), product.attrs.end());
  Node& target = quantizer != nullptr ? *quantizer->node : node;
  target.label = std::string(node.label);
  Become(target, op, std::move(product.inputs), attrs);
}

ValueId NewZeros(Graph& graph, const Numbers& zeros) {
  return NewIntegers(graph, std::vector<int64_t>(zeros.begin(), zeros.end()));
}

void FuseProduct(Graph& graph, const Links& links, Node& node) {
  const bool is_conv = node.Is("onnx.conv2d");
  const Node* x = links.ProducerOf(node.inputs[0]);
  const Node* w = links.ProducerOf(node.inputs[1]);
  const bool is_matrix = !is_conv && w != nullptr && w->Is("onnx.matrix");
  const bool is_transposed = is_matrix && std::get<0>(Unpack<bool>(w->attrs.get()));
  if (is_matrix) w = links.ProducerOf(w->inputs[0]);
  const std::optional<Quantization> given = QuantizationOf(graph, x, "onnx.dequantize");
  if (!given || w == nullptr || !IsQuantizedWeights(graph, *w)) return;
  Constant weights = graph.constants[w->inputs[0]];
  const int rank = weights.dims().rank();
  if (is_conv ? rank < 3 : rank != 2) return;
  const int axis = is_conv || is_transposed ? 0 : 1;
  const int64_t filters = weights.shape[axis];
  const std::optional<Numbers> scales =
      AlongAxis(graph.ConstantAt(w->inputs[1]), weights.dims(), axis);
  const std::optional<Numbers> zeros =
      AlongAxis(graph.ConstantAt(w->inputs[2]), weights.dims(), axis);
  if (filters == 0 || !scales || !zeros || !std::ranges::all_of(*scales, IsPlainScale) ||
      weights.dims().Product() / filters > IntegerConvPlan::kMaxDepth) {
    return;
  }

  // A Gemm's bias is an addition after it, which a float result takes as a follower.
  const auto [sum, addend] = links.ReaderWithOperand(node.outputs[0], "add");
  const int64_t row[] = {filters};
  std::optional<Numbers> bias;
  std::optional<Quantizer> quantizer = QuantizerOf(graph, links, node.outputs[0]);
  if (is_conv && node.inputs.size() > 2) {
    const Constant* values = graph.ConstantAt(node.inputs[2]);
    bias = AlongAxis(values, row, 0);
    if (!bias || values->dims() != Dims(row)) return;
  } else if (!is_conv && sum != nullptr) {
    bias = AlongAxis(graph.ConstantAt(addend), row, 0);
    if (bias) quantizer = QuantizerOf(graph, links, sum->outputs[0]);
    if (!quantizer) bias.reset();
  }
  if (is_transposed) {
    std::ranges::reverse(weights.shape);
    std::ranges::reverse(weights.strides);
  }
  const OwnedAttrs geometry(node.attrs.get());
  IntegerOperands product{.inputs = {x->inputs[0], graph.NewValue(weights),
                                     NewZeros(graph, {given->zero}), NewZeros(graph, *zeros)},
                          .scales = *scales,
                          .bias = bias.value_or(Numbers()),
                          .spatial = static_cast<size_t>(rank - 2),
                          .attrs = {geometry.get().begin(), geometry.get().end()}};
  for (double& scale : product.scales) scale = static_cast<float>(scale) * given->scale;
  BecomeInteger(graph, node, is_conv ? "onnx.integer_conv2d" : "onnx.integer_matmul",
                std::move(product), quantizer ? &*quantizer : nullptr);
}

// Where every window has the same divisor, the pool is a depthwise convolution with ones.
void FuseAveragePool(Graph& graph, const Links& links, Node& node) {
  const Node* x = links.ProducerOf(node.inputs[0]);
  const std::optional<Quantization> given = QuantizationOf(graph, x, "onnx.dequantize");
  const std::optional<Quantizer> quantizer = QuantizerOf(graph, links, node.outputs[0]);
  const Attrs attrs = node.attrs.get();
  const auto [window, strides, dilations, pads, mode, ceils, counts_padding] =
      Unpack<Dims, Dims, Dims, Dims, int64_t, bool, bool>(attrs);
  const bool has_padding =
      onnx::IsSame(static_cast<onnx::AutoPad>(mode)) || std::ranges::count(pads, 0) < pads.rank();
  const auto is_small = [](int64_t side) { return side > 0 && side <= 16; };
  if (!given || !quantizer || ceils || (has_padding && !counts_padding) ||
      !std::ranges::all_of(window, is_small))
    return;
  const Constant one =
      Constant::FromIntegers(std::vector<int64_t>{1}, {nullptr, 0}, DTypeOf(ScalarType::kInt8));
  IntegerOperands product{
      .inputs = {x->inputs[0], graph.NewValue(one), NewZeros(graph, {given->zero}),
                 NewZeros(graph, {0})},
      .scales = {given->scale / static_cast<double>(window.Product())},
      .bias = {},
      .spatial = 0,
      .attrs = {window, strides, dilations, pads, mode, int64_t{1}, Dims(nullptr, 0)}};
  BecomeInteger(graph, node, "onnx.integer_avg_pool2d", std::move(product), &*quantizer);
}

void FuseAddition(const Graph& graph, const Links& links, const Node& node) {
  const std::optional<Quantizer> quantizer = QuantizerOf(graph, links, node.outputs[0]);
  if (!quantizer || node.keeps_shape) return;
  Numbers fields;
  std::vector<ValueId> terms;
  for (const ValueId value : node.inputs) {
    const Node* source = links.ProducerOf(value);
    const std::optional<Quantization> given = QuantizationOf(graph, source, "onnx.dequantize");
    if (!given || given->dtype != quantizer->to.dtype) return;
    terms.push_back(source->inputs[0]);
    fields.insert(fields.end(), {given->zero, given->scale / quantizer->to.scale});
  }
  fields.insert(fields.end(), {quantizer->to.zero, quantizer->bounds[0], quantizer->bounds[1]});
  const Attr attrs[] = {quantizer->to.dtype, std::span<const double>(fields)};
  quantizer->node->label = node.label;
  Become(*quantizer->node, "onnx.quantized_add", terms, attrs);
}

// The integer product that computes the value for one reader alone, if it lacks the input `unset`.
const Node* OpenProduct(const Links& links, ValueId value, IntegerInput unset) {
  const Node* node = links.ProducerOf(value);
  const bool is_product =
      node != nullptr && (node->Is("onnx.integer_conv2d") || node->Is("onnx.integer_matmul"));
  return is_product && links.OnlyReaderOf(value) != nullptr && node->inputs[unset] == kNoValue
             ? node
             : nullptr;
}

void TakeOver(Node& node, const Node& product, IntegerInput input, ValueId value) {
  std::vector<ValueId> outputs = std::move(node.outputs);
  const bool needs_values = node.needs_values;
  node = product;
  node.outputs = std::move(outputs);
  node.needs_values = needs_values;
  node.inputs[input] = value;
}

// A product takes the quantized addition after it, or the cast and the scale of dynamic
// quantization.
void ExtendProduct(const Graph& graph, const Links& links, Node& node) {
  for (size_t own = 0; own < 2; ++own) {
    const ValueId other = node.inputs[1 - own];
    if (node.Is("multiply")) {
      const Node* cast = links.ProducerOf(node.inputs[own]);
      if (cast == nullptr || !cast->Is("astype") ||
          links.OnlyReaderOf(node.inputs[own]) == nullptr ||
          std::get<DType>(cast->attrs.get()[0]).scalar != ScalarType::kFloat32) {
        continue;
      }
      if (const Node* product = OpenProduct(links, cast->inputs[0], kIntegerScale))
        return TakeOver(node, *product, kIntegerScale, other);
    } else if (const Node* product = OpenProduct(links, node.inputs[own], kIntegerResidual)) {
      const auto given = std::get<std::span<const double>>(node.attrs.get()[1]);
      Numbers fields(given.begin(), given.end());
      if (own == 1) std::swap_ranges(&fields[0], &fields[2], &fields[2]);
      if (ScalarAt(graph, product->inputs[kIntegerYZero]) != fields[0]) continue;
      TakeOver(node, *product, kIntegerResidual, other);
      node.attrs = node.attrs.With(kResidualSum, std::span<const double>(fields));
      return;
    }
  }
}

}  // namespace

bool IsQuantizedWeights(const Graph& graph, const Node& node) {
  const Constant* x = node.Is("onnx.dequantize") ? graph.ConstantAt(node.inputs[0]) : nullptr;
  return x != nullptr && IsInteger(x->dtype) && x->dtype.bytes == 1;
}

void FuseQuantized(Graph& graph, Budget& budget) {
  if (std::ranges::any_of(graph.nodes,
                          [](const Node& node) { return node.Is("onnx.dequantize"); })) {
    SinkDequantizing(graph);
    FoldConstants(graph, budget, /*keeps_quantized=*/true);
    DropUnneeded(graph);
    const Links links(graph);
    for (Node& node : graph.nodes) {
      if (node.Is("onnx.conv2d") || node.Is("matmul")) FuseProduct(graph, links, node);
      if (node.Is("onnx.avg_pool2d")) FuseAveragePool(graph, links, node);
      if (node.Is("add")) FuseAddition(graph, links, node);
    }
    DropUnneeded(graph);
  }
  const Links links(graph);
  for (Node& node : graph.nodes) {
    if (node.Is("multiply") || node.Is("onnx.quantized_add")) ExtendProduct(graph, links, node);
  }
  DropUnneeded(graph);
}

}  // namespace opkiln
