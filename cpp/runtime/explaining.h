#pragma once

#include <string>
#include <vector>

#include "kernels/context.h"
#include "runtime/launch.h"

namespace opkiln {

// Describes each launch in place of running it. Another context supplies the memory, so the kernels
// are chosen for the very tensors that they would get.
class ExplainingContext final : public Context {
 public:
  ExplainingContext(Context& memory, const gpu::Accelerator* device,
                    std::vector<std::string>& launches)
      : memory_(memory), device_(device), launches_(launches) {}

  Tensor Output(DType dtype, Dims shape, InPlace in_place) override {
    return memory_.Output(dtype, shape, in_place);
  }
  Tensor Scratch(DType dtype, Dims shape) override { return memory_.Scratch(dtype, shape); }
  Tensor Literal(DType dtype, Dims shape, const Writer& write) override {
    return memory_.Literal(dtype, shape, write);
  }
  void Launch(const Plan& plan, Tensors inputs, Tensors outputs) override {
    launches_.push_back(ExplainPlan(device_, plan, {inputs, outputs}));
  }
  const std::byte* Peek(const Tensor& x) const override { return memory_.Peek(x); }

 private:
  Context& memory_;
  const gpu::Accelerator* device_;
  std::vector<std::string>& launches_;
};

}  // namespace opkiln
