// The row kernel of the norms and of log-softmax. A row comes from memory once, and is read twice
// more from the cache.
#include <cmath>

#include "backends/cpu/reduce/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// The sum of the terms of a row. add(sums, x) adds those of four vectors to four sums.
template <typename T, typename Add>
HWY_INLINE double SumOfTerms(const T* src, int64_t n, Add add) {
  constexpr int64_t kStep = kLanes<T>;
  constexpr int64_t kSubtotal = 256 * kStep;  // Bounds the rounding error of a long sum.
  const Tag<T> d;
  double total = 0;
  for (int64_t i = 0; i < n;) {
    const int64_t end = HWY_MIN(i + kSubtotal, n);
    Vec<T> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (; i + 4 * kStep <= end; i += 4 * kStep) {
      Vec<T> x[4];
      HWY_UNROLL(4)
      for (int k = 0; k < 4; ++k) x[k] = Whole{}.Load(src + i + k * kStep);
      add(sums, x);
    }
    Vec<T> sum[1] = {hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]))};
    for (; i < end; i += kStep) {
      const Vec<T> before = sum[0];
      Vec<T> x[1] = {i + kStep <= end ? Whole{}.Load(src + i) : Partial{end - i}.Load(src + i)};
      add(sum, x);
      sum[0] = hn::IfThenElse(hn::FirstN(d, HWY_MIN(end - i, kStep)), sum[0], before);
    }
    total += hn::ReduceSum(d, sum[0]);
  }
  return total;
}

// Stores transform(x) * weight + bias, and brings in the next row meanwhile.
template <typename T, typename Transform>
HWY_INLINE void WriteRow(const NormalizedRows<T>& rows, const T* src, T* dst, Transform transform) {
  const int64_t n = rows.length;
  const T* weight = rows.weight;
  const T* bias = rows.bias;
  ForEachVector<T>(n, [&](int64_t i, auto access) HWY_ATTR {
    __builtin_prefetch(src + n + i);
    Vec<T> y = transform(access.Load(src + i));
    if (weight != nullptr) y = hn::Mul(y, access.Load(weight + i));
    if (bias != nullptr) y = hn::Add(y, access.Load(bias + i));
    access.Store(y, dst + i);
  });
}

template <Normalization kKind, typename T>
HWY_FLATTEN void NormalizeRows(const NormalizedRows<T>& rows) {
  using V = Vec<T>;
  const Tag<T> d;
  const int64_t n = rows.length;
  const auto all = [&](double value)
                       HWY_ATTR { return hn::Set(d, static_cast<Accumulator<T>>(value)); };
  const double share = 1 / static_cast<double>(n);
  for (int64_t row = 0; row < rows.count; ++row) {
    const T* src = rows.src + row * n;
    T* dst = rows.dst + row * n;
    if constexpr (kKind == Normalization::kLogSoftmax) {
      const V most = hn::Set(d, rows.max(src, n));
      const double sum =
          SumOfTerms(src, n, [&]<int kCount>(V(&sums)[kCount], V(&x)[kCount]) HWY_ATTR {
            HWY_UNROLL(4)
            for (int k = 0; k < kCount; ++k) x[k] = hn::Sub(x[k], most);
            ScaledExp(x);
            HWY_UNROLL(4)
            for (int k = 0; k < kCount; ++k) sums[k] = hn::Add(sums[k], x[k]);
          });
      constexpr double kUnscale =
          0.5 / (uint64_t{1} << (ExpConstants<Accumulator<T>>::kScaleBits - 1));
      const V shift = all(std::log(sum * kUnscale));
      WriteRow(rows, src, dst, [&](V x) HWY_ATTR { return hn::Sub(hn::Sub(x, most), shift); });
    } else {
      // Measuring from an origin near the mean keeps a large mean from costing any accuracy. The
      // first item usually is one. If it turns out to be an outlier, the mean itself is next.
      V origin = Splat(src[0]);
      V mean = hn::Zero(d);
      const auto centred = [&](V x) HWY_ATTR {
        return kKind == Normalization::kLayer ? hn::Sub(hn::Sub(x, origin), mean) : x;
      };
      double variance = 0;
      for (const bool is_last : {false, true}) {
        double distance = 0;
        if constexpr (kKind == Normalization::kLayer) {
          distance =
              share * SumOfTerms(src, n, [&]<int kCount>(V(&sums)[kCount], V(&x)[kCount]) HWY_ATTR {
                HWY_UNROLL(4)
                for (int k = 0; k < kCount; ++k) sums[k] = hn::Add(sums[k], hn::Sub(x[k], origin));
              });
          mean = all(distance);
        }
        variance =
            share * SumOfTerms(src, n, [&]<int kCount>(V(&sums)[kCount], V(&x)[kCount]) HWY_ATTR {
              HWY_UNROLL(4)
              for (int k = 0; k < kCount; ++k)
                sums[k] = hn::MulAdd(centred(x[k]), centred(x[k]), sums[k]);
            });
        if (is_last || distance * distance <= 16 * variance) break;
        origin = hn::Add(origin, mean);
      }
      const V scale = all(1 / std::sqrt(variance + rows.epsilon));
      WriteRow(rows, src, dst, [&](V x) HWY_ATTR { return hn::Mul(centred(x), scale); });
    }
  }
}

}  // namespace

void AddNormalizeKernels(ReduceKernels& reduce) {
  reduce.normalize.ForEach([]<typename T>(NormalizeKernels<T>& kernels) {
    using enum Normalization;
    kernels.by_kind = {NormalizeRows<kLayer, T>, NormalizeRows<kRms, T>,
                       NormalizeRows<kLogSoftmax, T>};
  });
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
