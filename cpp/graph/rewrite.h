// The rewrites that a graph goes through once, before it is planned for any shapes.
#pragma once

#include "graph/budget.h"
#include "graph/graph.h"

namespace opkiln {

// Runs all of those below.
Graph Rewrite(Graph graph, Budget& budget);

// Drops the nodes and the constants that no output needs.
void DropUnneeded(Graph& graph);

// Evaluates the nodes that read only constants, with the kernels that would run them on data.
// With `keeps_quantized`, 8-bit weights are left as they are.
void FoldConstants(Graph& graph, Budget& budget, bool keeps_quantized = false);

// These change the last bits, and so leave alone a graph that keeps the eager bits.
//
// Ops between a DequantizeLinear and a QuantizeLinear run on the integers.
void FuseQuantized(Graph& graph, Budget& budget);
// A convolution takes a border of zeros before it as more padding.
void FoldPadding(Graph& graph);
// What exporters spell out becomes one op: GELU, SiLU and hard swish; the norms; attention.
void FindActivations(Graph& graph);
void FindNorms(Graph& graph);
void FindAttention(Graph& graph);
// A subnormal weight of a float32 product becomes zero, if its filter has far larger ones.
void FlushDeadWeights(Graph& graph, Budget& budget);
// A product with constant weights takes scales and shifts by channel into its weights and bias.
void FoldAffine(Graph& graph, Budget& budget);
// Products of one input with constant matrices become one.
void JoinProducts(Graph& graph);

// Groups each product with its followers, and then the other elementwise nodes into chains. A
// group's members give the same bits whether or not the shapes let them run as one kernel.
void GroupNodes(Graph& graph);

// Whether the node dequantizes a constant of 8-bit integers.
bool IsQuantizedWeights(const Graph& graph, const Node& node);

// The value, if it is a constant of one real number, with at most one axis.
std::optional<double> ScalarAt(const Graph& graph, ValueId value);

// A new constant: a vector of int64.
ValueId NewIntegers(Graph& graph, const std::vector<int64_t>& values);

// Gives a node another op, for the same outputs.
void Become(Node& node, std::string_view op, std::vector<ValueId> inputs, Attrs attrs);

// Who writes and reads each value, as of when it was made.
class Links {
 public:
  explicit Links(Graph& graph);

  // These are null if there is none.
  Node* ProducerOf(ValueId value) const { return value == kNoValue ? nullptr : producers_[value]; }
  // The node that reads the value, if it is read just once and is not an output.
  Node* OnlyReaderOf(ValueId value) const { return reads_[value] == 1 ? readers_[value] : nullptr; }
  // That node and its other operand, if it is the binary `op`. Otherwise null and kNoValue.
  std::pair<Node*, ValueId> ReaderWithOperand(ValueId value, std::string_view op) const;

 private:
  std::vector<int> reads_;
  std::vector<Node*> producers_;
  std::vector<Node*> readers_;
};

}  // namespace opkiln
