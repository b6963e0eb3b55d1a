#include "ops/copy.h"

#include "ops/blocks.h"
#include "ops/map.h"

namespace opkiln {
namespace {

// For tensors of one shape and dtype, which are not empty.
CopyPlan PlanCopy(Arena& arena, const Tensor& src, const Tensor& dst) {
  CopyPlan plan{.run_bytes = dst.dtype.bytes,
                .loops = Fold(arena, dst.shape, src.strides, dst.strides)};
  if (!plan.loops.empty()) {
    const Loop& inner = plan.loops.back();
    if (inner.stride[kSrc] == plan.run_bytes && inner.stride[kDst] == plan.run_bytes) {
      plan.run_bytes *= inner.size;
      plan.loops = plan.loops.first(plan.loops.size() - 1);
    }
  }
  return plan;
}

}  // namespace

// Fn::kCast saturates a float that an integer type cannot hold, where NumPy warns.
bool ConvertsNatively(DType from, DType to) {
  return CanCast(from, to) && !(IsFloat(from) && IsInteger(to));
}

void CopyInto(Context& ctx, const Tensor& src, const Tensor& dst) {
  if (dst.bytes() == 0) return;
  if (src.dtype == dst.dtype)
    return ctx.Launch(PlanCopy(ctx.arena(), src, dst), One(src), One(dst));
  // StageBlocks calls this for each block, and then frees what the block took from the arena. A
  // context lists its scratch there, so a copy to a dense `dst` must ask for none.
  if (!ConvertsNatively(src.dtype, dst.dtype) || !IsOnItemBoundaries(src))
    return ctx.Launch(CastPlan{}, One(src), One(dst));
  if (IsReady(dst, dst.dtype)) {
    MapCode code(ctx);
    return code.LaunchInto(code.Cast(code.Input(src, src.dtype), dst.dtype.scalar), dst,
                           /*copies_transposed=*/false);
  }
  StageBlocks(
      ctx, One(src), dst, [&](size_t) { return dst.dtype; },
      [&](Tensors converted, const Tensor& block) { CopyInto(ctx, converted[0], block); });
}

Tensor Dense(Context& ctx, const Tensor& x, DType dtype) {
  if (IsReady(x, dtype)) return x;
  if (const std::optional<Tensor> found = ctx.FindCopy(x, dtype)) return *found;
  const Tensor copy = ctx.Scratch(dtype, x.shape);
  CopyInto(ctx, x, copy);
  ctx.KeepCopy(x, copy);
  return copy;
}

Tensor WithContiguousRows(Context& ctx, const Tensor& x, DType dtype) {
  const bool in_place = x.dtype == dtype && IsOnItemBoundaries(x) &&
                        (x.shape.back() == 1 || x.strides[x.rank() - 1] == dtype.bytes);
  return in_place ? x : Dense(ctx, x, dtype);
}

Tensor ViewOrCopy(Context& ctx, const Tensor& x, DType dtype) {
  return ctx.allows_views() && x.dtype == dtype ? x : CopyOf(ctx, x, dtype);
}

Tensor CopyOf(Context& ctx, const Tensor& x, DType dtype) {
  const Tensor out = ctx.Output(dtype, x.shape);
  CopyInto(ctx, x, out);
  return out;
}

}  // namespace opkiln
