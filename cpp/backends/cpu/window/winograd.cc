// 3x3 convolutions by Winograd's method. A tile of `side` by `side` outputs takes (side + 2)^2
// products a channel and filter, in place of 9 * side^2. Each of those cells is a matrix product of
// its own, of tiles by channels by filters.
#include <atomic>

#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/blocking.h"
#include "backends/cpu/window/conv.h"
#include "backends/cpu/window/rows.h"
#include "core/memory.h"

namespace opkiln::cpu {
namespace {

// The transforms' cost is by the channel and by the filter, and only the products' is by both. This
// bounds the harmonic mean of the two.
constexpr int64_t kMinWinogradChannels = 24;
constexpr int64_t kMaxWinogradChannels = 512;  // Bounds a thread's memory, to 2.5 MiB.
// With fewer, reading the larger weights takes as long as the products saved (ResNet-18, Zen 4).
constexpr int64_t kMinTilesPerSide = 8;
constexpr int64_t kBlockTiles = 30;
// Of channels and filters. The transform of half weights takes up to 8 times their memory.
constexpr int64_t kMaxWidenedPairs = int64_t{128} * 128;

struct WinogradWeights {
  std::shared_ptr<void> transformed;  // [panel][cell][channel][filter]
  DenseWeights direct;                // Asked for only if the direct kernel must take over.
};

// The calling thread's memory, or null if there is none to be had.
float* ThreadFloats(int64_t count) noexcept {
  thread_local std::unique_ptr<float, decltype(&std::free)> memory(nullptr, std::free);
  thread_local int64_t capacity = 0;
  if (count > capacity || !memory) {
    memory.reset(static_cast<float*>(std::aligned_alloc(64, RoundUp(count, 16) * sizeof(float))));
    capacity = count;
  }
  return memory.get();
}

int64_t TileCount(const Window& w, int64_t side) {
  return w.batch * CeilDiv(w.rows.output, side) * CeilDiv(w.columns.output, side);
}

class Winograd {
 public:
  Winograd(const CpuDevice& device, const ConvPlan& plan, int64_t side)
      : device_(device),
        plan_(plan),
        simd_(device.matmul().gemm.For<float>()),
        transforms_(device.window().winograd[side / 4]),
        panels_(plan.filters, simd_),
        side_(side),
        cells_((side + 2) * (side + 2)),
        channels_(plan.window.channels) {}

  Prepared Prepare(const DenseWeights& dense) const {
    const std::shared_ptr<const void> held = dense();
    const auto* weights = static_cast<const float*>(held.get());
    const std::shared_ptr<void> transformed =
        AllocateAligned(WeightsOffset(RoundUp(plan_.filters, simd_.lanes)) * 4);
    device_.ParallelFor(
        channels_, {.bytes = 8 * cells_ * plan_.filters}, [&](int64_t first, int64_t last) {
          for (int64_t i = 0; i < panels_.count(); ++i) {
            const Range panel = panels_.At(i);
            const int64_t width = RoundUp(panel.size(), simd_.lanes);
            float* dst = static_cast<float*>(transformed.get()) + WeightsOffset(panel.first);
            for (int64_t c = first; c < last; ++c) {
              transforms_.weights(weights + c * plan_.filters + panel.first,
                                  channels_ * plan_.filters, panel.size(), dst + c * width,
                                  channels_ * width);
            }
          }
        });
    return std::make_shared<WinogradWeights>(WinogradWeights{transformed, dense});
  }

