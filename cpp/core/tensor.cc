#include "core/tensor.h"

namespace opkiln {

std::optional<Tensor> BroadcastTo(Arena& arena, const Tensor& x, Dims shape) {
  const int added = shape.rank() - x.rank();
  if (added < 0) return std::nullopt;
  const std::span<int64_t> strides = arena.New<int64_t>(shape.rank());
  for (int i = 0; i < shape.rank(); ++i) {
    const bool repeated = i < added || x.shape[i - added] == 1;
    if (!repeated && x.shape[i - added] != shape[i]) return std::nullopt;
    strides[i] = repeated ? 0 : x.strides[i - added];
  }
  return x.View(shape, strides.data());
}

}  // namespace opkiln
