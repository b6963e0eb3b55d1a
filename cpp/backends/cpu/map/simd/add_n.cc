#include "backends/cpu/map/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// Sums kCount vectors from element i on. All loads precede the stores, so dst may be an input.
template <int kCount, bool kWeighted, typename T, typename Access>
HWY_INLINE void SumVectors(const SumPass<T>& pass, int64_t i, Access access) {
  // Two vectors of bfloat16 are its even and its odd elements, which takes no shuffle.
  constexpr bool kPaired = std::is_same_v<T, BFloat16> && kCount > 1;
  [[maybe_unused]] const Tag<int32_t> di;
  [[maybe_unused]] const auto upper = hn::Set(di, -0x10000);
  Vec<T> sum[kCount];
  // Unless this is forced inline, gcc 12 crashes at -O1.
  const auto term = [&](int input, int v) HWY_ATTR __attribute__((always_inline)) {
    const T* src = pass.src[input] + i + v * kLanes<T>;
    Vec<T> x;
    if constexpr (kPaired) {
      const auto both = hn::LoadU(di, reinterpret_cast<const int32_t*>(src - v % 2 * kLanes<T>));
      x = hn::BitCast(Tag<T>(), v % 2 == 0 ? hn::ShiftLeft<16>(both) : hn::And(both, upper));
    } else {
      x = access.Load(src);
    }
    if constexpr (kWeighted) return hn::Mul(hn::Set(Tag<T>(), pass.weights[input]), x);
    return x;
  };
  int input = 0;
  if (pass.carry_in != nullptr) {
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; v += kPaired ? 2 : 1) {
      const Accumulator<T>* carry = pass.carry_in + i + v * kLanes<T>;
      if constexpr (kPaired) {
        hn::LoadInterleaved2(Tag<T>(), carry, sum[v], sum[v + 1]);
      } else {
        sum[v] = access.Load(carry);
      }
    }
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
    HWY_UNROLL(8)
    for (int v = 0; v < kCount; v += kPaired ? 2 : 1) {
      Accumulator<T>* carry = pass.carry_out + i + v * kLanes<T>;
      if constexpr (kPaired) {
        hn::StoreInterleaved2(sum[v], sum[v + 1], Tag<T>(), carry);
      } else {
        access.Store(sum[v], carry);
      }
    }
  } else if constexpr (kPaired) {
    HWY_UNROLL(4)
    for (int v = 0; v < kCount; v += 2) {
      const auto even =
          hn::ShiftRight<16>(hn::BitCast(Tag<uint32_t>(), RoundToUpperHalves(sum[v])));
      access.Store(hn::OrAnd(hn::BitCast(di, even), RoundToUpperHalves(sum[v + 1]), upper),
                   reinterpret_cast<int32_t*>(pass.dst + i + v * kLanes<T>));
    }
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
    const auto head =
        static_cast<int64_t>(-reinterpret_cast<uintptr_t>(pass.dst) % kVector / sizeof(T));
    for (; i < head; i += HWY_MIN(head - i, kLanes<T>))
      SumVectors<1, kWeighted>(pass, i, Partial{HWY_MIN(head - i, kLanes<T>)});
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

void AddSumKernels(MapKernels& map) {
  map.sums.ForEach([]<typename T>(SumKernels<T>& kernels) { kernels.add_n = AddN<T>; });
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
