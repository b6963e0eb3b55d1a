// Weighted sums of neighbouring rows or pixels.
#include <cmath>

#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/window/rows.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// These two touch only `count` items, if that is less than a vector.
template <typename D, typename Item>
HWY_INLINE hn::Vec<D> LoadSamples(D d, const Item* src, int64_t count) {
  const hn::Rebind<Item, D> stored;
  const auto items = HWY_LIKELY(count >= int64_t{hn::MaxLanes(d)})
                         ? hn::LoadU(stored, src)
                         : Partial{count}.LoadAs(stored, src);
  if constexpr (sizeof(Item) == 1) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), items));
  } else {
    return items;
  }
}

template <typename D, typename Item>
HWY_INLINE void StoreSamples(hn::Vec<D> v, D d, Item* dst, int64_t count) {
  const hn::Rebind<Item, D> stored;
  hn::Vec<decltype(stored)> items;
  if constexpr (sizeof(Item) == 1) {
    items = hn::DemoteTo(stored, hn::NearestInt(v));
  } else {
    items = v;
  }
  if (HWY_LIKELY(count >= int64_t{hn::MaxLanes(d)})) return hn::StoreU(items, stored, dst);
  Partial{count}.StoreAs(items, stored, dst);
}

// Rows of bytes are summed in fixed point, two at a time, with 16-bit weights. Up to this many
// taps, rounding those moves a result by a quarter at most. Returns how many items it has done.
constexpr int64_t kMaxFixedTaps = 32;

template <typename Dst>
HWY_INLINE int64_t SumByteRows(const uint8_t* src, int64_t inner, const float* weights,
                               int64_t taps, Dst* dst) {
  constexpr float kOne = 1 << 14;
  const hn::ScalableTag<int16_t> d16;
  const hn::ScalableTag<int32_t> d32;
  const Tag<float> d;
  int32_t pairs[kMaxFixedTaps / 2] = {};
  float exact = 0;
  for (int32_t tap = 0, given = 0; tap < taps; ++tap) {  // The rounded ones add up to one too.
    const auto weight = static_cast<int32_t>(std::lrint((exact += weights[tap]) * kOne)) - given;
    given += weight;
    pairs[tap / 2] |=
        static_cast<int32_t>(uint32_t{static_cast<uint16_t>(weight)} << 16 * (tap % 2));
  }
  int64_t i = 0;
  for (; i + kVector <= inner; i += kVector) {
    hn::Vec<decltype(d32)> sums[4] = {hn::Zero(d32), hn::Zero(d32), hn::Zero(d32), hn::Zero(d32)};
    for (int64_t tap = 0; tap < taps; tap += 2) {
      const auto a = hn::LoadU(kBytes, src + tap * inner + i);
      const auto b = hn::LoadU(kBytes, src + HWY_MIN(tap + 1, taps - 1) * inner + i);
      const auto pair = hn::BitCast(d16, hn::Set(d32, pairs[tap / 2]));
      const auto add = [&](int k, auto mixed) HWY_ATTR {
        const auto zero = hn::Zero(kBytes);
        sums[k] = hn::Add(
            sums[k], hn::WidenMulPairwiseAdd(
                         d32, hn::BitCast(d16, hn::InterleaveLower(kBytes, mixed, zero)), pair));
        sums[k + 1] =
            hn::Add(sums[k + 1],
                    hn::WidenMulPairwiseAdd(
                        d32, hn::BitCast(d16, hn::InterleaveUpper(kBytes, mixed, zero)), pair));
      };
      add(0, hn::InterleaveLower(kBytes, a, b));
      add(2, hn::InterleaveUpper(kBytes, a, b));
    }
    // Interleaving works within each 16 bytes, so sum k has items 4k to 4k + 3 of each of those.
    HWY_ALIGN float results[4][kLanes<float>];
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k)
      hn::Store(hn::Mul(hn::ConvertTo(d, sums[k]), hn::Set(d, 1 / kOne)), d, results[k]);
    const hn::Full128<float> four;
    HWY_UNROLL(16)
    for (int64_t j = 0; j < kVector / 4; ++j)
      StoreSamples(hn::Load(four, results[j % 4] + j / 4 * 4), four, dst + i + 4 * j, 4);
  }
  return i;
}

