#include "ops/copy.h"

namespace opkiln {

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

void CopyInto(Context& ctx, const Tensor& src, const Tensor& dst) {
  if (dst.bytes() == 0) return;
  if (src.dtype != dst.dtype) return ctx.Launch(CastPlan{}, One(src), One(dst));
  ctx.Launch(PlanCopy(ctx.arena(), src, dst), One(src), One(dst));
}

Tensor Dense(Context& ctx, const Tensor& x, DType dtype) {
  if (IsReady(x, dtype)) return x;
  const Tensor copy = ctx.Scratch(dtype, x.shape);
  CopyInto(ctx, x, copy);
  return copy;
}

Tensor CopyOf(Context& ctx, const Tensor& x, DType dtype) {
  const Tensor out = ctx.Output(dtype, x.shape);
  CopyInto(ctx, x, out);
  return out;
}

}  // namespace opkiln
