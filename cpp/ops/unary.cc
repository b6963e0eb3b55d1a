#include <algorithm>

#include "ops/array_ops.h"
#include "ops/blocks.h"
#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {
namespace {

Tensor Unary(Context& ctx, const Tensor& x, UnaryPlan plan, DType dtype) {
  for (const Scalar bound : {plan.low, plan.high}) {
    if (!IsNaN(bound, dtype)) continue;
    const auto item = std::as_bytes(std::span(&bound, 1)).first(dtype.bytes);
    return Fill(ctx, x.shape, ctx.arena().Copy(item), dtype);
  }
  const Tensor out = ctx.Output(dtype, x.shape, InPlace::kSafe);
  if (out.size() == 0) return out;
  const std::span<const double> slopes = plan.slopes;
  if (x.dtype == dtype && !IsDense(x) && slopes.size() <= 1) {
    // A transposed input is quicker to copy by tiles first.
    if (const CopyPlan gather = PlanCopy(ctx.arena(), x, out); !IsTransposition(gather)) {
      plan.count = out.size();
      plan.gather = gather;
      ctx.Launch(plan, One(x), One(out));
      return out;
    }
  }
  ForEachBlock(
      ctx, One(x), out, [&](const Tensor& input) { return IsReady(input, dtype); },
      [&](Tensors in, const Tensor& block) {
        plan.count = block.size();
        if (plan.count < std::ssize(slopes)) {  // The block is part of one row.
          const size_t first = (block.offset - out.offset) / dtype.bytes % slopes.size();
          plan.slopes = slopes.subspan(first, plan.count);
        }
        ctx.Launch(plan, in, One(block));
      });
  return out;
}

}  // namespace

void RequireFloatForSlopes(DType dtype, std::span<const double> slopes) {
  if (IsFloat(dtype)) return;
  for (const double slope : slopes) {
    Require<TypeError>(slope == 0, "x has dtype ", dtype, ", which cannot take an alpha of ", slope,
                       "; cast it to a floating-point type");
  }
}

Tensor Relu(Context& ctx, const Tensor& x, std::span<const double> slopes,
            std::optional<Scalar> high, DType dtype) {
  RequireReal(dtype, "x");
  Require<ValueError>(slopes.size() == 1 || (x.rank() > 0 && std::ssize(slopes) == x.shape.back()),
                      "alpha has ", slopes.size(), " values but x has shape ", x.shape,
                      "; it must have one, or one per index of the last axis");
  RequireFloatForSlopes(dtype, slopes);
  const bool leaky = std::ranges::any_of(slopes, [](double slope) { return slope != 0; });
  return Unary(ctx, x,
               {.op = leaky ? UnaryOp::kLeakyRelu : UnaryOp::kRelu,
                .count = 0,
                .low = Lowest(dtype),
                .high = high.value_or(Highest(dtype)),
                .slopes = slopes.first(leaky ? slopes.size() : 0)},
               dtype);
}

Tensor Clip(Context& ctx, const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high,
            DType dtype) {
  RequireReal(dtype, "x");
  return Unary(ctx, x,
               {.op = UnaryOp::kClip,
                .count = 0,
                .low = low.value_or(Lowest(dtype)),
                .high = high.value_or(Highest(dtype)),
                .slopes = {}},
               dtype);
}

Tensor Curve(Context& ctx, UnaryOp op, const Tensor& x, double slope, double offset, DType dtype) {
  RequireFloat(dtype, "x");
  return Unary(ctx, x,
               {.op = op,
                .count = 0,
                .low = Lowest(dtype),
                .high = Highest(dtype),
                .slopes = ctx.arena().Copy(std::span<const double>(&slope, 1)),
                .offset = offset},
               dtype);
}

}  // namespace opkiln
