#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {

Tensors Pool(Context& ctx, const Tensor& x, PoolKind kind, Pair size, const Sliding& sliding,
             DType dtype) {
  PoolPlan plan{.window = {}, .kind = kind};
  (plan.is_average() ? RequireFloat : RequireReal)(dtype, "x");
  RequireImages(x);
  plan.window = MakeWindow(x, size, "window", sliding);
  RequireInputInEachWindow(plan.window);

  const Dims shape = OutputShape(ctx.arena(), plan.window, plan.window.channels);
  Tensor outputs[2] = {ctx.Output(dtype, shape)};
  size_t count = 1;
  if (kind == PoolKind::kMaxAndIndices) {
    outputs[count++] = ctx.Output(DTypeOf(ScalarType::kInt64), shape);
  }
  plan.window = ForKernels(plan.window);
  if (outputs[0].size() > 0) ctx.Launch(plan, One(Dense(ctx, x, dtype)), {outputs, count});
  return ctx.arena().Copy(Tensors(outputs, count));
}

}  // namespace opkiln
