// A row is searched, in vectors, for items beyond the k-th best so far. Those are few, so it is
// mostly just read. They gather in a list, which is cut back to k whenever it is full.
#include <algorithm>
#include <cmath>
#include <memory>

#include "backends/cpu/kernels.h"
#include "backends/cpu/reduce/rows.h"

namespace opkiln::cpu {
namespace {

template <typename Device, typename T>
struct TopKFunctor {
  using Plan = TopKPlan;

  // The best has the lowest key, and then the lowest position.
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Entry = std::pair<Key, int64_t>;

  static Key KeyOf(T value, bool largest) {
    constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
    Key key = std::bit_cast<Key>(static_cast<T>(value + 0));  // The sum makes the zeros equal.
    if constexpr (std::is_floating_point_v<T>) {
      key = std::isnan(value) ? ~Key{0} : (key & kSign) != 0 ? ~key : key | kSign;
    } else if constexpr (std::is_signed_v<T>) {
      key ^= kSign;
    }
    return largest ? ~key : key;
  }

  // Leaves the best k at the start of `list`, in order.
  static void Select(const FoldKernels& simd, const Plan& plan, const T* row,
                     std::span<Entry> list) {
    const auto bytes = [&](int64_t i) { return reinterpret_cast<const std::byte*>(row + i); };
    const auto kth = list.begin() + (plan.k - 1);
    auto end = list.begin();
    int64_t i = 0;
    for (; end != list.end(); ++i) *end++ = {KeyOf(row[i], plan.largest), i};
    while (i < plan.length) {
      std::nth_element(list.begin(), kth, end);
      for (end = kth + 1; i < plan.length && end != list.end(); ++i) {
        i += simd.find_beyond[plan.largest ? 1 : 0](bytes(i), plan.length - i, bytes(kth->second));
        if (i < plan.length && KeyOf(row[i], plan.largest) < kth->first)
          *end++ = {KeyOf(row[i], plan.largest), i};
      }
    }
    std::nth_element(list.begin(), kth, end);
    std::sort(list.begin(), kth);
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const FoldKernels& simd = device.reduce().folds[static_cast<int>(kScalarTypeOf<T>)];
    const int64_t room = std::min(2 * plan.k + 8, plan.length);
    const int64_t shares = std::min<int64_t>(plan.rows, 4 * device.threads());
    const auto lists = std::make_unique_for_overwrite<Entry[]>(shares * room);
    const Cost cost{.cycles = CeilDiv(plan.rows, shares) * (plan.length / 8 + 32 * room)};
    device.ParallelFor(shares, cost, [&](int64_t first, int64_t last) {
      const std::span<Entry> list(lists.get() + first * room, room);
      for (int64_t r = plan.rows * first / shares; r < plan.rows * last / shares; ++r) {
        const T* row = Data<T>(io.inputs[0]) + r * plan.length;
        Select(simd, plan, row, list);
        for (int64_t i = 0; i < plan.k; ++i) {
          Data<T>(io.outputs[0])[r * plan.k + i] = row[list[i].second];
          Data<int64_t>(io.outputs[1])[r * plan.k + i] = list[i].second;
        }
      }
    });
  }
};

}  // namespace

void RegisterTopK(CpuTable& table) {
  table.Add<TopKFunctor>("filtered", Types<float, double, int32_t, int64_t, uint64_t>());
}

}  // namespace opkiln::cpu
