#include "ops/copy.h"
#include "ops/layout_ops.h"

namespace opkiln {

Tensor Transpose(Context& ctx, const Tensor& x, std::optional<Dims> axes, DType dtype) {
  const int rank = x.rank();
  if (axes) {
    Require<ValueError>(axes->rank() == rank, "axes is ", *axes, " but x has shape ", x.shape,
                        "; it must name each axis once");
  }
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(rank);
  const std::span<int64_t> strides = ctx.arena().New<int64_t>(rank);
  uint64_t seen = 0;
  for (int i = 0; i < rank; ++i) {
    const int axis = axes ? NormalizeAxis((*axes)[i], rank) : rank - 1 - i;
    if (axes) Require<ValueError>((seen >> axis & 1) == 0, "axes is ", *axes, ", with a repeat");
    seen |= uint64_t{1} << axis;
    shape[i] = x.shape[axis];
    strides[i] = x.strides[axis];
  }
  return CopyOf(ctx, x.View(shape, strides.data()), dtype);
}

}  // namespace opkiln
