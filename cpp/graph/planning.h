// The context in which a graph's ops are lowered. It runs nothing on the inputs: it lists the
// launches, over buffers that have no memory yet.
#pragma once

#include <deque>

#include "graph/budget.h"
#include "graph/graph.h"
#include "kernels/context.h"
#include "runtime/launch.h"

namespace opkiln {

// What the `buffer` of a planned tensor points to. To a device's selectors, it looks like aligned
// memory.
struct PlannedBuffer : gpu::Memory {
  enum Role : uint8_t {
    kInput,
    kResult,
    kTemporary,
    kConstant,
    kBlock,  // See row_blocks.h.
  };
  struct Copy {
    Tensor source;
    Tensor dense;
  };

  Role role = kTemporary;
  int64_t bytes = 0;
  size_t serial = 0;   // How many buffers were made before it.
  int64_t place = -1;  // An input's or a result's index; a temporary's offset, once it has one.
  int64_t uses = 0;    // By the steps of the schedule.
  std::shared_ptr<Storage> storage;  // A constant's.
  ArenaList<Copy> copies;            // Of views of it.
};

inline PlannedBuffer& BufferOf(const Tensor& x) {
  return *static_cast<PlannedBuffer*>(static_cast<gpu::Memory*>(x.buffer));
}

struct PlannedLaunch {
  Operands operands() const { return {inputs, outputs}; }

  Plan plan;
  std::span<Tensor> inputs;
  std::span<Tensor> outputs;
  std::string_view op;  // These two are for a profile and for an error.
  std::string_view label;
};

// Null if the plan is no product whose weights can be packed.
WeightFacts* WeightFactsOf(Plan& plan);

class PlanningContext final : public Context {
 public:
  explicit PlanningContext(Budget& budget) : budget_(budget) {}

  Tensor Output(DType dtype, Dims shape, InPlace in_place) override;
  Tensor Scratch(DType dtype, Dims shape) override;
  Tensor Literal(DType dtype, Dims shape, const Writer& write) override;
  void Launch(const Plan& plan, Tensors inputs, Tensors outputs) override;
  const std::byte* Peek(const Tensor& x) const override;
  bool allows_views() const override { return true; }
  std::optional<Tensor> FindCopy(const Tensor& x, DType dtype) override;
  void KeepCopy(const Tensor& x, const Tensor& copy) override;

  Tensor NewInput(DType dtype, Dims shape, int64_t index);
  Tensor NewConstant(const Constant& constant);

  // Where the launches and buffers of one node start.
  struct Mark {
    size_t launches;
    size_t buffers;
  };
  Mark mark() const { return {launches.size(), buffers_.size()}; }
  // Says whose the launches since `mark` are.
  void Name(Mark mark, std::string_view op, std::string_view label);
  // Gives `label` to those that have none.
  void Label(Mark mark, std::string_view label);
  // If the launches since `mark` read only constants, and are small or `always`, this runs them now
  // on the host. Their results become constants. That is how shape arithmetic is done.
  void EvaluateIfKnown(Mark mark, bool always);

  Budget& budget() const { return budget_; }

  bool is_for_cpu = false;
  Precision precision = Precision::kDefault;  // Of the launches from now on.
  std::vector<PlannedLaunch> launches;
  std::vector<std::shared_ptr<const Graph>> chosen;  // Tensors may point into their attrs.
  // Holds the launches' lists and tensors, so that a schedule can take them over.
  std::unique_ptr<Arena> lasting = std::make_unique<Arena>();

 private:
  Tensor Lasting(const Tensor& x) const;
  std::span<Tensor> Lasting(Tensors tensors) const;

  Budget& budget_;
  InterruptCheck interrupt_;
  std::deque<PlannedBuffer> buffers_;
  mutable std::vector<Bytes> peeked_;
};

}  // namespace opkiln
