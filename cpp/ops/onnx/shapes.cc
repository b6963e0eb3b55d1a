// ONNX's ops that read a shape, or give the same elements another. Nearly all results are views.
#include <algorithm>

#include "ops/axis_order.h"
#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/onnx/settings.h"

namespace opkiln::onnx {
namespace {

Tensors Int64Literal(Context& ctx, Dims shape, Dims values) {
  return Results(ctx, ctx.Literal(DTypeOf(ScalarType::kInt64), shape, [&](std::byte* items) {
    std::ranges::copy(values, reinterpret_cast<int64_t*>(items));
  }));
}

Tensors LowerShape(Context& ctx, const Arguments& args) {
  const auto [start, end] = Unpack<int64_t, int64_t>(args.attrs);
  const Dims shape = args.inputs[0].shape;
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(
        std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank()));
  };
  const Dims part = shape.Slice(bound(start), std::max(bound(start), bound(end)));
  const int64_t length[] = {part.rank()};
  return Int64Literal(ctx, length, part);
}

Tensors LowerSize(Context& ctx, const Arguments& args) {
  const int64_t size[] = {args.inputs[0].size()};
  return Int64Literal(ctx, {nullptr, 0}, size);
}

// The second input gives only its dtype.
Tensors LowerCastLike(Context& ctx, const Arguments& args) {
  const Attr dtype[] = {args.inputs[1].dtype};
  if (args.inputs[1].dtype == args.dtype) return args.inputs.first(1);
  return Lower(ctx, FindOp("astype"), {args.inputs.first(1), dtype, args.dtype});
}

Tensors ReshapeTo(Context& ctx, const Tensor& x, Dims shape) {
  return Results(ctx, Reshaped(ctx, x, ResolveShape(ctx.arena(), x, shape)));
}

Tensors LowerReshape(Context& ctx, const Arguments& args) {
  const auto [allows_zero] = Unpack<bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const std::span<int64_t> shape = ctx.arena().Copy(Integers(ctx, args.inputs[1]).span());
  for (int i = 0; !allows_zero && i < std::min<int64_t>(std::ssize(shape), x.rank()); ++i) {
    if (shape[i] == 0) shape[i] = x.shape[i];
  }
  return ReshapeTo(ctx, x, shape);
}

Tensors LowerFlatten(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<int64_t>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int cut = axis == x.rank() ? x.rank() : NormalizeAxis(axis, x.rank());
  const int64_t shape[] = {x.shape.Slice(0, cut).Product(), x.shape.From(cut).Product()};
  return ReshapeTo(ctx, x, shape);
}

Tensors LowerSqueeze(Context& ctx, const Arguments& args) {
  const Tensor& x = args.inputs[0];
  const Dims axes =
      NormalizeAxes(ctx.arena(), Integers(ctx, args, 1).value_or(Dims(nullptr, 0)), x.rank());
  ArenaList<int64_t> shape;
  for (int i = 0; i < x.rank(); ++i) {
    const bool goes = axes.rank() == 0 ? x.shape[i] == 1 : Contains(axes, i);
    Require<ValueError>(!goes || x.shape[i] == 1, "axis ", i, " of shape ", x.shape,
                        " cannot be squeezed");
    if (!goes) shape.Append(ctx.arena(), x.shape[i]);
  }
  return ReshapeTo(ctx, x, shape.items());
}

Tensors LowerUnsqueeze(Context& ctx, const Arguments& args) {
  const Tensor& x = args.inputs[0];
  const Dims added = Integers(ctx, args.inputs[1]);
  const int rank = x.rank() + added.rank();
  Require<ValueError>(rank <= kMaxRank, "the result would have ", rank,
                      " dimensions; the limit is ", kMaxRank);
  const Dims axes = NormalizeAxes(ctx.arena(), added, rank);
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(rank);
  for (int i = 0, old = 0; i < rank; ++i) shape[i] = Contains(axes, i) ? 1 : x.shape[old++];
  return ReshapeTo(ctx, x, shape);
}

Tensors LowerExpand(Context& ctx, const Arguments& args) {
  const Tensor& x = args.inputs[0];
  const Dims wanted = Integers(ctx, args.inputs[1]);
  CheckedBytes(wanted, x.dtype.bytes);
  const std::optional<Dims> shape = BroadcastShapes(ctx.arena(), x.shape, wanted);
  if (!shape) Fail<ValueError>("shapes ", x.shape, " and ", wanted, " do not broadcast");
  CheckedBytes(*shape, x.dtype.bytes);
  return Results(ctx, BroadcastTo(ctx.arena(), x, *shape).value_or(x));
}

// An operand of Gemm.
Tensors LowerMatrix(Context& ctx, const Arguments& args) {
  const auto [transposed] = Unpack<bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  Require<ValueError>(x.rank() == 2, "an input has shape ", x.shape, "; it must be a matrix");
  return Results(ctx, transposed ? Transpose(ctx, x, std::nullopt, x.dtype) : x);
}

// Gives `x` the trailing axes that make its first axis meet `axis` of the second input. Quantized
// scales broadcast so, as arithmetic did before opset 7. `vectors_only` leaves other ranks alone.
Tensors LowerAlign(Context& ctx, const Arguments& args) {
  const auto [axis, vectors_only] = Unpack<int64_t, bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int rank = args.inputs[1].rank();
  if (vectors_only && (x.rank() != 1 || rank < 2)) return args.inputs.first(1);
  const std::span<int64_t> shape =
      ctx.arena().New<int64_t>(std::max(x.rank(), rank - NormalizeAxis(axis, rank)));
  std::ranges::fill(shape, 1);
  std::ranges::copy(x.shape, shape.begin());
  return ReshapeTo(ctx, x, shape);
}

// The same bits as another dtype of their size.
Tensors LowerBitCast(Context& ctx, const Arguments& args) {
  const auto [dtype] = Unpack<DType>(args.attrs);
  Tensor x = args.inputs[0];
  Require<TypeError>(dtype.bytes == x.dtype.bytes, "the input has dtype ", x.dtype,
                     ", which is not as wide as ", dtype);
  x.dtype = dtype;
  return Results(ctx, x);
}

}  // namespace

std::span<const OpDef> ShapeOps() {
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.shape", LowerShape),         GraphOp("onnx.size", LowerSize),
      GraphOp("onnx.cast_like", LowerCastLike),  GraphOp("onnx.reshape", LowerReshape),
      GraphOp("onnx.flatten", LowerFlatten),     GraphOp("onnx.squeeze", LowerSqueeze),
      GraphOp("onnx.unsqueeze", LowerUnsqueeze), GraphOp("onnx.expand", LowerExpand),
      GraphOp("onnx.matrix", LowerMatrix),       GraphOp("onnx.align", LowerAlign),
      GraphOp("onnx.bit_cast", LowerBitCast),
  };
  return kOps;
}

}  // namespace opkiln::onnx
