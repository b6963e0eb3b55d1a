#include "ops/copy.h"
#include "ops/network_ops.h"
#include "ops/reduce.h"

namespace opkiln {

Tensor Normalize(Context& ctx, Normalization kind, Tensors operands, double epsilon, DType dtype) {
  const Tensor& x = operands[0];
  RequireFloat(dtype, x.dtype == dtype ? "x" : "x with its weight and bias");
  Require<ValueError>(x.rank() > 0, "x has shape (); it must have an axis to normalise");
  Require<ValueError>(epsilon >= 0, "eps is ", epsilon, "; it cannot be negative");
  const auto has = [&](size_t input, const char* name) {
    if (input >= operands.size() || IsAbsent(operands[input])) return false;
    Require<ValueError>(operands[input].shape == x.shape.From(x.rank() - 1), name, " has shape ",
                        operands[input].shape, " but x has shape ", x.shape,
                        "; it must have one value for each index of the last axis");
    return true;
  };
  const bool has_weight = has(1, "weight");
  const bool has_bias = has(2, "bias");
  const Tensor out = ctx.Output(dtype, x.shape);
  if (out.size() == 0) return out;

  // The kernel works in place, so the result serves as the dense copy.
  const bool ready = IsReady(x, dtype);
  if (!ready) CopyInto(ctx, x, out);
  Tensor inputs[3] = {ready ? x : out};
  size_t count = 1;
  for (const Tensor& row : operands.subspan(1)) {
    if (!IsAbsent(row)) inputs[count++] = Dense(ctx, row, dtype);
  }
  const NormalizePlan plan{.kind = kind,
                           .rows = x.size() / x.shape.back(),
                           .length = x.shape.back(),
                           .epsilon = epsilon,
                           .has_weight = has_weight,
                           .has_bias = has_bias};
  ctx.Launch(plan, {inputs, count}, One(out));
  return out;
}

Tensor LogSoftmax(Context& ctx, const Tensor& x, int64_t axis, DType dtype) {
  RequireFloat(dtype, "x");
  const int64_t axes[] = {NormalizeAxis(axis, x.rank())};
  // A short row does not fill a vector. A huge one would stay on one thread or work-group.
  constexpr int64_t kHugeRow = 1 << 19;
  if (axes[0] + 1 == x.rank() && x.shape.back() >= kMinPlainRow && x.shape.back() < kHugeRow)
    return Normalize(ctx, Normalization::kLogSoftmax, One(x), 0, dtype);

  const DType wide = AccumulatorOf(dtype);
  const Dims kept = ReducedShape(ctx.arena(), x.shape, axes, true);
  const Tensor most = ctx.Scratch(wide, kept);
  const Tensor sums = ctx.Scratch(wide, kept);
  const Tensor logs = ctx.Scratch(wide, kept);
  const auto shifted = [&](MapCode& code) {
    const MapValue given = code.Input(x, dtype);
    return code.Apply(Fn::kSubtract, wide.scalar, given, code.Input(most, wide));
  };
  if (x.size() > 0) {
    MapCode for_most(ctx);
    ReduceInto({for_most, for_most.Input(x, dtype), x.shape}, axes, Reduction::kMax, 1, most);
    MapCode for_sums(ctx);
    ReduceInto({for_sums, for_sums.Apply(Fn::kExp, wide.scalar, shifted(for_sums)), x.shape}, axes,
               Reduction::kSum, 1, sums);
    MapCode for_logs(ctx);
    for_logs.LaunchInto(for_logs.Apply(Fn::kLog, wide.scalar, for_logs.Input(sums, wide)), logs);
  }
  MapCode code(ctx);
  const MapValue distance = shifted(code);
  const MapValue result = code.Apply(Fn::kSubtract, wide.scalar, distance, code.Input(logs, wide));
  return code.Launch(code.Cast(result, dtype.scalar), x.shape);
}

}  // namespace opkiln
