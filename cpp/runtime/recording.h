// The launches of a function's ops, kept to be run later.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "backends/gpu/accelerator.h"

namespace opkiln {

// One dense array of a recording. The `buffer` of a recorded tensor points to one; to a device's
// selectors, it looks like aligned memory.
struct Value : gpu::Memory {
  enum Kind : uint8_t { kInput, kResult, kConstant, kTemporary };

  Kind kind;
  int64_t bytes;
  int64_t place = 0;               // An input's or a result's index; a temporary's arena offset.
  std::shared_ptr<void> contents;  // A constant's buffer.
};

inline Value& ValueOf(const Tensor& x) {
  return *static_cast<Value*>(static_cast<gpu::Memory*>(x.buffer));
}

struct Step {
  std::string op;
  Plan plan;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

  Operands operands() const { return {inputs, outputs}; }
};

class Recording {
 public:
  Value& NewValue(Value::Kind kind, int64_t bytes) {
    return values.emplace_back(Value{{}, kind, bytes, 0, nullptr});
  }

  // Takes its own copy of the plan's lists and the tensors' dims.
  void Append(const char* op, Plan plan, const Operands& io);

  // Drops the steps that no result needs, and folds additions and activations into convolutions.
  void Simplify();

  // Places the temporaries so that those alive at once are apart, and returns the arena's size.
  int64_t PlanArena();

  std::deque<Value> values;
  std::vector<Step> steps;

 private:
  Arena arena_;
};

}  // namespace opkiln
