#include "ops/array_ops.h"
#include "ops/copy.h"

namespace opkiln {

Tensor Fill(Context& ctx, Dims shape, std::span<const std::byte> item, DType dtype) {
  const Tensor out = ctx.Output(dtype, shape);
  if (out.bytes() > 0) ctx.Launch(FillPlan{.item = item, .count = out.size()}, {}, One(out));
  return out;
}

Tensor FillBroadcast(Context& ctx, Dims shape, const Tensor& value, DType dtype) {
  CheckedBytes(shape, dtype.bytes);
  // As in an assignment, the value may have extra leading axes of size 1.
  int extra = 0;
  while (value.rank() - extra > shape.rank() && value.shape[extra] == 1) ++extra;
  const std::optional<Tensor> repeated =
      BroadcastTo(ctx.arena(), value.View(value.shape.From(extra), value.strides + extra), shape);
  if (!repeated) {
    Fail<ValueError>("fill_value has shape ", value.shape, ", which does not broadcast to ", shape);
  }
  return CopyOf(ctx, *repeated, dtype);
}

}  // namespace opkiln
