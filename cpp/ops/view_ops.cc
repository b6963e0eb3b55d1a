// The ops that only give an array other strides. In a graph they cost nothing.
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/op.h"

namespace opkiln {
namespace {

Tensors LowerFlip(Context& ctx, const Arguments& args) {
  const auto [given] = Unpack<std::optional<Dims>>(args.attrs);
  Arena& arena = ctx.arena();
  Tensor x = args.inputs[0];
  for (const int64_t axis :
       given ? NormalizeAxes(arena, *given, x.rank(), "axis") : FirstAxes(arena, x.rank())) {
    const int64_t length = x.shape[static_cast<int>(axis)];
    x = Sliced(arena, x, axis, {length - 1, length, -1});
  }
  return Results(ctx, ViewOrCopy(ctx, x, args.dtype));
}

Tensors LowerBroadcastTo(Context& ctx, const Arguments& args) {
  const auto [shape] = Unpack<Dims>(args.attrs);
  const Tensor& x = args.inputs[0];
  CheckedBytes(shape, args.dtype.bytes);
  const std::optional<Tensor> view = BroadcastTo(ctx.arena(), x, ctx.arena().Copy(shape.span()));
  Require<ValueError>(view && x.rank() <= shape.rank(), "x has shape ", x.shape,
                      ", which does not broadcast to ", shape);
  return Results(ctx, ViewOrCopy(ctx, view.value_or(x), args.dtype));
}

// Outside a graph, the bindings make the views that these three return.
Tensors LowerReshape(Context& ctx, const Arguments& args) {
  const auto [shape] = Unpack<Dims>(args.attrs);
  const Tensor& x = args.inputs[0];
  return Results(ctx, Reshaped(ctx, x, ResolveShape(ctx.arena(), x, shape)));
}

Tensors LowerPermute(Context& ctx, const Arguments& args) {
  const auto [axes] = Unpack<Dims>(args.attrs);
  return Results(ctx, Permuted(ctx.arena(), args.inputs[0], axes));
}

// The attr has the three numbers of a Slice for each axis.
Tensors LowerSlices(Context& ctx, const Arguments& args) {
  const auto [slices] = Unpack<Dims>(args.attrs);
  Tensor x = args.inputs[0];
  for (int i = 0; i < slices.rank(); i += 3)
    x = Sliced(ctx.arena(), x, i / 3, {slices[i], slices[i + 1], slices[i + 2]});
  return Results(ctx, x);
}

// x[index], for when one array is given in place of a sequence of them.
Tensors LowerItem(Context& ctx, const Arguments& args) {
  const auto [index] = Unpack<int64_t>(args.attrs);
  const Tensor& x = args.inputs[0];
  return Results(ctx, x.View(x.shape.From(1), x.strides + 1, index * x.strides[0]));
}

}  // namespace

std::span<const OpDef> ViewOps() {
  using enum Kind;
  static constexpr Param kFlip[] = {{"x", kArray}, {"axis", kAxes}, {"out", kOut}};
  static constexpr Param kBroadcast[] = {{"x", kArray}, {"shape", kShape}, {"out", kOut}};
  static constexpr OpDef kOps[] = {
      {"flip", kFlip, Promotion::kNone, LowerFlip},
      {"broadcast_to", kBroadcast, Promotion::kNone, LowerBroadcastTo},
      {"reshape", {}, Promotion::kNone, LowerReshape},
      {"permute", {}, Promotion::kNone, LowerPermute},
      {"slices", {}, Promotion::kNone, LowerSlices},
      {"item", {}, Promotion::kNone, LowerItem},
  };
  return kOps;
}

}  // namespace opkiln
