// Runs an op in every way that the CPU can, with every buffer against a guard page:
//
//   Sweep sweep("softmax");
//   for (const Array& x : inputs) {
//     const Bytes expected = Reference(x);
//     sweep.Run(Describe(x), [&](GuardedContext& ctx) {
//       EXPECT_TRUE(SameBytes(BytesOf(Softmax(ctx, ctx.Place(x), -1)), expected));
//     });
//   }
//   sweep.ExpectEveryCandidateRan();
#pragma once

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "arrays.h"
#include "backends/cpu/device.h"
#include "guarded_buffer.h"
#include "ops/op.h"

namespace opkiln::test {

// Calls body(tables, edge) for each instruction set that the processor runs, and each edge. Stops
// at the test's first failure.
void ForEachIsaAndEdge(const std::function<void(const SimdTables&, Edge)>& body);

// Runs plans at once. It cannot run a CastPlan, which takes NumPy.
class GuardedContext final : public Context {
 public:
  GuardedContext(const CpuTable& table, CpuDevice device, Edge edge)
      : table_(table), device_(device), edge_(edge) {}

  // A guarded copy of `x`, which must outlive it.
  Tensor Place(const Array& x);
  std::vector<Tensor> Place(const std::vector<Array>& arrays);

  Tensor Output(DType dtype, Dims shape, InPlace in_place) override;
  Tensor Scratch(DType dtype, Dims shape) override;
  void Launch(const Plan& plan, Tensors inputs, Tensors outputs) override;
  Tensor Literal(DType dtype, Dims shape, const Writer& write) override;
  const std::byte* Peek(const Tensor& x) const override { return HostAddress(x); }

  // The first result of an op of the table, which computes in `dtype`.
  Tensor Call(const char* op, const std::vector<Tensor>& inputs, DType dtype,
              const std::vector<Attr>& attrs = {}) {
    return Lower(*this, FindOp(op), {inputs, attrs, dtype})[0];
  }

  const std::vector<Tensor>& outputs() const { return outputs_; }
  const std::vector<std::string>& launched() const { return launched_; }

 private:
  const CpuTable& table_;
  CpuDevice device_;
  Edge edge_;
  std::deque<GuardedBuffer> buffers_;
  std::vector<Tensor> outputs_;
  std::vector<std::string> launched_;

 public:
  bool packs = false;  // Products get their weights ahead, as in a program.
};

class Sweep {
 public:
  // `kernel` is a plan's kName.
  explicit Sweep(const std::string& kernel);

  // Calls body with a new context for each instruction set, edge and preferred candidate, on one
  // thread and on three threads. `what` describes the case if it fails.
  void Run(const std::string& what, const std::function<void(GuardedContext&)>& body);

  // Fails if the cases missed a candidate, as they will when one is added or a threshold moves.
  // `except` names one that another test covers.
  void ExpectEveryCandidateRan(const std::string& except = "") const;

 private:
  CpuTable table_;
  std::vector<std::string> candidates_;
  std::set<std::string> launched_;
};

}  // namespace opkiln::test
