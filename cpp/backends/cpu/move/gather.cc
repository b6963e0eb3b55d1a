#include <cstring>
#include <utility>

#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/rows.h"

namespace opkiln::cpu {
namespace {

// Returns whether any index is negative.
template <typename Index>
bool RequireInBounds(const CpuDevice& device, const GatherPlan& plan,
                     std::span<const Index> indices) {
  const auto is_bad = [&](Index index) {
    return std::cmp_less(index, -plan.length) || std::cmp_greater_equal(index, plan.length);
  };
  const auto* extremes = device.reduce().folds + static_cast<int>(kScalarTypeOf<Index>);
  bool is_any_negative = false;
  for (const Reduction kind : {Reduction::kMin, Reduction::kMax}) {
    Index extreme = 0;
    extremes->rows[static_cast<int>(kind)](std::as_bytes(indices).data(), std::ssize(indices), 1,
                                           reinterpret_cast<std::byte*>(&extreme));
    is_any_negative |= std::cmp_less(extreme, 0);
    if (!is_bad(extreme)) continue;
    const auto first = std::ranges::find_if(indices, is_bad);
    FailOnIndex(plan, static_cast<int64_t>(first != indices.end() ? *first : extreme));
  }
  return is_any_negative;
}

// Calls copy(src, dst) for each run of the output.
template <typename Index, typename Copy>
void GatherRuns(const CpuDevice& device, const GatherPlan& plan, const Operands& io, bool wraps,
                Copy copy) {
  const Index* indices = Data<Index>(io.inputs[1]);
  const int64_t columns = std::max<int64_t>(plan.columns, 1);
  const int64_t pitch = columns * plan.run_bytes;
  const Loop tables{plan.outer, {plan.length * pitch, plan.columns > 0 ? plan.count : 0}};
  const Cost cost{.bytes = 2 * plan.run_bytes, .cycles = 2};
  device.ParallelFor(plan.outer * plan.count, cost, [&](int64_t first, int64_t last) {
    std::byte* next = Data(io.outputs[0]) + first * plan.run_bytes;
    ForEachLine({&tables, 1}, plan.count, first, last,
                [&](const Odometer& at, int64_t start, int64_t count) {
                  const std::byte* table = Data(io.inputs[0]) + at.offset(0);
                  const std::span<const Index> line(indices + at.offset(1) + start, count);
                  const int64_t run_bytes = plan.run_bytes;
                  std::byte* dst = std::exchange(next, next + count * run_bytes);
                  // Another thread may have changed the indices since they were checked.
                  const auto row = [table, pitch = pitch, length = plan.length](Index given) {
                    const auto index = static_cast<int64_t>(given);
                    return table +
                           std::min<uint64_t>(index < 0 ? index + length : index, length - 1) *
                               pitch;
                  };
                  if (columns == 1 && !wraps) {
                    const uint64_t last_row = plan.length - 1;
#pragma GCC unroll 4
                    for (const Index index : line) {
                      copy(table + std::min<uint64_t>(index, last_row) * run_bytes,
                           std::exchange(dst, dst + run_bytes));
                    }
                    return;
                  }
                  if (columns == 1) {
                    for (const Index index : line)
                      copy(row(index), std::exchange(dst, dst + run_bytes));
                    return;
                  }
                  for (int64_t offset = start % columns * run_bytes; const Index index : line) {
                    copy(row(index) + offset, std::exchange(dst, dst + run_bytes));
                    offset = offset + run_bytes == pitch ? 0 : offset + run_bytes;
                  }
                });
  });
}

template <typename Index>
void GatherBy(const CpuDevice& device, const GatherPlan& plan, const Operands& io) {
  const bool wraps =
      plan.checks_indices &&
      RequireInBounds<Index>(device, plan,
                             {Data<Index>(io.inputs[1]), static_cast<size_t>(plan.index_count())});
  const auto by_items = [&]<int kBytes>() {
    GatherRuns<Index>(device, plan, io, wraps,
                      [](const std::byte* src, std::byte* dst) { std::memcpy(dst, src, kBytes); });
  };
  switch (plan.run_bytes) {
    case 0:
      return;
    case 1:
      return by_items.template operator()<1>();
    case 2:
      return by_items.template operator()<2>();
    case 3:
      return by_items.template operator()<3>();
    case 4:
      return by_items.template operator()<4>();
    case 8:
      return by_items.template operator()<8>();
    case 12:
      return by_items.template operator()<12>();
    case 16:
      return by_items.template operator()<16>();
    default:
      return GatherRuns<Index>(device, plan, io, wraps, [&](const std::byte* src, std::byte* dst) {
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
