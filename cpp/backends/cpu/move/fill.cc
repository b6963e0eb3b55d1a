#include <bit>

#include "backends/cpu/kernels.h"
#include "backends/cpu/move/replicate.h"

namespace opkiln::cpu {
namespace {

Refusal CheckFillBySplat(const CpuDevice&, const FillPlan& plan) {
  return std::has_single_bit(plan.item.size()) && plan.item.size() <= 16
             ? kAccept
             : "the item does not divide a vector";
}

void FillBySplat(const CpuDevice& device, const FillPlan& plan, const Operands& io) {
  const int64_t item_bytes = std::ssize(plan.item);
  const bool stream = device.ShouldStream(plan.count * item_bytes);
  std::byte* dst = Data(io.outputs[0]);
  device.ParallelFor(plan.count, {.bytes = item_bytes, .grain = kLineGrain},
                     [&](int64_t first, int64_t last) {
                       device.move().fill(plan.item.data(), item_bytes, dst + first * item_bytes,
                                          (last - first) * item_bytes, stream);
                     });
}

void FillByReplicating(const CpuDevice& device, const FillPlan& plan, const Operands& io) {
  const int64_t item_bytes = std::ssize(plan.item);
  const Loop repeat{plan.count, {0, item_bytes}};
  Replicate(device, {.run_bytes = item_bytes, .loops = {&repeat, 1}}, plan.item.data(),
            Data(io.outputs[0]));
}

}  // namespace

void RegisterFill(CpuTable& table) {
  table.Add<FillBySplat, CheckFillBySplat>("splat", kAnyType);
  table.Add<FillByReplicating>("replicate", kAnyType);
}

}  // namespace opkiln::cpu
