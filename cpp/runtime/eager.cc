#include "runtime/eager.h"

#include "core/memory.h"
#include "runtime/launch.h"

namespace opkiln {

Tensor EagerContext::Output(DType dtype, Dims shape, InPlace) { return Scratch(dtype, shape); }

Tensor EagerContext::Scratch(DType dtype, Dims shape) {
  void* buffer = buffers_.emplace_back(AllocateAligned(CheckedBytes(shape, dtype.bytes))).get();
  return DenseTensor(arena(), buffer, dtype, shape);
}

Tensor EagerContext::Literal(DType dtype, Dims shape, const Writer& write) {
  const Tensor literal = Scratch(dtype, shape);
  write(HostAddress(literal));
  return literal;
}

void EagerContext::Launch(const Plan& plan, Tensors inputs, Tensors outputs) {
  RunPlan(nullptr, plan, {inputs, outputs});
}

std::shared_ptr<void> EagerContext::MemoryOf(const Tensor& x) const {
  return *std::ranges::find(buffers_, x.buffer, [](const auto& buffer) { return buffer.get(); });
}

}  // namespace opkiln