  // A tile mixes the inputs of many windows, so an infinity or a NaN spoils outputs that do not
  // depend on it. If one turns up, the direct kernel does the work again.
  void Run(const Operands& io) const {
    const auto& weights = *static_cast<const WinogradWeights*>(io.prepared);
    std::atomic<bool> failed{false};
    ForEachRowBlock(
        device_, TileCount(plan_.window, side_), kBlockTiles, panels_, 1, cells_ * channels_,
        [&](Range tiles, int64_t, Range panels) {
          if (!RunBlock(io, static_cast<const float*>(weights.transformed.get()), tiles, panels))
            failed = true;
        });
    if (!failed) return;
    const std::shared_ptr<const void> dense = weights.direct();
    std::vector<Tensor> inputs(io.inputs.begin(), io.inputs.end());
    inputs[1].buffer = const_cast<void*>(dense.get());
    inputs[1].offset = 0;
    RunDirectConv(device_, plan_, {inputs, io.outputs});
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner CornerOf(int64_t tile) const {
    const int64_t across = CeilDiv(plan_.window.columns.output, side_);
    const int64_t down = CeilDiv(plan_.window.rows.output, side_);
    return {tile / across / down, tile / across % down * side_, tile % across * side_};
  }

  int64_t WeightsOffset(int64_t filter) const { return cells_ * channels_ * filter; }

  void TransformInput(const float* images, Corner corner, float* dst, int64_t dst_step) const {
    alignas(64) static constexpr float kZeros[kMaxWinogradChannels] = {};
    const WindowAxis& rows = plan_.window.rows;
    const WindowAxis& columns = plan_.window.columns;
    const float* cells[36];
    const float** cell = cells;
    for (int64_t y = corner.y - rows.before, last_y = y + side_ + 2; y < last_y; ++y) {
      for (int64_t x = corner.x - columns.before, last_x = x + side_ + 2; x < last_x; ++x) {
        const bool inside = y >= 0 && y < rows.input && x >= 0 && x < columns.input;
        *cell++ = inside
                      ? images + ((corner.image * rows.input + y) * columns.input + x) * channels_
                      : kZeros;
      }
    }
    transforms_.input(cells, channels_, dst, dst_step);
  }

  bool TransformOutput(const Operands& io, Corner corner, Range panel, const float* products,
                       int64_t product_step) const {
    const int64_t height = plan_.window.rows.output;
    const int64_t width = plan_.window.columns.output;
    const int64_t offset =
        ((corner.image * height + corner.y) * width + corner.x) * plan_.pixel_step() + panel.first;
    return transforms_.output(
        {.products = products,
         .product_step = product_step,
         .filters = panel.size(),
         .rows = std::min(side_, height - corner.y),
         .columns = std::min(side_, width - corner.x),
         .row_step = width * plan_.pixel_step(),
         .pixel_step = plan_.pixel_step(),
         .dst = Data<float>(io.outputs[0]) + offset,
         .bias = plan_.epilogue.has_bias ? Data<float>(io.inputs[2]) + panel.first : nullptr,
         .residual = plan_.epilogue.has_residual ? Data<float>(io.inputs.back()) + offset : nullptr,
         .activation = plan_.epilogue.activation});
  }

  bool RunBlock(const Operands& io, const float* weights, Range tiles, Range panels) const {
    constexpr int64_t kPanel = kMaxPanelBytes / 4;
    const int64_t count = tiles.size();
    const int64_t pitch = RoundUp(channels_, 16);
    // An odd number of cache lines from cell to cell spreads a tile over the cache's sets.
    const int64_t input_step = (count * pitch / 16 | 1) * 16;
    const int64_t product_step = count * kPanel + 16;
    float* inputs = ThreadFloats(cells_ * (input_step + product_step));
    if (inputs == nullptr) return false;
    float* products = inputs + cells_ * input_step;

    Corner corners[kBlockTiles];
    for (int64_t t = 0; t < count; ++t) {
      corners[t] = CornerOf(tiles.first + t);
      TransformInput(Data<float>(io.inputs[0]), corners[t], inputs + t * pitch, input_step);
    }
    bool finite = true;
    for (int64_t i = panels.first; i < panels.last; ++i) {
      const Range panel = panels_.At(i);
      const int64_t width = RoundUp(panel.size(), simd_.lanes);
      const float* sources[kBlockTiles];
      for (int64_t cell = 0; cell < cells_; ++cell) {
        for (int64_t t = 0; t < count; ++t) sources[t] = inputs + cell * input_step + t * pitch;
        const float* matrix = weights + WeightsOffset(panel.first) + cell * channels_ * width;
        simd_.block({.rows = sources,
                     .m = count,
                     .segments = 1,
                     .length = channels_,
                     .b = matrix,
                     .ldb = width,
                     .n = width,
                     .c = products + cell * product_step,
                     .ldc = width,
                     .next = matrix + channels_ * width});
      }
      for (int64_t t = 0; t < count; ++t)
        finite &= TransformOutput(io, corners[t], panel, products + t * width, product_step);
    }
    return finite;
  }

  const CpuDevice& device_;
  const ConvPlan& plan_;
  const GemmKernels<float>& simd_;
  const WinogradKernels& transforms_;
  const Panels panels_;
  const int64_t side_;
  const int64_t cells_;
  const int64_t channels_;
};

template <int kSide>
struct BySide {
  template <typename Device, typename T>
  struct Functor {
    using Plan = ConvPlan;

    static Refusal Check(const Device&, const Plan& plan) {
      const Window& w = plan.window;
      if (!plan.weights.is_constant) return "the weights are not a Program's constants";
      if (plan.weights.precision == Precision::kExact) return "the precision is \"exact\"";
      if (plan.weights.half_type != ScalarType::kOpaque &&
          w.channels * plan.filters > kMaxWidenedPairs)
        return "the weights are large, and stay in their half type";
      for (const WindowAxis& axis : {w.rows, w.columns}) {
        if (axis.size != 3 || axis.stride != 1 || axis.dilation != 1)
          return "the window is not 3x3 at a stride of 1";
        if (axis.output < 2 * kSide - 1) return "the image is narrow";
      }
      if (plan.groups != 1) return "there are groups";
      if (2 * w.channels * plan.filters < kMinWinogradChannels * (w.channels + plan.filters))
        return "there are few channels or filters";
      if (w.channels > kMaxWinogradChannels) return "there are many channels";
      return TileCount(w, kSide) >= kMinTilesPerSide * kSide ? kAccept : "there are few tiles";
    }
    static Prepared Prepare(const Device& device, const Plan& plan, const DenseWeights& weights) {
      return Winograd(device, plan, kSide).Prepare(weights);
    }
    void operator()(const Device& device, const Plan& plan, const Operands& io) const {
      Winograd(device, plan, kSide).Run(io);
    }
  };
};

}  // namespace

void RegisterWinograd(CpuTable& table) {
  table.Add<BySide<4>::Functor>("winograd4", Types<float>{});
  table.Add<BySide<2>::Functor>("winograd2", Types<float>{});
}

}  // namespace opkiln::cpu
