#include <cmath>

#include "graph/rewrite.h"
#include "ops/copy.h"
#include "ops/onnx/windows.h"
#include "runtime/eager.h"

namespace opkiln {
namespace {

// y * scale + shift, with a number of each for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

// What is known of a product's result before there are shapes.
struct Layer {
  DType dtype;
  int64_t channels;
  int rank;           // At least.
  int trailing_axes;  // After the channels.
  int weights_axis;   // The channels' axis in the weights.
  bool is_channels_second;
};

std::optional<Layer> LayerOf(const Graph& graph, const Links& links, const Node& node) {
  const bool is_transposed = node.Is("onnx.conv_transpose2d") &&
                             std::get<int64_t>(node.attrs.get()[onnx::kGroupsAttr]) == 1;
  const bool is_conv = node.Is("onnx.conv2d") || is_transposed;
  const int weights_axis = node.Is("onnx.conv2d") ? 0 : 1;
  if (!is_conv && !node.Is("matmul")) return std::nullopt;
  const Constant* weights = graph.ConstantAt(node.inputs[1]);
  if (weights == nullptr || !IsFloat(weights->dtype)) return std::nullopt;
  const int rank = weights->dims().rank();
  if (is_conv ? rank < 3 : rank != 2) return std::nullopt;
  const Node* before = links.ProducerOf(node.inputs[0]);
  const bool is_matrix = before != nullptr && before->Is("onnx.matrix");
  return Layer{.dtype = weights->dtype,
               .channels = weights->shape[weights_axis],
               .rank = is_conv     ? rank
                       : is_matrix ? 2
                                   : 1,
               .trailing_axes = is_conv ? rank - 2 : 0,
               .weights_axis = weights_axis,
               .is_channels_second = is_conv || is_matrix};
}

// The values of a constant that is a vector of the channels.
std::optional<std::vector<double>> VectorAt(const Graph& graph, ValueId value, const Layer& layer) {
  const Constant* constant = graph.ConstantAt(value);
  if (constant == nullptr || !IsFloat(constant->dtype) ||
      constant->shape != std::vector{layer.channels})
    return std::nullopt;
  return constant->ToDoubles();
}

// The values of a constant that broadcasts against the layer's result along the channels alone.
std::optional<std::vector<double>> FactorsAt(const Graph& graph, ValueId value,
                                             const Layer& layer) {
  const Constant* constant = graph.ConstantAt(value);
  if (constant == nullptr || constant->dtype != layer.dtype) return std::nullopt;
  const Dims shape = constant->dims();
  const int axis = shape.rank() - 1 - layer.trailing_axes;
  if (shape.rank() > layer.rank) return std::nullopt;
  if (shape.Product() == 1) return std::vector(layer.channels, constant->ToDoubles()[0]);
  if (axis < 0 || shape[axis] != layer.channels || shape.Product() != layer.channels)
    return std::nullopt;
  return constant->ToDoubles();
}

// What `node` does to the value `y`, if that is affine.
std::optional<Affine> AffineOf(const Graph& graph, const Node& node, ValueId y,
                               const Layer& layer) {
  Affine affine{.scale = std::vector(layer.channels, 1.0),
                .shift = std::vector(layer.channels, 0.0)};
  const bool y_is_first = node.inputs[0] == y;
  if (node.Is("onnx.batch_norm")) {
    const auto scale = VectorAt(graph, node.inputs[1], layer);
    const auto shift = VectorAt(graph, node.inputs[2], layer);
    const auto mean = VectorAt(graph, node.inputs[3], layer);
    if (!y_is_first || !layer.is_channels_second || !scale || !shift || !mean) return std::nullopt;
    affine.scale = *scale;
    for (int64_t c = 0; c < layer.channels; ++c)
      affine.shift[c] = (*shift)[c] - (*mean)[c] * (*scale)[c];
    return affine;
  }
  const bool inverts = y_is_first && (node.Is("subtract") || node.Is("onnx.divide"));
  if (!inverts && !node.Is("add") && !node.Is("multiply")) return std::nullopt;
  const auto factors = FactorsAt(graph, node.inputs[y_is_first ? 1 : 0], layer);
  if (!factors) return std::nullopt;
  const bool shifts = node.Is("add") || node.Is("subtract");
  for (int64_t c = 0; c < layer.channels; ++c) {
    const double factor = (*factors)[c];
    if (shifts) {
      affine.shift[c] = inverts ? -factor : factor;
    } else {
      affine.scale[c] = inverts ? 1 / factor : factor;
    }
  }
  return affine;
}

bool StayFinite(const std::vector<double>& values, DType dtype) {
  const int64_t shape[] = {std::ssize(values)};
  return std::ranges::all_of(Constant::FromValues(values, shape, dtype).ToDoubles(),
                             [](double value) { return std::isfinite(value); });
}

bool AreAll(const std::vector<double>& values, double wanted) {
  return std::ranges::count(values, wanted) == std::ssize(values);
}

// The weights are not read here. Any from 2^-90 to 2^90 stay normal floats under such a scale.
bool IsModerate(double scale) {
  return scale == 0 || (std::abs(scale) >= 0x1p-32 && std::abs(scale) <= 0x1p32);
}

// `first` and then `second`, unless the weights or the bias might leave their type's range.
std::optional<Affine> Composed(const Affine& first, Affine second, DType dtype) {
  // Scaled weights could leave the narrow range of a half type.
  if (dtype.bytes < 4 && !AreAll(second.scale, 1)) return std::nullopt;
  for (size_t c = 0; c < first.scale.size(); ++c) {
    second.shift[c] += first.shift[c] * second.scale[c];
    second.scale[c] *= first.scale[c];
  }
  if (!std::ranges::all_of(second.scale, IsModerate) || !StayFinite(second.shift, dtype))
    return std::nullopt;
  return second;
}

// They are computed when a schedule packs or uploads them, and are not kept beside that.
Constant ScaledWeights(const Constant& weights, const Layer& layer,
                       const std::vector<double>& scale) {
  std::vector<int64_t> shape(weights.shape.size(), 1);
  shape[layer.weights_axis] = layer.channels;
  const auto compute = [weights,
                        factors = Constant::FromValues(scale, std::span(shape), layer.dtype)] {
    const Bytes held = weights.storage->OnHost();
    const Tensor operands[] = {weights.At(held.get()), factors.At(factors.storage->held())};
    EagerContext ctx;
    return Bytes(ctx.MemoryOf(Lower(ctx, FindOp("multiply"), {operands, {}, weights.dtype})[0]));
  };
  const int64_t bytes = CheckedBytes(weights.dims(), layer.dtype.bytes);
  return Constant::Dense(std::make_shared<Storage>(compute, bytes), layer.dtype, weights.dims());
}

}  // namespace

void FoldAffine(Graph& graph, Budget& budget) {
  const Links links(graph);
  for (Node& node : graph.nodes) {
    const std::optional<Layer> layer = LayerOf(graph, links, node);
    if (!layer) continue;
    const auto spend = [&] {
      budget.Spend(4 * sizeof(double) * static_cast<double>(layer->channels));
    };
    spend();
    Affine all{.scale = std::vector(layer->channels, 1.0),
               .shift = std::vector(layer->channels, 0.0)};
    if (node.inputs.size() > 2) {
      const auto bias = VectorAt(graph, node.inputs[2], *layer);
      if (!bias || graph.constants[node.inputs[2]].dtype != layer->dtype) continue;
      all.shift = *bias;
    }

    const ValueId own_output = node.outputs[0];
    while (Node* next = links.OnlyReaderOf(node.outputs[0])) {
      spend();
      std::optional<Affine> affine = AffineOf(graph, *next, node.outputs[0], *layer);
      if (affine) affine = Composed(all, *affine, layer->dtype);
      if (!affine) break;
      all = *affine;
      node.outputs = std::exchange(*next, {}).outputs;
    }
    if (node.outputs[0] == own_output) continue;

    if (!AreAll(all.scale, 1))
      node.inputs[1] =
          graph.NewValue(ScaledWeights(graph.constants[node.inputs[1]], *layer, all.scale));
    const int64_t shape[] = {layer->channels};
    node.inputs.resize(2);
    if (!AreAll(all.shift, 0))
      node.inputs.push_back(graph.NewValue(Constant::FromValues(all.shift, shape, layer->dtype)));
  }
}

}  // namespace opkiln
