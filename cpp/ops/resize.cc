// Resizing images, with PyTorch's geometry: one pass along each axis.
#include <cmath>

#include "ops/copy.h"
#include "ops/network_ops.h"
#include "ops/resample.h"

namespace opkiln {
namespace {

// The taps of each output along one axis.
class Taps {
 public:
  Taps(const Resizing& how, int64_t input, int64_t output) : how_(how), input_(input) {
    const int64_t lost = how.align_corners ? 1 : 0;
    scale_ =
        output == lost ? 0 : static_cast<double>(input - lost) / static_cast<double>(output - lost);
    stretch_ = how.antialias ? std::max(scale_, 1.0) : 1;
    reach_ = (how.method == Interpolation::kLinear ? 1 : 2) * stretch_;
  }

  int64_t most() const {
    return std::min(static_cast<int64_t>(std::ceil(2 * reach_)) + (how_.antialias ? 1 : 0), input_);
  }

  TapSpan SpanOf(int64_t output) const {
    const Range taps = Unclipped(output);
    const int64_t first = std::clamp<int64_t>(taps.first, 0, input_ - 1);
    const int64_t count = std::clamp<int64_t>(std::min(taps.last, input_) - first, 1, most());
    return {static_cast<int32_t>(first), static_cast<int32_t>(count)};
  }

  // Past the border, antialiasing leaves a tap out. Otherwise it reads the border's pixel.
  void WeightsOf(int64_t output, std::span<double> weights) const {
    std::ranges::fill(weights, 0);
    const TapSpan span = SpanOf(output);
    const Range taps =
        how_.antialias ? Range{span.first, span.first + span.count} : Unclipped(output);
    double total = 0;
    for (int64_t i = taps.first; i < taps.last; ++i) {
      const double distance = std::abs(static_cast<double>(i) - CentreOf(output)) / stretch_;
      // The cubic's parameter is Pillow's or OpenCV's.
      const double weight = FilterWeight(how_.method, how_.antialias ? -0.5 : -0.75, distance);
      weights[std::clamp<int64_t>(i - span.first, 0, span.count - 1)] += weight;
      total += weight;
    }
    for (double& weight : weights) weight /= total;
  }

 private:
  double CentreOf(int64_t output) const {
    const auto position = static_cast<double>(output);
    return how_.align_corners && !how_.antialias ? scale_ * position
                                                 : scale_ * (position + 0.5) - 0.5;
  }
  Range Unclipped(int64_t output) const {
    const auto after = [&](double offset) {
      return static_cast<int64_t>(std::floor(CentreOf(output) + offset)) + 1;
    };
    return {after(-reach_), after(reach_)};
  }

  const Resizing& how_;
  int64_t input_;
  double scale_;
  double stretch_;
  double reach_;
};

// PyTorch rounds the scale and the position to float32, which decides the ties.
int64_t NearestInput(int64_t position, int64_t input, int64_t output) {
  const float scale = static_cast<float>(input) / static_cast<float>(output);
  const auto centre = static_cast<float>((static_cast<double>(position) + 0.5) * scale);
  return std::min(static_cast<int64_t>(centre), input - 1);
}

// One gather of whole pixels.
void PickNearest(Context& ctx, const Tensor& x, int axis, const Tensor& out) {
  const Dims size = out.shape.Slice(axis, axis + 2);
  const int64_t height = x.shape[axis];
  const int64_t width = x.shape[axis + 1];
  const Tensor pixels = ctx.Literal(DTypeOf(ScalarType::kInt64), size, [&](std::byte* items) {
    auto* const first_row = reinterpret_cast<int64_t*>(items);
    for (int64_t i = 0; i < size[1]; ++i) first_row[i] = NearestInput(i, width, size[1]);
    for (int64_t y = size[0] - 1; y >= 0; --y) {
      const int64_t start = NearestInput(y, height, size[0]) * width;
      for (int64_t i = 0; i < size[1]; ++i) first_row[y * size[1] + i] = first_row[i] + start;
    }
  });
  const GatherPlan plan{.outer = x.shape.Slice(0, axis).Product(),
                        .length = height * width,
                        .run_bytes = x.shape.back() * x.dtype.bytes,
                        .count = pixels.size(),
                        .index_type = ScalarType::kInt64,
                        .checks_indices = false};
  const Tensor inputs[] = {x, pixels};
  ctx.Launch(plan, inputs, One(out));
}

}  // namespace

Tensor Resize(Context& ctx, const Tensor& x, Pair size, const Resizing& how, DType dtype) {
  Require<TypeError>(IsFloat(dtype) || dtype.scalar == ScalarType::kUInt8, "x has dtype ", dtype,
                     "; cast it to uint8 or a floating-point type");
  Require<ValueError>(x.rank() == 3 || x.rank() == 4, "x has shape ", x.shape,
                      "; it must be (height, width, channels), or a batch of those");
  const int axis = x.rank() - 3;
  const Dims given = x.shape.Slice(axis, axis + 2);
  Require<ValueError>(std::min(size[0], size[1]) > 0 && std::max(size[0], size[1]) <= INT32_MAX,
                      "size is ", Dims(size.data(), 2), "; both must be from 1 to ", INT32_MAX);
  Require<ValueError>(given.Product() > 0 && std::ranges::max(given) <= INT32_MAX, "x has shape ",
                      x.shape, "; its height and width must be from 1 to ", INT32_MAX);
  const bool picks = how.method == Interpolation::kNearest;
  Require<ValueError>(!picks || !(how.antialias || how.align_corners),
                      "method is 'nearest', which takes neither antialias nor align_corners");
  const std::span<int64_t> shape = ctx.arena().Copy(x.shape.span());
  std::ranges::copy(size, shape.begin() + axis);
  if (Dims(shape) == x.shape) return CopyOf(ctx, x, dtype);
  const Tensor out = ctx.Output(dtype, shape);
  if (out.size() == 0) return out;
  if (picks) {
    PickNearest(ctx, Dense(ctx, x, dtype), axis, out);
    return out;
  }

  // A pass along the width is the slower, so it gets the fewer rows.
  const int first = size[0] < given[0] ? axis : axis + 1;
  const int second = 2 * axis + 1 - first;
  const DType stored = AccumulatorOf(dtype);
  const Tensor target = stored == dtype ? out : ctx.Scratch(stored, shape);
  Tensor source = Dense(ctx, x, stored);
  if (x.shape[first] != shape[first] && x.shape[second] != shape[second]) {
    const std::span<int64_t> halfway = ctx.arena().Copy(x.shape.span());
    halfway[first] = shape[first];
    const Tensor between =
        ctx.Scratch(IsFloat(dtype) ? stored : DTypeOf(ScalarType::kFloat32), halfway);
    Resample(ctx, Taps(how, x.shape[first], shape[first]), source, first, between);
    source = between;
  }
  const int last = source.shape[first] != shape[first] ? first : second;
  Resample(ctx, Taps(how, x.shape[last], shape[last]), source, last, target);
  if (stored != dtype) CopyInto(ctx, target, out);
  return out;
}

}  // namespace opkiln
