// The array ops. Each takes the result's `dtype`, which the bindings have found by NumPy's
// promotion rules, and converts the inputs that have another.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "ops/op.h"

namespace opkiln {

inline void RequireArrays(Tensors arrays) {
  Require<ValueError>(!arrays.empty(), "arrays is empty; it needs at least one array");
}

// Copies the arrays side by side into `out`. The axes before `axis` are common and count rows.
void JoinInto(Context& ctx, Tensors arrays, int axis, const Tensor& out);

// Without an axis, the inputs are flattened.
Tensor Concat(Context& ctx, Tensors arrays, std::optional<int64_t> axis, DType dtype);
Tensor Stack(Context& ctx, Tensors arrays, int64_t axis, DType dtype);

// Where each shape starts along `axis` of the joined array. Normalises `axis`.
std::span<int64_t> ConcatOffsets(Arena& arena, std::span<const Dims> shapes, int64_t& axis);

Tensors SplitEvenly(Context& ctx, const Tensor& x, int64_t sections, int64_t axis, DType dtype);
Tensors SplitAt(Context& ctx, const Tensor& x, std::span<const int64_t> indices, int64_t axis,
                DType dtype);

// `item` is one element of `dtype`.
Tensor Fill(Context& ctx, Dims shape, std::span<const std::byte> item, DType dtype);
Tensor FillBroadcast(Context& ctx, Dims shape, const Tensor& value, DType dtype);

Tensor Tile(Context& ctx, const Tensor& x, Dims reps, DType dtype);

// Without an axis, `x` is flattened.
Tensor Take(Context& ctx, const Tensor& x, const Tensor& indices, std::optional<int64_t> axis,
            DType dtype);

Tensor TakeAlongAxis(Context& ctx, const Tensor& x, const Tensor& indices,
                     std::optional<int64_t> axis, DType dtype);

// Stacks the arrays, each padded with `item` to the largest along each axis.
Tensor PadStack(Context& ctx, Tensors arrays, std::span<const std::byte> item, bool pads_left,
                DType dtype);

Tensor AddN(Context& ctx, Tensors arrays, const std::optional<Weights>& weights, DType dtype);
Tensor AddPadded(Context& ctx, Tensors arrays, std::optional<int64_t> channels, DType dtype);

}  // namespace opkiln
