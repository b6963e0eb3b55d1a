// ONNX's ops that cut and join. A cut is a view, and a join keeps its inputs' order of axes.
#include <algorithm>

#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/layout_ops.h"
#include "ops/onnx/settings.h"

namespace opkiln::onnx {
namespace {

// (x, starts, ends, axes, steps)
Tensors LowerSlice(Context& ctx, const Arguments& args) {
  Tensor x = args.inputs[0];
  const Dims starts = Integers(ctx, args.inputs[1]);
  const Dims ends = Integers(ctx, args.inputs[2]);
  const Dims axes = NormalizeAxes(
      ctx.arena(), Integers(ctx, args, 3).value_or(FirstAxes(ctx.arena(), starts.rank())),
      x.rank());
  const std::optional<Dims> steps = Integers(ctx, args, 4);
  Require<ValueError>(ends.rank() == starts.rank() && axes.rank() == starts.rank() &&
                          steps.value_or(starts).rank() == starts.rank(),
                      "starts is ", starts, "; ends, axes and steps must be as long");
  for (int i = 0; i < axes.rank(); ++i) {
    const int64_t length = x.shape[static_cast<int>(axes[i])];
    if (steps) Require<ValueError>((*steps)[i] != 0, "steps is ", *steps, "; a step cannot be 0");
    if (length == 0) continue;
    const int64_t step = steps ? std::clamp((*steps)[i], -length, length) : 1;
    const auto index = [&](int64_t given, int64_t least, int64_t most) {
      return std::clamp(given < 0 ? given + length : given, least, most);
    };
    const int64_t last = step > 0 ? length : length - 1;
    const int64_t start = index(starts[i], 0, last);
    const int64_t end = index(ends[i], step > 0 ? 0 : -1, last);
    const int64_t span = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
    x = Sliced(ctx.arena(), x, axes[i], {start, CeilDiv(span, std::abs(step)), step});
  }
  return Results(ctx, x);
}

// (x, sizes). Without sizes, the last piece may be shorter if `is_ragged`.
Tensors LowerSplit(Context& ctx, const Arguments& args) {
  const auto [given_axis, count, is_ragged] = Unpack<int64_t, int64_t, bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int axis = NormalizeAxis(given_axis, x.rank());
  const int64_t total = x.shape[axis];
  Dims sizes = Integers(ctx, args, 1).value_or(Dims(nullptr, 0));
  if (sizes.rank() == 0) {
    const std::span<int64_t> even = ctx.arena().New<int64_t>(count);
    std::ranges::fill(even, CeilDiv(total, count));
    if (is_ragged) even.back() = total - even[0] * (count - 1);
    sizes = even;
  }
  const auto require = [&](bool fits) {
    Require<ValueError>(fits, "an axis of length ", total, " cannot be split into ", count,
                        " parts of ", sizes);
  };
  require(sizes.rank() == count);
  const std::span<Tensor> pieces = ctx.arena().New<Tensor>(count);
  int64_t start = 0;
  for (int i = 0; i < count; start += sizes[i++]) {
    require(sizes[i] >= 0 && sizes[i] <= total - start);
    pieces[i] = Sliced(ctx.arena(), x, axis, {start, sizes[i]});
  }
  require(start == total);
  return pieces;
}

Tensors LowerConcat(Context& ctx, const Arguments& args) {
  const auto [given_axis] = Unpack<int64_t>(args.attrs);
  const int rank = args.inputs[0].rank();
  const int axis = NormalizeAxis(given_axis, rank);
  // As in ONNX Runtime and PyTorch, a part that adds nothing need not fit the others.
  std::span<Tensor> parts = ctx.arena().Copy(args.inputs);
  const auto adds_nothing = [&](const Tensor& x) { return x.rank() == rank && x.shape[axis] == 0; };
  if (!std::ranges::all_of(parts, adds_nothing))
    parts = parts.first(parts.size() - std::ranges::remove_if(parts, adds_nothing).size());
  if (parts.size() == 1) return parts;
  const Dims first = parts[0].shape;
  const AxisOrder order(ctx.arena(), parts, rank);
  for (Tensor& x : parts) {
    Require<ValueError>(x.rank() == rank && first.rank() == rank &&
                            x.shape.Slice(0, axis) == first.Slice(0, axis) &&
                            x.shape.From(axis + 1) == first.From(axis + 1),
                        "shapes ", first, " and ", x.shape, " cannot be joined along axis ", axis);
    x = order.ToMemory(x);
  }
  return Results(ctx, order.FromMemory(Concat(ctx, parts, order.PositionOf(axis), args.dtype)));
}

Tensors LowerTile(Context& ctx, const Arguments& args) {
  const Tensor& x = args.inputs[0];
  const Dims repeats = Integers(ctx, args.inputs[1]);
  Require<ValueError>(repeats.rank() == x.rank(), "repeats is ", repeats,
                      ", but the input has shape ", x.shape);
  if (std::ranges::count(repeats, 1) == x.rank()) return args.inputs.first(1);
  const AxisOrder order(ctx.arena(), One(x), x.rank());
  return Results(ctx,
                 order.FromMemory(Tile(ctx, order.ToMemory(x), order.ToMemory(repeats), x.dtype)));
}

// The negative pads.
Tensor Cropped(Arena& arena, Tensor x, Dims pads, Dims axes) {
  for (int i = 0; i < axes.rank(); ++i) {
    const int64_t length = x.shape[static_cast<int>(axes[i])];
    const int64_t before = std::min<int64_t>(pads[i], 0);
    const int64_t after = std::min<int64_t>(pads[axes.rank() + i], 0);
    Require<ValueError>(length + before >= 0 && length + before + after >= 0, "pads is ", pads,
                        ", which removes more than all of axis ", axes[i]);
    x = Sliced(arena, x, axes[i], {-before, length + before + after});
  }
  return x;
}

// (x, pads, value, axes). A negative amount crops.
Tensors LowerPad(Context& ctx, const Arguments& args) {
  Arena& arena = ctx.arena();
  Tensor x = args.inputs[0];
  const Dims pads = Integers(ctx, args.inputs[1]);
  const Dims axes =
      NormalizeAxes(arena, Integers(ctx, args, 3).value_or(FirstAxes(arena, x.rank())), x.rank());
  Require<ValueError>(pads.rank() == 2 * axes.rank(), "pads is ", pads,
                      "; it must have two entries for each of axes ", axes);
  const std::byte* item = arena.Zeros(x.dtype.bytes).data();
  if (const Tensor* value = args.Optional(2); value != nullptr && value->size() > 0) {
    Require<TypeError>(value->dtype == x.dtype, "the inputs have different dtypes: ", x.dtype, ", ",
                       value->dtype);
    item = OnlyItem(ctx, *value).data();
  }

  const auto [mode] = Unpack<PadMode>(args.attrs);
  if (mode != PadMode::kConstant) x = Cropped(arena, x, pads, axes);
  if (std::ranges::any_of(pads, [](int64_t amount) { return amount > 0; })) {
    const AxisOrder order(arena, One(x), x.rank());
    const std::span<Margin> margins = arena.New<Margin>(2 * static_cast<size_t>(x.rank()));
    std::ranges::fill(margins, Margin{0, item});
    for (int i = 0; i < pads.rank(); ++i) {
      const int position = order.PositionOf(static_cast<int>(axes[i % axes.rank()]));
      margins[2 * position + i / axes.rank()].width = std::max<int64_t>(pads[i], 0);
    }
    const std::span<int64_t> widths = arena.New<int64_t>(margins.size());
    std::ranges::transform(margins, widths.begin(), &Margin::width);
    x = order.FromMemory(mode == PadMode::kConstant
                             ? Pad(ctx, order.ToMemory(x), margins, x.dtype)
                             : PadWithItself(ctx, order.ToMemory(x), widths, mode, x.dtype));
  }
  if (mode == PadMode::kConstant) x = Cropped(arena, x, pads, axes);
  return Results(ctx, x);
}

// One known index takes a view, as in shape[0].
Tensors LowerGather(Context& ctx, const Arguments& args) {
  const auto [given_axis] = Unpack<int64_t>(args.attrs);
  const Tensor& x = args.inputs[0];
  const Tensor& indices = args.inputs[1];
  const int axis = NormalizeAxis(given_axis, x.rank());
  if (indices.rank() == 0 && IsInteger(indices.dtype) && ctx.Peek(indices) != nullptr) {
    const int64_t index = Integers(ctx, indices)[0];
    if (const int64_t length = x.shape[axis]; index >= -length && index < length) {
      const std::span<int64_t> shape = ctx.arena().Copy(x.shape.From(1).span());
      std::ranges::copy(x.shape.Slice(0, axis), shape.begin());
      const Tensor row = Sliced(ctx.arena(), x, axis, {index < 0 ? index + length : index, 1});
      return Results(ctx, Reshaped(ctx, row, shape));
    }
  }
  return Results(ctx, Take(ctx, x, indices, axis, x.dtype));
}

}  // namespace

std::span<const OpDef> MovementOps() {
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.slice", LowerSlice),   GraphOp("onnx.split", LowerSplit),
      GraphOp("onnx.concat", LowerConcat), GraphOp("onnx.tile", LowerTile),
      GraphOp("onnx.pad", LowerPad),       GraphOp("onnx.take", LowerGather),
  };
  return kOps;
}

}  // namespace opkiln::onnx
