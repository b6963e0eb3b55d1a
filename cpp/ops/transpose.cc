#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"

namespace opkiln {

Tensor Transpose(Context& ctx, const Tensor& x, std::optional<Dims> axes, DType dtype) {
  const int rank = x.rank();
  if (axes) {
    Require<ValueError>(axes->rank() == rank, "axes is ", *axes, " but x has shape ", x.shape,
                        "; it must name each axis once");
  }
  const std::span<int64_t> order =
      axes ? NormalizeAxes(ctx.arena(), *axes, rank) : ctx.arena().New<int64_t>(rank);
  for (int i = 0; !axes && i < rank; ++i) order[i] = rank - 1 - i;
  return ViewOrCopy(ctx, Permuted(ctx.arena(), x, order), dtype);
}

}  // namespace opkiln
