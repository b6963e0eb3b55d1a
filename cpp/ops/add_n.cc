#include <algorithm>

#include "ops/array_ops.h"
#include "ops/blocks.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// Shorter rows are quicker to gather first than to sum one by one.
constexpr int64_t kMinRowBytes = 128;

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
  Require<ValueError>(!arrays.empty(), "arrays is empty; it needs at least one array");
  Require<TypeError>(IsNumber(dtype), "arrays have dtype ", dtype,
                     "; cast them to an integer, floating-point or complex type");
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
        ctx, arrays, out, [&](const Tensor& x) { return IsReady(x, dtype); }, launch_dense);
  }
  return out;
}

}  // namespace opkiln
