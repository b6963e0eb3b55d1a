#include <cstring>
#include <utility>

#include "backends/cpu/kernels.h"

namespace opkiln::cpu {
namespace {

template <typename Index>
void RequireInBounds(const GatherPlan& plan, std::span<const Index> indices) {
  for (const Index index : indices) {
    if (std::cmp_less(index, -plan.length) || std::cmp_greater_equal(index, plan.length))
      FailOnIndex(plan, static_cast<int64_t>(index));
  }
}

// Calls copy(src, dst) for each run of the output.
template <typename Index, typename Copy>
void GatherRuns(const CpuDevice& device, const GatherPlan& plan, const Operands& io, Copy copy) {
  const Index* indices = Data<Index>(io.inputs[1]);
  const Loop tables{plan.outer, {plan.length * plan.run_bytes, 0}};
  const Cost cost{.bytes = 2 * plan.run_bytes, .cycles = 2};
  device.ParallelFor(plan.outer * plan.count, cost, [&](int64_t first, int64_t last) {
    std::byte* dst = Data(io.outputs[0]) + first * plan.run_bytes;
    ForEachLine({&tables, 1}, plan.count, first, last,
                [&](const Odometer& at, int64_t start, int64_t count) {
                  const std::byte* table = Data(io.inputs[0]) + at.offset(0);
                  const int64_t length = plan.length;
                  const int64_t run_bytes = plan.run_bytes;
                  for (const Index given : std::span(indices + start, count)) {
                    const auto index = static_cast<int64_t>(given);
                    // Another thread may have changed the indices since they were checked.
                    const uint64_t row =
                        std::min<uint64_t>(index < 0 ? index + length : index, length - 1);
                    copy(table + row * run_bytes, dst);
                    dst += run_bytes;
                  }
                });
  });
}

template <typename Index>
void GatherBy(const CpuDevice& device, const GatherPlan& plan, const Operands& io) {
  RequireInBounds<Index>(plan, {Data<Index>(io.inputs[1]), static_cast<size_t>(plan.count)});
  const auto by_items = [&]<int kBytes>() {
    GatherRuns<Index>(device, plan, io,
                      [](const std::byte* src, std::byte* dst) { std::memcpy(dst, src, kBytes); });
  };
  switch (plan.run_bytes) {
    case 0:
      return;
    case 1:
      return by_items.template operator()<1>();
    case 2:
      return by_items.template operator()<2>();
    case 4:
      return by_items.template operator()<4>();
    case 8:
      return by_items.template operator()<8>();
    default:
      return GatherRuns<Index>(device, plan, io, [&](const std::byte* src, std::byte* dst) {
        device.move().copy(src, dst, plan.run_bytes);
      });
  }
}

void RunGather(const CpuDevice& device, const GatherPlan& plan, const Operands& io) {
  if (plan.index_type == ScalarType::kInt32) return GatherBy<int32_t>(device, plan, io);
  if (plan.index_type == ScalarType::kInt64) return GatherBy<int64_t>(device, plan, io);
  GatherBy<uint64_t>(device, plan, io);
}

}  // namespace

void RegisterGather(CpuTable& table) { table.Add<RunGather>("runs", kAnyType); }

}  // namespace opkiln::cpu
