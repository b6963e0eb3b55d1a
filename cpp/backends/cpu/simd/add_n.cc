#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// Sums kCount vectors from element i on. All loads precede the stores, so dst may be an input.
template <int kCount, bool kWeighted, typename T, typename Access>
HWY_INLINE void SumVectors(const SumPass<T>& pass, int64_t i, Access access) {
  Vec<T> sum[kCount];
  const auto term = [&](int input, int v) HWY_ATTR {
    const T* src = pass.src[input] + i + v * kLanes<T>;
    if (v * kLanes<T> * sizeof(T) % kLine == 0 && pass.prefetch) PrefetchAhead(src);
    const Vec<T> x = access.Load(src);
    if constexpr (kWeighted) return hn::Mul(hn::Set(Tag<T>(), pass.weights[input]), x);
    return x;
  };
  int input = 0;
  if (pass.carry_in != nullptr) {
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; ++v) sum[v] = access.Load(pass.carry_in + i + v * kLanes<T>);
  } else {
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; ++v) sum[v] = term(0, v);
    input = 1;
  }
  for (; input < pass.count; ++input) {
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; ++v) sum[v] = hn::Add(sum[v], term(input, v));
  }
  if (pass.carry_out != nullptr) {
    using Carry = std::conditional_t<std::is_same_v<Access, Streamed>, Whole, Access>;
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; ++v)
      Carry(access).Store(sum[v], pass.carry_out + i + v * kLanes<T>);
  } else {
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; ++v) access.Store(sum[v], pass.dst + i + v * kLanes<T>);
  }
}

template <bool kWeighted, typename T>
void Sum(const SumPass<T>& shared, int64_t n) {
  const SumPass<T> pass = shared;  // A local, which the stores cannot alias.
  // Whole cache lines of each input at a time: inputs often share a page offset, and so evict one
  // another from L1.
  constexpr int kUnroll = kIsHalf<T> ? 8 : 4;
  constexpr int64_t kStep = kUnroll * kLanes<T>;
  int64_t i = 0;
  if (pass.stream && pass.carry_out == nullptr && n >= kStep) {
    i = LanesToBoundary(pass.dst);
    if (i > 0) SumVectors<1, kWeighted>(pass, 0, Partial{i});
    for (; i + kStep <= n; i += kStep) SumVectors<kUnroll, kWeighted>(pass, i, Streamed{});
  }
  for (; i + kStep <= n; i += kStep) SumVectors<kUnroll, kWeighted>(pass, i, Whole{});
  for (; i + kLanes<T> <= n; i += kLanes<T>) SumVectors<1, kWeighted>(pass, i, Whole{});
  if (i < n) SumVectors<1, kWeighted>(pass, i, Partial{n - i});
}

template <typename T>
void AddN(const SumPass<T>& pass, int64_t n) {
  if constexpr (!std::is_integral_v<T>) {
    if (pass.weighted) return Sum<true>(pass, n);
  }
  Sum<false>(pass, n);
}

}  // namespace

void AddSumKernels(SimdTables& tables) {
  ForEachType(tables, Types<uint8_t, uint16_t, uint32_t, uint64_t>() + kFloatTypes,
              []<typename T>(RowKernels<T>& kernels) { kernels.add_n = AddN<T>; });
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
