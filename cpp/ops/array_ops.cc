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
  const auto [widths, mode, items] = Unpack<Dims, PadMode, std::span<const std::byte>>(args.attrs);
  if (mode != PadMode::kConstant)
    return Results(ctx, PadWithItself(ctx, args.inputs[0], widths, mode, args.dtype));
  const int64_t step = std::ssize(items) > args.dtype.bytes ? args.dtype.bytes : 0;
  const std::span<Margin> margins = ctx.arena().New<Margin>(widths.rank());
  for (int i = 0; i < widths.rank(); ++i) margins[i] = {widths[i], items.data() + i * step};
  return Results(ctx, Pad(ctx, args.inputs[0], margins, args.dtype));
}

Tensors LowerTake(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<std::optional<int64_t>>(args.attrs);
  return Results(ctx, Take(ctx, args.inputs[0], args.inputs[1], axis, args.dtype));
}

Tensors LowerTakeAlongAxis(Context& ctx, const Arguments& args) {
  const auto [axis] = Unpack<std::optional<int64_t>>(args.attrs);
  return Results(ctx, TakeAlongAxis(ctx, args.inputs[0], args.inputs[1], axis, args.dtype));
}

Tensors LowerPadStack(Context& ctx, const Arguments& args) {
  const auto [item, pads_left] = Unpack<std::span<const std::byte>, bool>(args.attrs);
  return Results(ctx, PadStack(ctx, args.inputs, item, pads_left, args.dtype));
}

Tensors LowerAddN(Context& ctx, const Arguments& args) {
  const auto [weights] = Unpack<std::optional<Weights>>(args.attrs);
  return Results(ctx, AddN(ctx, args.inputs, weights, args.dtype));
}

Tensors LowerAddPadded(Context& ctx, const Arguments& args) {
  const auto [channels] = Unpack<std::optional<int64_t>>(args.attrs);
  return Results(ctx, AddPadded(ctx, args.inputs, channels, args.dtype));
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
                                   {"mode", kChoice, "constant edge reflect symmetric wrap"},
                                   {"constant_values", kPadValues},
                                   {"out", kOut}};
  static constexpr Param kTake[] = {
      {"x", kArray}, {"indices", kIndices}, {"axis", kOptionalAxis}, {"out", kOut}};
  static constexpr Param kPadStack[] = {
      {"arrays", kArrays}, {"fill_value", kItem}, {"side", kChoice, "right left"}, {"out", kOut}};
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
      {"take_along_axis", kTake, Promotion::kNone, LowerTakeAlongAxis},
      {"pad_stack", kPadStack, Promotion::kStack, LowerPadStack},
      {"add_n", kAddN, Promotion::kArithmetic, LowerAddN},
      {"add_padded", kAddPadded, Promotion::kArithmetic, LowerAddPadded},
  };
  return kOps;
}

}  // namespace opkiln
