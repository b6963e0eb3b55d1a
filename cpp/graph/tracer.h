#pragma once

#include <deque>

#include "graph/graph.h"

namespace opkiln {

// Builds a graph from ops as they are called. Each op is checked and its results are described at
// once, by lowering it with nothing launched. The tensors are dense and have no memory: the
// `buffer` of each says which value it is.
class Tracer {
 public:
  Tensor AddInput(DType dtype, Dims shape);
  Tensor AddConstant(const Constant& constant);
  // The inputs are this tracer's. If `device` lacks a kernel for the op, that is a TypeError.
  std::vector<Tensor> AddNode(const OpDef& op, const Arguments& args,
                              const gpu::Accelerator* device);

  // The same for a call of another graph, which has been rewritten. Its settings must be constants.
  std::vector<Tensor> AddCall(std::shared_ptr<const Graph> callee, Tensors inputs);

  // The graph that gives `outputs`. The tracer is left with nothing but its tensors.
  Graph Finish(Tensors outputs);

  Tensors inputs() const { return inputs_; }

 private:
  struct Value : gpu::Memory {
    ValueId id;
  };

  static ValueId IdOf(const Tensor& x);
  Tensor TensorFor(ValueId id, DType dtype, Dims shape);

  Graph graph_;
  std::vector<Tensor> inputs_;
  std::deque<Value> values_;
  Arena arena_;
};

}  // namespace opkiln
