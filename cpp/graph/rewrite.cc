#include "graph/rewrite.h"

#include "graph/planner.h"
#include "ops/layout_ops.h"
#include "ops/onnx/windows.h"

namespace opkiln {
namespace {

// Whether the node casts a matrix or a filter from a half type to float32. Such a cast is put off,
// so that packed weights can stay in the half type.
bool WidensHalves(const Graph& graph, const Node& node) {
  if (graph.keeps_eager_bits || !node.Is("astype")) return false;
  const Constant& x = graph.constants[node.inputs[0]];
  return IsHalf(x.dtype) && x.dims().rank() > 1 &&
         std::get<DType>(node.attrs.get()[0]).scalar == ScalarType::kFloat32;
}

}  // namespace

Links::Links(Graph& graph)
    : reads_(CountReads(graph)), producers_(reads_.size()), readers_(reads_.size()) {
  for (Node& node : graph.nodes) {
    for (const ValueId value : node.inputs) {
      if (value != kNoValue) readers_[value] = &node;
    }
    for (const ValueId value : node.outputs) {
      if (value != kNoValue) producers_[value] = &node;
    }
  }
}

std::pair<Node*, ValueId> Links::ReaderWithOperand(ValueId value, std::string_view op) const {
  Node* reader = OnlyReaderOf(value);
  if (reader == nullptr || !reader->Is(op)) return {nullptr, kNoValue};
  return {reader, reader->inputs[reader->inputs[0] == value ? 1 : 0]};
}

ValueId NewIntegers(Graph& graph, const std::vector<int64_t>& values) {
  const int64_t shape[] = {std::ssize(values)};
  return graph.NewValue(Constant::FromIntegers(values, shape, DTypeOf(ScalarType::kInt64)));
}

void Become(Node& node, std::string_view op, std::vector<ValueId> inputs, Attrs attrs) {
  node.op = &FindOp(op);
  node.inputs = std::move(inputs);
  node.attrs = OwnedAttrs(attrs);
  node.typed_inputs = {0, 1};
  node.keeps_shape = false;
}

void DropUnneeded(Graph& graph) {
  std::vector<bool> needed(graph.constants.size());
  for (const ValueId value : graph.outputs) needed[value] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (std::ranges::none_of(node.outputs, [&](ValueId v) { return v != kNoValue && needed[v]; })) {
      node = {};
    }
    for (const ValueId value : node.inputs) {
      if (value != kNoValue) needed[value] = true;
    }
  }
  graph.DropEmptyNodes();
  for (size_t value = 0; value < needed.size(); ++value) {
    if (!needed[value]) graph.constants[value] = {};
  }
}

void FoldConstants(Graph& graph, Budget& budget, bool keeps_quantized) {
  std::vector<int> reads_left = CountReads(graph);
  std::vector<const Tensor*> values(graph.constants.size());
  InterruptCheck interrupt;
  for (Node& node : graph.nodes) {
    if (std::ranges::any_of(node.inputs, [&](ValueId value) {
          return value != kNoValue && graph.ConstantAt(value) == nullptr;
        })) {
      continue;
    }
    if (keeps_quantized && IsQuantizedWeights(graph, node)) continue;
    // With a context for each node, a constant is freed as soon as nothing is left to read it.
    PlanningContext ctx(budget);
    Planner planner(graph, ctx, values);
    if (WidensHalves(graph, node)) {
      planner.Set(
          node.outputs[0],
          ctx.NewConstant(graph.constants[node.inputs[0]].AsDense(DTypeOf(ScalarType::kFloat32))));
    } else {
      planner.Lower(node, /*evaluates=*/true);
    }
    for (const ValueId value : node.outputs) {
      if (value == kNoValue) continue;
      const Tensor& x = *std::exchange(values[value], nullptr);
      graph.constants[value] = Constant::Of(BufferOf(x).storage, x);
      interrupt.After(static_cast<double>(x.size()));
    }
    for (const ValueId value : node.inputs) {
      if (value == kNoValue) continue;
      values[value] = nullptr;
      if (--reads_left[value] == 0) graph.constants[value] = {};
    }
    node = {};
  }
  graph.DropEmptyNodes();
}

void FoldPadding(Graph& graph) {
  const Links links(graph);
  for (Node& pad : graph.nodes) {
    // (x, pads, value), without axes.
    if (!pad.Is("onnx.pad") || (pad.inputs.size() > 3 && pad.inputs[3] != kNoValue)) continue;
    if (std::get<0>(Unpack<PadMode>(pad.attrs.get())) != PadMode::kConstant) continue;
    Node* conv = links.OnlyReaderOf(pad.outputs[0]);
    const Constant* pads = graph.ConstantAt(pad.inputs[1]);
    if (conv == nullptr || !conv->Is("onnx.conv2d") || conv->inputs[0] != pad.outputs[0]) continue;
    if (pads == nullptr || !IsInteger(pads->dtype)) continue;
    if (pads->dims().Product() != 6 && pads->dims().Product() != 8) continue;
    if (pad.inputs.size() > 2 && pad.inputs[2] != kNoValue &&
        std::bit_cast<uint64_t>(ScalarAt(graph, pad.inputs[2]).value_or(1)) != 0) {
      continue;
    }
    const std::vector<double> amounts = pads->ToDoubles();
    std::vector<int64_t> border;
    bool is_spatial = true;
    for (size_t i = 0; i < amounts.size(); ++i) {
      const bool on_image = i % (amounts.size() / 2) >= 2;
      is_spatial = is_spatial && amounts[i] >= 0 && amounts[i] <= (on_image ? INT32_MAX : 0);
      if (is_spatial && on_image) border.push_back(static_cast<int64_t>(amounts[i]));
    }
    if (!is_spatial) continue;
    conv->inputs[0] = pad.inputs[0];
    conv->attrs = conv->attrs.With(onnx::kBorderAttr, Dims(std::span(border)));
  }
}

std::optional<double> ScalarAt(const Graph& graph, ValueId value) {
  const Constant* constant = graph.ConstantAt(value);
  if (constant == nullptr || constant->dims().Product() != 1 || constant->dims().rank() > 1 ||
      !Holds(kReals, constant->dtype.scalar)) {
    return std::nullopt;
  }
  return constant->ToDoubles()[0];
}

Graph Rewrite(Graph graph, Budget& budget) {
  DropUnneeded(graph);
  FoldConstants(graph, budget, /*keeps_quantized=*/true);
  if (!graph.keeps_eager_bits) {
    FuseQuantized(graph, budget);
    FoldConstants(graph, budget);
    FoldPadding(graph);
    for (const auto find : {FindActivations, FindNorms, FindAttention}) {
      find(graph);
      DropUnneeded(graph);
    }
    if (graph.precision != Precision::kExact) FlushDeadWeights(graph, budget);
    FoldAffine(graph, budget);
    DropUnneeded(graph);
    JoinProducts(graph);
  }
  DropUnneeded(graph);
  GroupNodes(graph);
  return graph;
}

}  // namespace opkiln
