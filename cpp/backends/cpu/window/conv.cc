// A convolution as a matrix product of pixels by terms by filters, for each group.
#include "backends/cpu/window/conv.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/gemm.h"

namespace opkiln::cpu {
namespace {

// With fewer channels, a tap is too short a segment, and a whole row of the window makes one.
constexpr int64_t kMinTapChannels = 32;

// The client of Gemm whose row of A is the window of an output pixel. Its pointers go into the
// input, or to zeros for the padding. A segment that crosses the border is gathered.
template <typename T>
class ImageWindows {
 public:
  using Real = Accumulator<T>;

  ImageWindows(const CpuDevice& device, const ConvPlan& plan)
      : simd_(device.matmul().gemm.For<T>()),
        plan_(plan),
        segment_taps_(plan.groups == 1 && plan.window.columns.dilation == 1 &&
                              plan.window.channels < kMinTapChannels
                          ? plan.window.columns.size
                          : 1) {}

  int64_t segment_length() const { return segment_taps_ * plan_.group_channels(); }
  bool gathers() const { return kIsHalf<T> || segment_taps_ > 1; }

  GemmItem ItemAt(int64_t group) const {
    const int64_t filter = group * plan_.group_filters();
    return {.a = group * plan_.group_channels(),
            .b = filter,
            .c = filter,
            .bias = filter,
            .packed = group};
  }

  // A segment is read in place if it can be, and otherwise gathered.
  void FindRows(const T* src, Range pixels, const DepthBlock& depth,
                GemmScratch<Real>& scratch) const {
    const WindowAxis rows = plan_.window.rows;
    const WindowAxis columns = plan_.window.columns;
    const int64_t taps = segment_taps_;
    Real* gathered = scratch.gathered;
    const Real** to = scratch.rows;
    const int64_t first_x = pixels.first % columns.output;
    const int64_t first_y = pixels.first / columns.output % rows.output;
    const int64_t first_image = pixels.first / columns.output / rows.output;

    for (int64_t segment = depth.segment; segment < depth.segment + depth.count; ++segment) {
      const int64_t down = segment * taps / columns.size * rows.dilation;
      const int64_t across = segment * taps % columns.size * columns.dilation;
      int64_t image = first_image;
      int64_t y = first_y;
      for (int64_t left = pixels.size(), x = first_x; left > 0; x = 0) {
        const int64_t count = std::min(left, columns.output - x);
        const int64_t row = rows.Start(y) + down;
        if (row < 0 || row >= rows.input) {
          std::fill_n(to, count, kZeros);
        } else {
          gathered =
              FindInLine(src + (image * rows.input + row) * columns.input * plan_.window.channels,
                         columns.Start(x) + across, depth, {to, to + count}, gathered);
        }
        to += count;
        left -= count;
        if (++y == rows.output) {
          y = 0;
          ++image;
        }
      }
    }
  }

 private:
  // Copies `elements` of the `count` pixels from `column` on, with zeros beyond the line's ends.
  void Gather(const T* line, int64_t column, int64_t count, Range elements, Real* dst) const {
    const auto position = [&](int64_t pixel) {
      const int64_t element = std::clamp<int64_t>(pixel, 0, count) * plan_.window.channels;
      return std::clamp(element, elements.first, elements.last) - elements.first;
    };
    const Range inside{position(-column), position(plan_.window.columns.input - column)};
    if (inside.size() < elements.size()) std::fill_n(dst, elements.size(), Real{0});
    if (inside.size() > 0) {
      simd_.widen(line + (column * plan_.window.channels + elements.first + inside.first),
                  inside.size(), dst + inside.first);
    }
  }

  // Points `sources` at the segments of windows along a line, the first of them at `column`.
  // Returns the end of what it gathered.
  Real* FindInLine(const T* line, int64_t column, const DepthBlock& depth,
                   std::span<const Real*> sources, Real* gathered) const {
    const int64_t width = plan_.window.columns.input;
    const int64_t stride = plan_.window.columns.stride;
    const int64_t taps = segment_taps_;
    const int64_t step = plan_.window.channels;
    // Whole segments that touch or overlap are widened as one stretch.
    if (kIsHalf<T> && stride <= taps && depth.length == taps * step) {
      const int64_t count = (std::ssize(sources) - 1) * stride + taps;
      Gather(line, column, count, {0, count * step}, gathered);
      for (int64_t i = 0; i < std::ssize(sources); ++i) sources[i] = gathered + i * stride * step;
      return gathered + count * step;
    }
    for (int64_t i = 0; i < std::ssize(sources); ++i, column += stride) {
      if constexpr (!kIsHalf<T>) {
        if (column >= 0 && column + taps <= width) [[likely]] {
          sources[i] = line + column * step + depth.start;
          continue;
        }
      }
      sources[i] = kZeros;
      if (column + taps <= 0 || column >= width) continue;
      Gather(line, column, taps, {depth.start, depth.start + depth.length}, gathered);
      sources[i] = gathered;
      gathered += depth.length;
    }
    return gathered;
  }

  alignas(64) static constexpr Real kZeros[kMaxDepth] = {};

  const GemmKernels<T>& simd_;
  const ConvPlan& plan_;
  const int64_t segment_taps_;
};

template <typename Device, typename T>
struct ConvFunctor {
  using Plan = ConvPlan;

  static Packing<T> PackingOf(const Device& device, const Plan& plan) {
    return {device, plan.depth(), plan.group_filters(), plan.groups, plan.weights.half_type};
  }
  static Prepared Prepare(const Device& device, const Plan& plan, const DenseWeights& weights) {
    return PackingOf(device, plan).Pack(weights().get());
  }
  static Prepared Restore(const Device& device, const Plan& plan, const void* packed) {
    return PackingOf(device, plan).Unpack(packed);
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const ImageWindows<T> client(device, plan);
    const GemmShape shape{.batch = plan.groups,
                          .m = plan.pixels(),
                          .n = plan.group_filters(),
                          .k = plan.depth(),
                          .segment_length = client.segment_length(),
                          .ldb = plan.filters,
                          .ldc = plan.pixel_step(),
                          .epilogue = plan.epilogue,
                          .half_type = plan.weights.half_type};
    Gemm<T, ImageWindows<T>>(device, shape, client, io).Run();
  }
};

}  // namespace

void RunDirectConv(const CpuDevice& device, const ConvPlan& plan, const Operands& io) {
  ConvFunctor<CpuDevice, float>()(device, plan, io);
}

void RegisterConv(CpuTable& table) { table.Add<ConvFunctor>("tiles", kFloatTypes); }

}  // namespace opkiln::cpu
