// A program as ops and the values between them. It knows no shapes but those of its constants.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/budget.h"
#include "graph/constant.h"
#include "ops/op.h"

namespace opkiln {

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;  // An input that is left out, or an output that is unread.

// Attrs with their own copies of their lists.
class OwnedAttrs {
 public:
  OwnedAttrs() = default;
  explicit OwnedAttrs(Attrs attrs);

  Attrs get() const { return attrs_; }
  // The same, but for one.
  OwnedAttrs With(size_t index, const Attr& attr) const;

 private:
  template <typename T>
  std::span<const T> Own(std::span<const T> items);

  std::vector<Attr> attrs_;
  std::vector<Bytes> lists_;
};

// Computes on the host what no op does. An input has no storage if its values are not known, and
// none at all if it is left out.
using ForeignFunction =
    std::function<std::vector<Constant>(std::span<const std::optional<Constant>> inputs)>;

struct Graph;

// Gives the graph that a node stands for, once the shapes of its inputs are known: a branch of an
// If, or an op that is traced. The graph takes the node's first inputs, and the others are
// settings.
using Chooser = std::function<std::shared_ptr<const Graph>(
    std::span<const std::optional<Constant>> inputs, Budget& budget)>;

struct Node {
  bool Is(std::string_view name) const { return op != nullptr && op->name == name; }
  bool is_product() const;
  bool is_elementwise() const { return op != nullptr && op->emit != nullptr; }
  bool is_reduction() const { return op != nullptr && op->reduce != nullptr; }

  const OpDef* op = nullptr;  // Null for a group, and with `callee`, `choose` or `foreign`.
  std::shared_ptr<const Graph> callee;  // It has been rewritten.
  Chooser choose;
  ForeignFunction foreign;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  OwnedAttrs attrs;
  std::string label;  // What an error calls it. May be empty.

  // What the inputs are promoted to. Without it, the `typed_inputs` must all have one dtype.
  std::optional<DType> dtype;
  Range typed_inputs = {0, 1};
  bool keeps_shape = false;   // Elementwise: the other inputs must broadcast to the first.
  bool needs_values = false;  // A setting or a foreign node reads it, so planning evaluates it.

  // A group is nodes that can run as one kernel, in order. Only the last one's output is read
  // outside it. It is a product with its Followers, or all elementwise but perhaps for a reduction
  // at the end.
  std::vector<Node> members;
  // What the last follower is, unless it is an addition.
  Activation activation = Activation::kNone;
};

struct GraphInput {
  ValueId value;
  bool is_setting = false;  // It is on the host, and each new value of it is planned for.
};

struct Graph {
  ValueId NewValue(Constant constant = {}) {
    constants.push_back(std::move(constant));
    return static_cast<ValueId>(constants.size() - 1);
  }
  // Null if the value is not a constant.
  const Constant* ConstantAt(ValueId value) const {
    return value != kNoValue && constants[value].storage != nullptr ? &constants[value] : nullptr;
  }
  // A rewrite removes a node by emptying it, which keeps pointers to the others valid until this.
  void DropEmptyNodes() {
    std::erase_if(nodes, [](const Node& node) { return node.outputs.empty(); });
  }

  std::vector<GraphInput> inputs;
  std::vector<ValueId> outputs;
  std::vector<Node> nodes;          // Each comes after those that it reads.
  std::vector<Constant> constants;  // One for each value.
  bool keeps_eager_bits = true;     // Otherwise a rewrite may change the rounding.
  Precision precision = Precision::kDefault;
};

// How often each value is read, by nodes and as an output.
std::vector<int> CountReads(const Graph& graph);

}  // namespace opkiln
