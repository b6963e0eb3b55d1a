#include "backends/gpu/product.h"

#include <cmath>

#include "backends/gpu/arguments.h"

namespace opkiln::gpu {

SplitSums::SplitSums(const GpuDevice& device, const Tensor& out, int64_t tasks, int64_t group_tasks,
                     int64_t depth, int64_t step)
    : device_(device), params_{DividerOf(1), depth, out.size()} {
  constexpr int64_t kGroupsPerUnit = 2;
  const int64_t enough = group_tasks * device.units();
  if (device.is_cpu() || !IsFloat(out.dtype) || tasks >= enough) return;
  // One item adds up the parts of an output, so they cannot be far more than their terms.
  const auto most = static_cast<int64_t>(4 * std::sqrt(depth)) + 1;
  const int64_t wanted = std::min(CeilDiv(kGroupsPerUnit * enough, tasks), most);
  params_.terms = RoundUp(CeilDiv(depth, wanted), step);
  params_.parts = DividerOf(CeilDiv(depth, params_.terms));
  if (parts() > 1)
    sums_ = device.queue().Temporary(parts() * out.size() * AccumulatorBytes(out.dtype), nullptr);
}

void SplitSums::Finish(const Epilogue& epilogue, int64_t columns, Pointer bias, Pointer residual,
                       const Tensor& out) const {
  if (parts() == 1) return;
  const Pointer slots[] = {sums_, bias, residual, out};
  device_.LaunchItems(device_.ForElements(Body::kSumParts, out.dtype, 1, 0, parts() * out.size()),
                      SumPartsParams{out.size(), parts(), DividerOf(columns), EpilogueOf(epilogue)},
                      slots, ProductGroupSize(device_));
}

}  // namespace opkiln::gpu