// A vector may run on into the next output, which then overwrites it. So a pixel of three channels
// takes one load for each tap and one store.
template <typename D, typename Src, typename Dst>
HWY_INLINE void ResampleWith(D d, const ResampledLine& line) {
  using Real = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(d);
  const int64_t inner = line.plan.inner;
  const int64_t length = line.plan.length;
  const int64_t most_taps = line.plan.most_taps;
  const int64_t last = line.outputs.last;
  for (int64_t j = line.outputs.first; j < last; ++j) {
    const int64_t taps = line.spans[j].count;
    const Real* weights = reinterpret_cast<const Real*>(line.weights) + j * most_taps;
    const Src* src = reinterpret_cast<const Src*>(line.src) + line.spans[j].first * inner;
    Dst* dst = reinterpret_cast<Dst*>(line.dst) + j * inner;
    int64_t i = 0;
    if constexpr (sizeof(Src) == 1 && kStep * 4 == kVector) {
      if (inner >= 4 * kVector && taps <= kMaxFixedTaps)
        i = SumByteRows(src, inner, weights, taps, dst);
    }
    const auto sum = [&]<int kCount>(int64_t readable, int64_t writable) HWY_ATTR {
      hn::Vec<D> sums[kCount];
      HWY_UNROLL(4)
      for (int k = 0; k < kCount; ++k)
        sums[k] = hn::Mul(hn::Set(d, weights[0]), LoadSamples(d, src + i + k * kStep, readable));
      int64_t tap = 1;
      if (kCount == 1 && taps >= 7) {  // One sum would wait for each multiply-add before the next.
        const auto term = [&](int64_t at)
                              HWY_ATTR { return LoadSamples(d, src + at * inner + i, readable); };
        hn::Vec<D> others[3] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
        for (; tap + 3 <= taps; tap += 3) {
          HWY_UNROLL(3)
          for (int k = 0; k < 3; ++k)
            others[k] = hn::MulAdd(hn::Set(d, weights[tap + k]), term(tap + k), others[k]);
        }
        sums[0] = hn::Add(hn::Add(sums[0], others[0]), hn::Add(others[1], others[2]));
      }
      for (; tap < taps; ++tap) {
        HWY_UNROLL(4)
        for (int k = 0; k < kCount; ++k)
          sums[k] =
              hn::MulAdd(hn::Set(d, weights[tap]),
                         LoadSamples(d, src + tap * inner + i + k * kStep, readable), sums[k]);
      }
      HWY_UNROLL(4)
      for (int k = 0; k < kCount; ++k) StoreSamples(sums[k], d, dst + i + k * kStep, writable);
    };
    for (; i + 4 * kStep <= inner; i += 4 * kStep) sum.template operator()<4>(kStep, kStep);
    const int64_t readable = (length - line.spans[j].first - taps + 1) * inner;
    for (; i < inner; i += kStep) {
      if (HWY_LIKELY(readable - i >= kStep)) {
        sum.template operator()<1>(kStep, (last - j) * inner - i);
      } else {
        sum.template operator()<1>(readable - i, (last - j) * inner - i);
      }
    }
  }
}

template <typename Real, typename Src, typename Dst>
HWY_FLATTEN void ResampleLine(const ResampledLine& line) {
  if (kVector > 16 && line.plan.inner * sizeof(Real) <= 16)
    return ResampleWith<hn::Full128<Real>, Src, Dst>({}, line);
  ResampleWith<Tag<Real>, Src, Dst>({}, line);
}

}  // namespace

void AddResampleKernels(WindowKernels& window) {
  window.resample = {
      .single = {{ResampleLine<float, float, float>, ResampleLine<float, float, uint8_t>},
                 {ResampleLine<float, uint8_t, float>, ResampleLine<float, uint8_t, uint8_t>}},
      .wide = ResampleLine<double, double, double>};
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
