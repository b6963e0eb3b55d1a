// Loads and stores between an array of T and vectors of Accumulator<T>, the same on every target.
#pragma once

#include <bit>

#include "backends/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

template <typename T>
using Tag = hn::ScalableTag<Accumulator<T>>;
template <typename T>
using Vec = hn::Vec<Tag<T>>;
template <typename T>
inline constexpr int64_t kLanes = HWY_MAX_BYTES / sizeof(Accumulator<T>);

// The lanes as they are in memory.
template <typename T>
using StoredTag = hn::Rebind<std::conditional_t<kIsHalf<T>, uint16_t, T>, Tag<T>>;
template <typename T>
using Stored = hn::TFromD<StoredTag<T>>;

// Takes a whole vector of stored lanes, or part of one.
template <typename T, typename V>
HWY_INLINE auto Widen(V stored) {
  [[maybe_unused]] const hn::Rebind<Accumulator<T>, hn::DFromV<V>> d;
  [[maybe_unused]] const hn::RebindToUnsigned<decltype(d)> du;
  if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(du, stored)));
  } else if constexpr (std::is_same_v<T, Float16>) {
#if HWY_TARGET == HWY_SSE2
    // Highway's emulation turns infinities and NaN into finite numbers.
    const auto bits = hn::PromoteTo(du, stored);
    const auto sign = hn::ShiftLeft<16>(hn::And(bits, hn::Set(du, 0x8000)));
    const auto shifted = hn::ShiftLeft<13>(hn::And(bits, hn::Set(du, 0x7FFF)));
    const auto rebiased = hn::BitCast(d, hn::Add(shifted, hn::Set(du, 112U << 23)));
    const auto smallest = hn::Set(d, 0x1p-14F);
    const auto subnormal = hn::Sub(hn::Add(rebiased, rebiased), smallest);
    const auto special = hn::Or(rebiased, hn::Inf(d));
    const auto magnitude =
        hn::IfThenElse(hn::Lt(rebiased, smallest), subnormal,
                       hn::IfThenElse(hn::Lt(rebiased, hn::Set(d, 0x1p16F)), rebiased, special));
    return hn::Or(magnitude, hn::BitCast(d, sign));
#else
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(d)>(), stored));
#endif
  } else {
    return stored;
  }
}

template <typename T>
HWY_INLINE Vec<T> Splat(T value) {
  return Widen<T>(hn::Set(StoredTag<T>(), std::bit_cast<Stored<T>>(value)));
}

// The upper half of each lane becomes the nearest bfloat16.
HWY_INLINE Vec<int32_t> RoundToUpperHalves(Vec<float> v) {
  const Tag<int32_t> di;
  const auto bits = hn::BitCast(di, v);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(di, 1));
  return hn::IfThenElse(hn::RebindMask(di, hn::IsNaN(v)), hn::Or(bits, hn::Set(di, 1 << 22)),
                        hn::Add(bits, hn::Add(odd, hn::Set(di, 0x7FFF))));
}

// Rounds to nearest, ties to even.
template <typename T>
HWY_INLINE hn::Vec<StoredTag<T>> Narrow(Vec<T> v) {
  [[maybe_unused]] const Tag<T> d;
  [[maybe_unused]] const hn::RebindToSigned<Tag<T>> di;
  [[maybe_unused]] const hn::RebindToSigned<StoredTag<T>> d16;
  if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(StoredTag<T>(),
                       hn::DemoteTo(d16, hn::ShiftRight<16>(RoundToUpperHalves(v))));
  } else if constexpr (std::is_same_v<T, Float16>) {
#if HWY_TARGET == HWY_SSE2
    const auto magnitude = hn::Abs(v);
    const auto bits = hn::BitCast(di, magnitude);
    const auto odd = hn::And(hn::ShiftRight<13>(bits), hn::Set(di, 1));
    const auto normal =
        hn::ShiftRight<13>(hn::Add(bits, hn::Add(odd, hn::Set(di, 0xFFF - (112 << 23)))));
    // Beside 0.5, the last bit of a float is worth the smallest subnormal half.
    const auto half = hn::Set(d, 0.5F);
    const auto subnormal =
        hn::Sub(hn::BitCast(di, hn::Add(magnitude, half)), hn::BitCast(di, half));
    const auto below = [&](float limit) HWY_ATTR {
      return hn::RebindMask(di, hn::Lt(magnitude, hn::Set(d, limit)));
    };
    const auto special =
        hn::IfThenElse(hn::RebindMask(di, hn::IsNaN(v)), hn::Set(di, 0x7E00), hn::Set(di, 0x7C00));
    const auto result =
        hn::IfThenElse(below(0x1p-14F), subnormal, hn::IfThenElse(below(0x1p16F), normal, special));
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, v)), hn::Set(di, -0x8000));
    return hn::BitCast(StoredTag<T>(), hn::DemoteTo(d16, hn::Or(result, sign)));
