#pragma once

#include <vector>

#include "ops/network_ops.h"

namespace opkiln {

// The weight of an input at a distance from an output. `a` is the parameter of Keys's cubic.
inline double FilterWeight(Interpolation method, double a, double d) {
  if (method == Interpolation::kLinear) return std::max(1 - d, 0.0);
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

// Makes each index of an axis of `out` a weighted sum of neighbours in `x`. Both are dense, and
// differ along `axis` alone. Taps has
//
//   int64_t most() const;   // Of any output.
//   TapSpan SpanOf(int64_t output) const;
//   void WeightsOf(int64_t output, std::span<double> weights) const;
template <typename Taps>
void Resample(Context& ctx, const Taps& taps, const Tensor& x, int axis, const Tensor& out) {
  const ResamplePlan plan{.outer = x.shape.Slice(0, axis).Product(),
                          .length = x.shape[axis],
                          .count = out.shape[axis],
                          .inner = x.shape.From(axis + 1).Product(),
                          .most_taps = taps.most()};
  const int64_t spans_shape[] = {plan.count, 2};
  const Tensor spans = ctx.Literal(DTypeOf(ScalarType::kInt32), spans_shape, [&](std::byte* items) {
    for (int64_t i = 0; i < plan.count; ++i) reinterpret_cast<TapSpan*>(items)[i] = taps.SpanOf(i);
  });
  const DType real = x.dtype.bytes == 8 ? x.dtype : DTypeOf(ScalarType::kFloat32);
  const int64_t weights_shape[] = {plan.count, plan.most_taps};
  const Tensor weights = ctx.Literal(real, weights_shape, [&](std::byte* items) {
    std::vector<double> row(plan.most_taps);
    for (int64_t i = 0; i < plan.count; ++i) {
      taps.WeightsOf(i, row);
      if (real.bytes == 8) {
        std::ranges::copy(row, reinterpret_cast<double*>(items) + i * plan.most_taps);
      } else {
        std::ranges::copy(row, reinterpret_cast<float*>(items) + i * plan.most_taps);
      }
    }
  });
  const Tensor inputs[] = {x, spans, weights};
  ctx.Launch(plan, inputs, One(out));
}

}  // namespace opkiln
