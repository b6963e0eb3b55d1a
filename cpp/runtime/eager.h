#pragma once

#include <memory>
#include <vector>

#include "kernels/context.h"

namespace opkiln {

// Runs each launch at once, on the host and in memory of its own. The bindings have a context like
// it whose results are Python's arrays.
class EagerContext final : public Context {
 public:
  Tensor Output(DType dtype, Dims shape, InPlace in_place) override;
  Tensor Scratch(DType dtype, Dims shape) override;
  Tensor Literal(DType dtype, Dims shape, const Writer& write) override;
  void Launch(const Plan& plan, Tensors inputs, Tensors outputs) override;
  const std::byte* Peek(const Tensor& x) const override { return HostAddress(x); }

  // The memory of a tensor that this context made, for keeping it longer than the context.
  std::shared_ptr<void> MemoryOf(const Tensor& x) const;

 private:
  std::vector<std::shared_ptr<void>> buffers_;
};

}  // namespace opkiln
