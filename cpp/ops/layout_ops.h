// Ops that rearrange one array.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "kernels/context.h"

namespace opkiln {

// `shape` with its -1, if it has one, worked out from the size of `x`.
Dims ResolveShape(Arena& arena, const Tensor& x, Dims shape);
// Nothing if no strides give that shape.
std::optional<Tensor> ReshapedView(Arena& arena, const Tensor& x, Dims shape);
Tensor ReshapedCopy(Context& ctx, const Tensor& x, Dims shape, DType dtype);
// A view if there is one, and else a view of a copy in scratch, with as much of the order of the
// axes in memory as can be kept. `shape` has the size of `x`.
Tensor Reshaped(Context& ctx, const Tensor& x, Dims shape);

// Without `axes`, they are reversed.
Tensor Transpose(Context& ctx, const Tensor& x, std::optional<Dims> axes, DType dtype);

// One end of an axis.
struct Margin {
  int64_t width;
  const std::byte* item;  // One element of the result's dtype, on the host.
};
// Two margins per axis. Those of later axes take the corners.
Tensor Pad(Context& ctx, const Tensor& x, std::span<const Margin> margins, DType dtype);

enum class PadMode : uint8_t { kConstant, kEdge, kReflect, kSymmetric, kWrap };
// For the modes but the first. There are two widths per axis.
Tensor PadWithItself(Context& ctx, const Tensor& x, Dims widths, PadMode mode, DType dtype);
Dims PaddedShape(Arena& arena, const Tensor& x, Dims widths);

}  // namespace opkiln