#else
    return hn::BitCast(StoredTag<T>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<T>>(), v));
#endif
  } else {
    return v;
  }
}

// The ways to touch a vector's worth of an array. A kernel's body takes one as a parameter, and so
// is written once for its main loop and its ragged end.
struct Whole {
  template <typename D, typename T>
  HWY_INLINE hn::Vec<D> LoadAs(D d, const T* src) const {
    auto v = hn::LoadU(d, reinterpret_cast<const Stored<T>*>(src));
#if HWY_ARCH_X86
    // gcc would load it again for each instruction that uses it, across a cache line each time.
    if constexpr (!kIsHalf<T>) asm("" : "+v"(v.raw));
#endif
    return v;
  }
  template <typename T>
  HWY_INLINE Vec<T> Load(const T* src) const {
    return Widen<T>(LoadAs(StoredTag<T>(), src));
  }
  template <typename D, typename T>
  HWY_INLINE void StoreAs(hn::Vec<D> v, D d, T* dst) const {
    hn::StoreU(v, d, reinterpret_cast<Stored<T>*>(dst));
  }
  template <typename T>
  HWY_INLINE void Store(Vec<T> v, T* dst) const {
    StoreAs(Narrow<T>(v), StoredTag<T>(), dst);
  }
};

// Non-temporal stores, to an aligned address.
struct Streamed : Whole {
  template <typename T>
  HWY_INLINE void Store(Vec<T> v, T* dst) const {
    if constexpr (kLanes<T> * sizeof(T) >= 16) {
      hn::Stream(Narrow<T>(v), StoredTag<T>(), reinterpret_cast<Stored<T>*>(dst));
    } else {
      Whole::Store(v, dst);
    }
  }
};

// The first `count` lanes. The others load as zero.
struct Partial {
  int64_t count;

  template <typename D, typename T>
  HWY_INLINE hn::Vec<D> LoadAs(D d, const T* src) const {
    const auto* lanes = reinterpret_cast<const Stored<T>*>(src);
    if constexpr (kMasked<T>) return hn::LoadN(d, lanes, count);
    return LoadInSteps(d, lanes, count);
  }
  template <typename T>
  HWY_INLINE Vec<T> Load(const T* src) const {
    return Widen<T>(LoadAs(StoredTag<T>(), src));
  }
  template <typename D, typename T>
  HWY_INLINE void StoreAs(hn::Vec<D> v, D d, T* dst) const {
    auto* lanes = reinterpret_cast<Stored<T>*>(dst);
    if constexpr (kMasked<T>) return hn::StoreN(v, d, lanes, count);
    StoreInSteps(v, d, lanes, count);
  }
  template <typename T>
  HWY_INLINE void Store(Vec<T> v, T* dst) const {
    StoreAs(Narrow<T>(v), StoredTag<T>(), dst);
  }

 private:
  // Without a masked instruction, the code is too long to repeat.
  template <typename T>
  static constexpr bool kMasked =
      HWY_TARGET <= HWY_AVX3 || (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4);

  template <typename D>
  static HWY_NOINLINE hn::Vec<D> LoadInSteps(D d, const hn::TFromD<D>* src, int64_t count) {
    return hn::LoadN(d, src, count);
  }
  template <typename D>
  static HWY_NOINLINE void StoreInSteps(hn::Vec<D> v, D d, hn::TFromD<D>* dst, int64_t count) {
    hn::StoreN(v, d, dst, count);
  }
};

// Calls body(start) for tiles of `size` that cover [0, count). The last overlaps its neighbour.
template <typename Body>
HWY_INLINE void ForEachTile(int64_t count, int64_t size, Body body) {
  for (int64_t start = 0; start < count; start += size) body(HWY_MIN(start, count - size));
}

// Calls body(i, access) for each vector of a row of n elements. None overlaps another.
template <typename T, typename Body>
HWY_INLINE void ForEachVector(int64_t n, Body body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= n; i += kLanes<T>) body(i, Whole{});
  if (i < n) body(i, Partial{n - i});
}

// How many elements lie before the first address in `dst` that a vector can be stored to aligned.
template <typename T>
HWY_INLINE int64_t LanesToBoundary(const T* dst) {
  return static_cast<int64_t>(-reinterpret_cast<uintptr_t>(dst) / sizeof(T)) & (kLanes<T> - 1);
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
