#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {

Tensor Softmax(Context& ctx, const Tensor& x, int64_t axis, DType dtype) {
  RequireFloat(dtype, "x");
  const int dim = NormalizeAxis(axis, x.rank());
  const Tensor out = ctx.Output(dtype, x.shape, InPlace::kSafe);
  if (out.size() == 0) return out;

  // The kernel works in place, so the result serves as the dense copy.
  const bool ready = IsReady(x, dtype);
  if (!ready) CopyInto(ctx, x, out);
  ctx.Launch(SoftmaxPlan{.outer = x.shape.Slice(0, dim).Product(),
                         .length = x.shape[dim],
                         .inner = x.shape.From(dim + 1).Product()},
             One(ready ? x : out), One(out));
  return out;
}

}  // namespace opkiln
