// Products of one input with several constant matrices, as for Q, K and V, become one product with
// the matrices side by side. Each result is then a view.
#include <map>

#include "graph/rewrite.h"
#include "ops/array_ops.h"
#include "runtime/eager.h"

namespace opkiln {
namespace {

// They are joined when a schedule packs or uploads them, and are not kept beside that.
Constant SideBySide(const std::vector<Constant>& parts) {
  std::vector<int64_t> shape = parts[0].shape;
  shape.back() = 0;
  for (const Constant& part : parts) shape.back() += part.shape.back();
  const auto compute = [parts] {
    std::vector<Bytes> held;
    std::vector<Tensor> tensors;
    tensors.reserve(parts.size());
    for (const Constant& part : parts)
      tensors.push_back(part.At(held.emplace_back(part.storage->OnHost()).get()));
    EagerContext ctx;
    return Bytes(ctx.MemoryOf(Concat(ctx, tensors, -1, parts[0].dtype)));
  };
  const DType dtype = parts[0].dtype;
  const int64_t bytes = CheckedBytes(std::span(shape), dtype.bytes);
  const auto yield = [parts, whole = Constant::Dense(nullptr, dtype, std::span(shape))](
                         const Storage::Compute& restore) {
    Constant values = whole;
    for (const Constant& part : parts) {
      values.shape = part.shape;
      if (part.CanYield()) part.YieldTo(values, restore);
      values.offset += part.shape.back() * part.dtype.bytes;
    }
  };
  return Constant::Dense(std::make_shared<Storage>(compute, bytes, ScalarType::kOpaque, yield),
                         dtype, std::span(shape));
}

Constant BiasOf(const Graph& graph, const Node& product) {
  if (product.inputs.size() > 2) return graph.constants[product.inputs[2]];
  const Constant& weights = graph.constants[product.inputs[1]];
  const Dims shape = weights.dims().From(1);
  return Constant::FromValues(std::vector<double>(shape.Product()), shape, weights.dtype);
}

// The first product becomes the joint one. Returns the node that takes its result apart.
Node JoinIntoFirst(Graph& graph, std::span<Node* const> products) {
  std::vector<Constant> weights;
  std::vector<Constant> biases;
  std::vector<int64_t> widths;
  Node split;
  for (const Node* product : products) {
    widths.push_back(weights.emplace_back(graph.constants[product->inputs[1]]).shape[1]);
    biases.push_back(BiasOf(graph, *product));
    split.outputs.push_back(product->outputs[0]);
  }
  Node& joint = *products[0];
  joint.inputs = {joint.inputs[0], graph.NewValue(SideBySide(weights)),
                  graph.NewValue(SideBySide(biases))};
  joint.outputs = {graph.NewValue()};
  const Attr attrs[] = {int64_t{-1}, std::ssize(products), int64_t{0}};
  Become(split, "onnx.split", {joint.outputs[0], NewIntegers(graph, widths)}, attrs);
  for (Node* product : products.subspan(1)) *product = {};
  return split;
}

}  // namespace

void JoinProducts(Graph& graph) {
  const Links links(graph);
  std::map<std::tuple<ValueId, int64_t, ScalarType>, std::vector<Node*>> alike;
  for (Node& node : graph.nodes) {
    const Constant* weights = node.Is("matmul") ? graph.ConstantAt(node.inputs[1]) : nullptr;
    if (weights == nullptr || weights->shape.size() != 2 || !IsFloat(weights->dtype) ||
        node.needs_values)
      continue;
    // An addition or an activation after it would no longer be its epilogue.
    const Node* reader = links.OnlyReaderOf(node.outputs[0]);
    if (reader == nullptr || !reader->is_elementwise())
      alike[{node.inputs[0], weights->shape[0], weights->dtype.scalar}].push_back(&node);
  }
  std::map<const Node*, Node> splits;
  for (const auto& [key, products] : alike) {
    if (products.size() > 1) splits[products[0]] = JoinIntoFirst(graph, products);
  }
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    const auto split = splits.find(&node);
    nodes.push_back(std::move(node));
    if (split != splits.end()) nodes.push_back(std::move(split->second));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace opkiln
