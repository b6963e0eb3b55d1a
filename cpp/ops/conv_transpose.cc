// A transposed convolution as ordinary ones. With a stride of 2, the even and the odd outputs along
// an axis each meet every other tap. So each of those phases is a convolution with half the window,
// and nothing is multiplied by an inserted zero.
#include <numeric>

#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/product.h"

namespace opkiln {
namespace {

// Along one axis: the outputs that meet the same taps, and the convolution that gives them.
struct Phase {
  Slice outputs;
  Slice taps;  // From the last to the first.
  Slice inputs;
  int64_t dilation;
  int64_t before;
  int64_t after;
};

struct TransposedAxis {
  int64_t input;
  int64_t output;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t cropped;  // From the start of the output.

  // Taps this far apart meet the same outputs.
  int64_t period() const { return stride / std::gcd(stride, dilation); }
  int64_t phase_count() const { return std::min(period(), size); }

  // Input i reaches output i * stride + tap * dilation - cropped. Nothing if none is in the result.
  std::optional<Phase> PhaseOf(int64_t first_tap) const {
    const int64_t count = CeilDiv(size - first_tap, period());
    const int64_t last_tap = first_tap + (count - 1) * period();
    const int64_t reached = last_tap * dilation - cropped;
    const int64_t first_output = (reached % stride + stride) % stride;
    if (first_output >= output) return std::nullopt;
    const int64_t outputs = CeilDiv(output - first_output, stride);
    const int64_t step = dilation / std::gcd(stride, dilation);
    const int64_t start = (first_output - reached) / stride;
    const int64_t end = start + outputs + (count - 1) * step;
    const int64_t first_input = std::max<int64_t>(start, 0);
    const int64_t last_input = std::min(end, input);
    if (first_input >= last_input) return std::nullopt;
    return Phase{.outputs = {first_output, outputs, stride},
                 .taps = {last_tap, count, -period()},
                 .inputs = {first_input, last_input - first_input, 1},
                 .dilation = step,
                 .before = first_input - start,
                 .after = end - last_input};
  }

