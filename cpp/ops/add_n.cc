#include <algorithm>

#include "ops/array_ops.h"
#include "ops/blocks.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// Shorter rows are quicker to gather first than to sum one by one.
constexpr int64_t kMinRowBytes = 128;

void RequireTerms(Tensors arrays, DType dtype) {
  RequireArrays(arrays);
  Require<TypeError>(
      IsNumber(dtype), "arrays have dtype ", dtype,
      "; cast them to integers, floats of up to 64 bits or complex numbers of up to 128");
}

// Describes the arrays as long, evenly spaced rows, such as slices of bigger arrays are.
bool PlanRows(Arena& arena, Tensors arrays, const Tensor& out, AddNPlan& plan) {
  int axis = 0;
  for (const Tensor& x : arrays) {
    if (x.dtype != out.dtype || !IsAligned(x)) return false;
    axis = std::max(axis, FirstDenseAxis(x));
  }
  const int64_t row_length = out.shape.From(axis).Product();
  if (row_length * out.dtype.bytes < kMinRowBytes) return false;

  const std::span<int64_t> strides = arena.New<int64_t>(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::optional<int64_t> stride = RowStride(arrays[i], axis);
    if (!stride || *stride % out.dtype.bytes != 0) return false;
    strides[i] = *stride;
  }
  plan.row_count = out.size() / row_length;
  plan.row_length = row_length;
  plan.row_strides = strides;
  return true;
}

}  // namespace

Tensor AddN(Context& ctx, Tensors arrays, const std::optional<Weights>& weights, DType dtype) {
  RequireTerms(arrays, dtype);
  const Dims shape = arrays[0].shape;
  bool ready = true;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Tensor& x = arrays[i];
    if (i > 0 && SharesLayout(x, arrays[i - 1])) {
      ready = ready && IsAligned(x);
      continue;
    }
    Require<ValueError>(x.shape == shape, "arrays[", i, "] has shape ", x.shape,
                        " but arrays[0] has shape ", shape);
    ready = ready && IsReady(x, dtype);
  }

  AddNPlan plan{};
  if (weights) {
    Require<TypeError>(!IsInteger(dtype), "arrays have dtype ", dtype,
                       ", which cannot take weights; cast them to a floating-point type");
    Require<TypeError>(weights->imaginary.empty() || IsComplex(dtype),
                       "weights are complex but arrays have dtype ", dtype);
    Require<ValueError>(weights->real.size() == arrays.size(), "weights has ", weights->real.size(),
                        " numbers but there are ", arrays.size(), " arrays");
    plan.weights = weights->real;
    plan.imaginary_weights = weights->imaginary;
  }

  const Tensor out = ctx.Output(dtype, shape, InPlace::kSafe);
  if (out.size() == 0) return out;
  const auto launch_dense = [&](Tensors inputs, const Tensor& sum) {
    plan.row_count = 1;
    plan.row_length = sum.size();
    ctx.Launch(plan, inputs, One(sum));
  };
  if (ready) {
    launch_dense(arrays, out);
  } else if (PlanRows(ctx.arena(), arrays, out, plan)) {
    ctx.Launch(plan, arrays, One(out));
  } else {
    ForEachBlock(
        ctx, arrays, out,
        [&](size_t i) { return IsReady(arrays[i], dtype) ? std::nullopt : std::optional(dtype); },
        launch_dense);
  }
  return out;
}

Tensor AddPadded(Context& ctx, Tensors arrays, std::optional<int64_t> channels, DType dtype) {
  RequireTerms(arrays, dtype);
  const Dims first = arrays[0].shape;
  Require<ValueError>(first.rank() > 0, "arrays[0] has shape (), and so no channels");
  const int last = first.rank() - 1;
  const std::span<int64_t> lengths = ctx.arena().New<int64_t>(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Dims shape = arrays[i].shape;
    Require<ValueError>(
        shape.rank() == first.rank() && shape.Slice(0, last) == first.Slice(0, last), "arrays[", i,
        "] has shape ", shape, " but arrays[0] has shape ", first,
        "; they may differ only on the last axis");
    lengths[i] = shape[last];
    Require<ValueError>(lengths[i] <= channels.value_or(lengths[i]), "channels is ",
                        channels.value_or(0), " but arrays[", i, "] has shape ", shape);
  }
  const std::span<int64_t> shape = ctx.arena().Copy(first.span());
  shape[last] = channels.value_or(std::ranges::max(lengths));
  if (std::ranges::min(lengths) == shape[last]) return AddN(ctx, arrays, std::nullopt, dtype);

  const Tensor out = ctx.Output(dtype, shape, InPlace::kSafe);
  if (out.size() == 0) return out;
  const std::span<Tensor> dense = ctx.arena().Copy(arrays);
  for (Tensor& x : dense) x = Dense(ctx, x, dtype);
  AddNPlan plan{};
  plan.row_count = first.Slice(0, last).Product();
  plan.row_length = shape[last];
  plan.row_lengths = lengths;
  ctx.Launch(plan, dense, One(out));
  return out;
}

}  // namespace opkiln
