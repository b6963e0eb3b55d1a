// The means of contiguous rows.
#include "backends/cpu/reduce/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE Accumulator<T> SumOfRow(const T* src, int64_t n) {
  constexpr int64_t kStep = kLanes<T>;
  constexpr int kSums = 4;  // Independent ones, which hide one another's latency.
  Vec<T> sums[kSums];
  for (Vec<T>& sum : sums) sum = hn::Zero(Tag<T>());
  int64_t i = 0;
  for (; i + kSums * kStep <= n; i += kSums * kStep) {
    HWY_UNROLL(4)
    for (int k = 0; k < kSums; ++k) sums[k] = hn::Add(sums[k], Whole{}.Load(src + i + k * kStep));
  }
  ForEachVector<T>(n - i, [&](int64_t j, auto access)
                              HWY_ATTR { sums[0] = hn::Add(sums[0], access.Load(src + i + j)); });
  return hn::ReduceSum(Tag<T>(), hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

template <typename T>
HWY_FLATTEN void MeansOfRows(const T* src, int64_t length, int64_t rows, T* dst) {
  const Vec<T> divisor = hn::Set(Tag<T>(), static_cast<Accumulator<T>>(length));
  ForEachVector<T>(rows, [&](int64_t first, auto access) HWY_ATTR {
    Accumulator<T> sums[kLanes<T>] = {};
    for (int64_t i = 0; i < HWY_MIN(kLanes<T>, rows - first); ++i)
      sums[i] = SumOfRow(src + (first + i) * length, length);
    access.Store(hn::Div(Whole{}.Load(sums), divisor), dst + first);
  });
}

}  // namespace

void AddMeanKernels(ReduceKernels& reduce) {
  reduce.means.ForEach([]<typename T>(MeanKernels<T>& kernels) { kernels.rows = MeansOfRows<T>; });
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
