// What the selectors of matrix products and of convolutions share.
#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

// Whether groups should work on tiles in local memory.
inline Refusal CheckProductTiles(const GpuDevice& device, int64_t columns) {
  constexpr int64_t kLocalBytes =
      int64_t{8} * kProductTileDepth * (kProductTilePitch + kProductTileColumns);
  if (device.is_cpu()) return "barriers are slow on a CPU";
  if (device.facts().local_bytes < kLocalBytes) return "local memory is small";
  return columns >= kProductTileColumns / 4 ? kAccept : "there are few columns or filters";
}

// The rows that an item takes when it works alone.
constexpr int64_t ItemRows(KernelId kernel) {
  return kernel.width == 16 ? 2 * kProductItemRows : kProductItemRows;
}

// Such items are long and may be few, so small groups spread them over more compute units.
inline int32_t ProductGroupSize(const GpuDevice& device) { return device.is_cpu() ? 8 : 64; }

// A product whose outputs would leave compute units idle cuts its sums into parts.
class SplitSums {
 public:
  // Whole, it has `tasks`, and a group takes `group_tasks`. A part is a multiple of `step` terms.
  SplitSums(const GpuDevice& device, const Tensor& out, int64_t tasks, int64_t group_tasks,
            int64_t depth, int64_t step);

  const SplitParams& params() const { return params_; }
  int64_t parts() const { return params_.parts.divisor; }
  Pointer slot() const { return sums_; }
  // Adds up the parts, if there are several, and applies the epilogue.
  void Finish(const Epilogue& epilogue, int64_t columns, Pointer bias, Pointer residual,
              const Tensor& out) const;

 private:
  const GpuDevice& device_;
  SplitParams params_;
  Pointer sums_;
};

// The furthest position along either axis, with the padding.
inline int64_t ReachOf(const Window& window) {
  const auto reach = [](const WindowAxis& axis) {
    return axis.input + axis.before + axis.after + axis.extent() + axis.stride;
  };
  return std::max(reach(window.rows), reach(window.columns));
}

// An item, or a group of them, takes `strip_filters` of `tile_pixels` pixels.
ConvParams ConvParamsOf(const ConvPlan& plan, int64_t tile_pixels, int64_t strip_filters);

}  // namespace opkiln::gpu
