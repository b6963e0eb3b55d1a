// d / sqrt(mean(d * d) + epsilon) is an RMS norm, and a layer norm if d is x - mean(x).
#include "graph/rewrite.h"

namespace opkiln {
namespace {

// The axes of a mean that keeps them.
std::optional<std::vector<double>> AxesOfMean(const Graph& graph, const Node* node) {
  if (node == nullptr || !node->Is("onnx.mean") || node->inputs.size() < 2 ||
      !std::get<0>(Unpack<bool>(node->attrs.get()))) {
    return std::nullopt;
  }
  const Constant* axes = graph.ConstantAt(node->inputs[1]);
  if (axes == nullptr || !IsInteger(axes->dtype) || axes->dims().Product() == 0)
    return std::nullopt;
  return axes->ToDoubles();
}

// Some exporters subtract the mean twice over.
bool AreSame(const Links& links, ValueId a, ValueId b) {
  const Node* first = links.ProducerOf(a);
  const Node* second = links.ProducerOf(b);
  return a == b || (first != nullptr && second != nullptr && first->Is("subtract") &&
                    second->Is("subtract") && first->inputs == second->inputs);
}

// The node that divides `d` by `root`, or multiplies it by the reciprocal.
Node* QuotientOf(const Graph& graph, const Links& links, ValueId d, ValueId root) {
  Node* node = links.OnlyReaderOf(root);
  if (node == nullptr) return nullptr;
  const bool divides = node->Is("onnx.divide") && node->inputs[1] == root;
  if (divides && AreSame(links, node->inputs[0], d)) return node;
  if (!node->Is("reciprocal") && !(divides && ScalarAt(graph, node->inputs[0]) == 1))
    return nullptr;
  const auto [product, other] = links.ReaderWithOperand(node->outputs[0], "multiply");
  return product != nullptr && AreSame(links, other, d) ? product : nullptr;
}

}  // namespace

void FindNorms(Graph& graph) {
  const Links links(graph);
  for (const Node& variance : graph.nodes) {
    const std::optional<std::vector<double>> axes = AxesOfMean(graph, &variance);
    const Node* square = axes ? links.ProducerOf(variance.inputs[0]) : nullptr;
    if (!axes || square == nullptr) continue;
    if (!(square->Is("onnx.pow") && ScalarAt(graph, square->inputs[1]) == 2) &&
        !(square->Is("multiply") && square->inputs[0] == square->inputs[1])) {
      continue;
    }
    const auto [sum, tiny] = links.ReaderWithOperand(variance.outputs[0], "add");
    const std::optional<double> epsilon = ScalarAt(graph, tiny);
    const Node* root = epsilon ? links.OnlyReaderOf(sum->outputs[0]) : nullptr;
    if (!epsilon || root == nullptr || !root->Is("sqrt")) continue;
    Node* last = QuotientOf(graph, links, square->inputs[0], root->outputs[0]);
    if (last == nullptr) continue;

    std::vector<ValueId> inputs{square->inputs[0]};
    const Node* centred = links.ProducerOf(inputs[0]);
    const Node* mean = centred != nullptr && centred->Is("subtract")
                           ? links.ProducerOf(centred->inputs[1])
                           : nullptr;
    const bool is_layer = AxesOfMean(graph, mean) == axes && mean->inputs[0] == centred->inputs[0];
    if (is_layer) inputs[0] = centred->inputs[0];
    for (const char* op : {"multiply", "add"}) {
      const auto [next, other] = links.ReaderWithOperand(last->outputs[0], op);
      const bool is_constant = graph.ConstantAt(other) != nullptr;
      inputs.push_back(is_constant ? other : kNoValue);
      if (is_constant) last = next;
    }
    const std::vector<int64_t> listed(axes->begin(), axes->end());
    const Attr attrs[] = {Dims(std::span(listed)), int64_t{0}, *epsilon};
    Become(*last, is_layer ? "onnx.layer_norm" : "onnx.rms_norm", inputs, attrs);
    last->typed_inputs = {0, 3};
  }
}

}  // namespace opkiln
