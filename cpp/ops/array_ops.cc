// The table's entries for the ops that join, cut and rearrange arrays, and for sums of many.
#include "ops/array_ops.h"

#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/op.h"

namespace opkiln {
namespace {

Tensors LowerConcat(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<std::optional<int64_t>>(args.attrs);
  return Results(ctx, Concat(ctx, args.inputs, axis, args.dtype));
}

Tensors LowerStack(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<int64_t>(args.attrs);
  return Results(ctx, Stack(ctx, args.inputs, axis, args.dtype));
}

Tensors LowerSplit(Context& ctx, const Arguments& args) {
  const auto [cuts, axis] = Unpack<std::optional<Dims>, int64_t>(args.attrs);
  if (cuts) return SplitAt(ctx, args.inputs[0], cuts->span(), axis, args.dtype);
  return SplitEvenly(ctx, args.inputs[0], std::get<int64_t>(args.attrs[0]), axis, args.dtype);
}

Tensors LowerTile(Context& ctx, const Arguments& args) {
  const auto [reps] = Unpack<Dims>(args.attrs);
  return Results(ctx, Tile(ctx, args.inputs[0], reps, args.dtype));
}

Tensors LowerTranspose(Context& ctx, const Arguments& args) {
  const auto [axes] = Unpack<std::optional<Dims>>(args.attrs);
  return Results(ctx, Transpose(ctx, args.inputs[0], axes, args.dtype));
}

Tensors LowerPad(Context& ctx, const Arguments& args) {
  const auto [widths, mode, items] =
      Unpack<Dims, std::monostate, std::span<const std::byte>>(args.attrs);
  const int64_t step = std::ssize(items) > args.dtype.bytes ? args.dtype.bytes : 0;
  const std::span<Margin> margins = ctx.arena().New<Margin>(widths.rank());
  for (int i = 0; i < widths.rank(); ++i) margins[i] = {widths[i], items.data() + i * step};
  return Results(ctx, Pad(ctx, args.inputs[0], margins, args.dtype));
}

Tensors LowerTake(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<std::optional<int64_t>>(args.attrs);
  return Results(ctx, Take(ctx, args.inputs[0], args.inputs[1], axis, args.dtype));
}

Tensors LowerAddN(Context& ctx, const Arguments& args) {
  const auto [weights] = Unpack<std::optional<Weights>>(args.attrs);
  return Results(ctx, AddN(ctx, args.inputs, weights, args.dtype));
}

Tensors LowerAddPadded(Context& ctx, const Arguments& args) {
  const auto [channels] = Unpack<std::optional<int64_t>>(args.attrs);
  return Results(ctx, AddPadded(ctx, args.inputs, channels, args.dtype));
}

// Outside a graph, the bindings make the view that reshape returns.
Tensors LowerReshape(Context& ctx, const Arguments& args) {
  const auto [shape] = Unpack<Dims>(args.attrs);
  const Tensor& x = args.inputs[0];
  return Results(ctx, Reshaped(ctx, x, ResolveShape(ctx.arena(), x, shape)));
}

// x[index], for when one array is given in place of a sequence of them.
Tensors LowerItem(Context& ctx, const Arguments& args) {
  const auto [index] = Unpack<int64_t>(args.attrs);
  const Tensor& x = args.inputs[0];
  return Results(ctx, x.View(x.shape.From(1), x.strides + 1, index * x.strides[0]));
}

}  // namespace

std::span<const OpDef> ArrayOps() {
  using enum Kind;
  static constexpr Param kConcat[] = {
      {"arrays", kArrays}, {"axis", kOptionalAxis}, {"out", kOut}, {"dtype", kResultDType}};
  static constexpr Param kStack[] = {
      {"arrays", kArrays}, {"axis", kAxis}, {"out", kOut}, {"dtype", kResultDType}};
  static constexpr Param kSplit[] = {
      {"x", kArray}, {"indices_or_sections", kCuts}, {"axis", kAxis}};
  static constexpr Param kTile[] = {{"x", kArray}, {"reps", kShape}, {"out", kOut}};
  static constexpr Param kTranspose[] = {{"x", kArray}, {"axes", kAxes}, {"out", kOut}};
  static constexpr Param kPad[] = {{"x", kArray},
                                   {"pad_width", kPadWidths},
                                   {"mode", kPadMode},
                                   {"constant_values", kPadValues},
                                   {"out", kOut}};
  static constexpr Param kTake[] = {
      {"x", kArray}, {"indices", kIndices}, {"axis", kOptionalAxis}, {"out", kOut}};
  static constexpr Param kAddN[] = {{"arrays", kArrays}, {"weights", kWeights}, {"out", kOut}};
  static constexpr Param kAddPadded[] = {
      {"arrays", kArrays}, {"channels", kOptionalInt}, {"out", kOut}};

  static constexpr OpDef kOps[] = {
      {"concat", kConcat, Promotion::kConcat, LowerConcat},
      {"stack", kStack, Promotion::kStack, LowerStack},
      {.name = "split", .params = kSplit, .lower = LowerSplit, .returns_list = true},
      {"tile", kTile, Promotion::kNone, LowerTile},
      {"transpose", kTranspose, Promotion::kNone, LowerTranspose},
      {"pad", kPad, Promotion::kNone, LowerPad},
      {"take", kTake, Promotion::kNone, LowerTake},
      {"add_n", kAddN, Promotion::kArithmetic, LowerAddN},
      {"add_padded", kAddPadded, Promotion::kArithmetic, LowerAddPadded},
      {"reshape", {}, Promotion::kNone, LowerReshape},
      {"item", {}, Promotion::kNone, LowerItem},
  };
  return kOps;
}

}  // namespace opkiln
