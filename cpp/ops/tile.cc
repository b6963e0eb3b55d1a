#include <algorithm>

#include "ops/array_ops.h"
#include "ops/copy.h"

namespace opkiln {

// A copy whose source has a zero-stride axis before each real one: tiling (5, 3) by (2, 4) reads
// it as (2, 5, 4, 3).
Tensor Tile(Context& ctx, const Tensor& x, Dims reps, DType dtype) {
  const int rank = std::max(x.rank(), reps.rank());
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(rank);
  const std::span<int64_t> sizes = ctx.arena().New<int64_t>(2 * static_cast<size_t>(rank));
  const std::span<int64_t> strides = ctx.arena().New<int64_t>(sizes.size());
  size_t count = 0;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    if (size == 1) return;  // Keeps the view of a non-empty result within the rank limit.
    sizes[count] = size;
    strides[count++] = stride;
  };

  for (int i = 0; i < rank; ++i) {
    const int x_axis = i - (rank - x.rank());
    const int reps_axis = i - (rank - reps.rank());
    const int64_t size = x_axis < 0 ? 1 : x.shape[x_axis];
    const int64_t times = reps_axis < 0 ? 1 : reps[reps_axis];
    Require<ValueError>(times >= 0, "reps is ", reps, "; repeats cannot be negative");
    Require<ValueError>(!__builtin_mul_overflow(size, times, &shape[i]), "x of shape ", x.shape,
                        " repeated ", reps, " times is too large");
    add_axis(times, 0);
    add_axis(size, x_axis < 0 ? 0 : x.strides[x_axis]);
  }

  const Tensor out = ctx.Output(dtype, shape);
  if (out.bytes() == 0) return out;
  const Dims view = sizes.first(count);
  CopyInto(ctx, x.View(view, strides.data()),
           out.View(view, DenseStrides(ctx.arena(), view, dtype.bytes)));
  return out;
}

}  // namespace opkiln