  bool ReachesEveryOutput() const {
    for (int64_t tap = 0; tap < phase_count(); ++tap) {
      if (!PhaseOf(tap)) return false;
    }
    return phase_count() == stride;
  }
};

TransposedAxis MakeTransposedAxis(int64_t input, int64_t size, const Sliding& sliding, Pair extra,
                                  int i) {
  const int64_t stride = sliding.stride[i];
  const int64_t dilation = sliding.dilation[i];
  const auto require = [](bool fits, const char* name, const Pair& pair, const char* rule) {
    Require<ValueError>(fits, name, " is ", Dims(pair.data(), 2), "; it must be ", rule);
  };
  require(stride > 0, "stride", sliding.stride, "positive");
  require(dilation > 0, "dilation", sliding.dilation, "positive");
  require(extra[i] >= 0 && extra[i] < std::max(stride, dilation), "output_padding", extra,
          "at least 0, and less than the stride or the dilation");
  const int64_t before = sliding.padding.before[i];
  const int64_t after = sliding.padding.after[i];
  require(before >= 0 && after >= 0, "padding", {before, after}, "at least 0");
  const __int128 whole =
      __int128{input - 1} * stride + __int128{size - 1} * dilation + 1 + extra[i];
  const __int128 output = whole - before - after;
  const char* side = i == 0 ? "height" : "width";
  Require<ValueError>(whole < int64_t{1} << 61 && stride < int64_t{1} << 61, "a stride of ", stride,
                      " and a dilation of ", dilation, " make the result's ", side, " too large");
  Require<ValueError>(output > 0, "padding is ", Dims(Pair{before, after}.data(), 2), " along the ",
                      side, ", which leaves none of the result's ", static_cast<int64_t>(whole));
  return {input, static_cast<int64_t>(output), size, stride, dilation, before};
}

// From (height, width, channels, filters / groups) to a convolution's (height, width,
// channels / groups, filters).
Tensor AsConvWeights(Context& ctx, const Tensor& weights, int64_t groups) {
  const Dims given = weights.shape;
  const int64_t split[] = {given[0], given[1], groups, given[2] / groups, given[3]};
  constexpr int64_t kGroupsWithFilters[] = {0, 1, 3, 2, 4};
  const int64_t joined[] = {given[0], given[1], given[2] / groups, groups * given[3]};
  return Reshaped(ctx, Permuted(ctx.arena(), Reshaped(ctx, weights, split), kGroupsWithFilters),
                  joined);
}

}  // namespace

Tensor ConvTranspose(Context& ctx, const Product& product, const Sliding& sliding,
                     Pair output_padding, int64_t groups) {
  Arena& arena = ctx.arena();
  const Tensor& x = product.operands[0];
  const Dims filter = product.operands[1].shape;
  RequireFloat(product.dtype, "x with its weights");
  RequireImages(x);
  Require<ValueError>(filter.rank() == 4 && filter[0] > 0 && filter[1] > 0, "weights has shape ",
                      filter, "; it must be (height, width, channels, filters / groups)");
  Require<ValueError>(filter[2] == x.shape[3], "weights has shape ", filter, ", for ", filter[2],
                      " channels, but x has shape ", x.shape);
  Require<ValueError>(
      groups > 0 && x.shape[3] % groups == 0 && groups <= std::max<int64_t>(x.shape[3], 1),
      "groups is ", groups, "; it must divide the ", x.shape[3], " channels of x");
  Require<ValueError>(x.shape[1] > 0 && x.shape[2] > 0, "x has shape ", x.shape,
                      "; its height and width cannot be 0");
  Require<ValueError>(!sliding.padding.same, "padding is 'same'; give it in numbers");
  RequireBias(product, filter[3] * groups);
  const TransposedAxis rows = MakeTransposedAxis(x.shape[1], filter[0], sliding, output_padding, 0);
  const TransposedAxis columns =
      MakeTransposedAxis(x.shape[2], filter[1], sliding, output_padding, 1);
  const int64_t shape[] = {x.shape[0], rows.output, columns.output, filter[3] * groups};
  const Tensor out = ctx.Output(product.dtype, shape);
  if (out.size() == 0) return out;

  const std::span<Tensor> operands = arena.Copy(product.operands);
  if (x.size() == 0 || !rows.ReachesEveryOutput() || !columns.ReachesEveryOutput()) {
    if (operands.size() > 2) {
      const Tensor bias = Dense(ctx, operands[2], out.dtype);
      CopyInto(ctx, BroadcastTo(arena, bias, out.shape).value_or(bias), out);
    } else {
      ctx.Launch(FillPlan{arena.Zeros(out.dtype.bytes), out.size()}, {}, One(out));
    }
    if (x.size() == 0) return out;
  }
  const Tensor weights = AsConvWeights(ctx, product.operands[1], groups);
  for (int64_t row_tap = 0; row_tap < rows.phase_count(); ++row_tap) {
    const std::optional<Phase> down = rows.PhaseOf(row_tap);
    for (int64_t column_tap = 0; down && column_tap < columns.phase_count(); ++column_tap) {
      const std::optional<Phase> across = columns.PhaseOf(column_tap);
      if (!across) continue;
      operands[0] = Sliced(arena, Sliced(arena, x, 1, down->inputs), 2, across->inputs);
      operands[1] = Sliced(arena, Sliced(arena, weights, 0, down->taps), 1, across->taps);
      const Sliding plain{.stride = {1, 1},
                          .dilation = {down->dilation, across->dilation},
                          .padding = {.before = {down->before, across->before},
                                      .after = {down->after, across->after}}};
      const Tensor target = Sliced(arena, Sliced(arena, out, 1, down->outputs), 2, across->outputs);
      const Tensor sums = IsDense(target) ? target : ctx.Scratch(out.dtype, target.shape);
      ConvInto(ctx, {operands, product.dtype}, plain, groups, sums);
      if (!IsDense(target)) CopyInto(ctx, sums, target);
    }
  }
  return out;
}

}  // namespace opkiln
