#include <cmath>

#include "graph/rewrite.h"

namespace opkiln {
namespace {

constexpr size_t kMaxAddends = 2;  // A bias and a residual.
// Longer code would seldom fit one launch, and the planner's work on a chain is quadratic.
constexpr size_t kMaxChainNodes = 12;

Activation ActivationOf(const Graph& graph, const Node& node) {
  using enum Activation;
  if (node.Is("hard_swish")) return kHardSwish;
  if (!node.Is("relu") && !node.Is("clip")) return kNone;
  const auto bound = [&](ValueId value) {
    const Constant* constant = graph.ConstantAt(value);
    const bool broadcasts =
        constant != nullptr && constant->dims().rank() > 0 && graph.keeps_eager_bits;
    return broadcasts ? NAN : ScalarAt(graph, value).value_or(NAN);
  };
  const double high = node.inputs.back() == kNoValue ? INFINITY : bound(node.inputs.back());
  if (high != 6 && high != INFINITY) return kNone;
  if (node.Is("relu")) {
    const auto [slopes] = Unpack<std::span<const double>>(node.attrs.get());
    if (slopes.size() != 1 || slopes[0] != 0) return kNone;
  } else {
    if (std::bit_cast<uint64_t>(bound(node.inputs[1])) != 0) return kNone;
    // Unlike a relu, a clip keeps -0.
    if (graph.keeps_eager_bits) return high == 6 ? kClip6 : kNone;
  }
  return high == 6 ? kRelu6 : kRelu;
}

// Moves `nodes` into a group that takes the last one's turn, by when all its inputs exist.
void MakeGroup(std::span<Node* const> nodes, Activation activation) {
  Node group;
  group.activation = activation;
  group.outputs = nodes.back()->outputs;
  for (Node* node : nodes) {
    group.inputs.insert(group.inputs.end(), node->inputs.begin(), node->inputs.end());
    group.members.push_back(std::exchange(*node, {}));
  }
  *nodes.back() = std::move(group);
}

void GroupProducts(Graph& graph) {
  const Links links(graph);
  for (Node& product : graph.nodes) {
    if (!product.is_product() || product.needs_values) continue;
    std::vector<Node*> nodes{&product};
    Activation activation = Activation::kNone;
    while (activation == Activation::kNone) {
      Node* next = links.OnlyReaderOf(nodes.back()->outputs[0]);
      if (next == nullptr || !next->is_elementwise()) break;
      if (next->inputs[0] == nodes.back()->outputs[0]) activation = ActivationOf(graph, *next);
      if (activation == Activation::kNone && !(next->Is("add") && nodes.size() <= kMaxAddends))
        break;
      nodes.push_back(next);
    }
    if (nodes.size() > 1) MakeGroup(nodes, activation);
  }
}

// From the outputs back, a node joins the chain that holds all its readers.
void GroupChains(Graph& graph) {
  constexpr int kUnread = -1;
  constexpr int kElsewhere = -2;
  std::vector<int> read_by(graph.constants.size(), kUnread);  // A chain's index, or one of those.
  for (const ValueId value : graph.outputs) read_by[value] = kElsewhere;
  std::vector<std::vector<Node*>> chains;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    int chain = kElsewhere;
    if ((node.is_elementwise() || node.is_reduction()) && !node.needs_values) {
      if (node.is_elementwise()) chain = read_by[node.outputs[0]];
      if (chain < 0 || chains[chain].size() == kMaxChainNodes) {
        chain = static_cast<int>(chains.size());
        chains.emplace_back();
      }
      chains[chain].push_back(&node);
    }
    for (const ValueId value : node.inputs) {
      if (value == kNoValue) continue;
      read_by[value] = read_by[value] == kUnread || read_by[value] == chain ? chain : kElsewhere;
    }
  }
  for (std::vector<Node*>& chain : chains) {
    std::ranges::reverse(chain);
    if (chain.size() > 1) MakeGroup(chain, Activation::kNone);
  }
}

}  // namespace

void GroupNodes(Graph& graph) {
  GroupProducts(graph);
  GroupChains(graph);
  graph.DropEmptyNodes();
}

}  // namespace opkiln
