#pragma once

#include <unordered_map>

#include "graph/graph.h"
#include "graph/planning.h"

namespace opkiln {

// Lowers a graph's nodes for one set of input shapes.
class Planner {
 public:
  // `values` has room for each value of the graph, and outlives the planner.
  Planner(const Graph& graph, PlanningContext& ctx, std::span<const Tensor*> values)
      : graph_(graph), ctx_(ctx), values_(values) {}

  // An error gets the node's label. With `evaluates`, known results of any size become constants.
  void Lower(const Node& node, bool evaluates);

  const Tensor& Get(ValueId value);
  void Set(ValueId value, const Tensor& x);

 private:
  std::span<Tensor> InputsOf(const Node& node);
  bool RunsWidened(const Node& node);
  Tensor Widened(ValueId value);
  Tensors LowerOp(const Node& node, Followers* followers);
  std::vector<std::optional<Constant>> KnownOf(const Node& node);
  void LowerCall(const Node& node, const Graph& callee, bool evaluates);
  void LowerChosen(const Node& node, bool evaluates);
  void LowerForeign(const Node& node);
  void LowerProduct(std::span<const Node> group, Activation activation, bool evaluates);
  void LowerChain(std::span<const Node> chain, bool evaluates);
  bool TryOnePass(std::span<const Node* const> nodes, std::span<const Dims> shapes, bool evaluates,
                  const Node* reduction = nullptr);

  const Graph& graph_;
  PlanningContext& ctx_;
  std::span<const Tensor*> values_;  // Null until a value is computed, or a constant first read.
  std::unordered_map<ValueId, Tensor> unrounded_;  // The float32 results of half products.
};

// Rethrows the error that is being handled, with `label` before its message if it is about bad
// input.
[[noreturn]] void RethrowFrom(std::string_view label);

}  // namespace opkiln
