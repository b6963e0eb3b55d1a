// The loop that applies an expression on vectors to a row.
#pragma once

#include <utility>

#include "backends/cpu/map/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

// A bool is a byte in memory, and a mask for the lanes of T in registers.
template <typename T>
using BoolTag = hn::Rebind<uint8_t, Tag<T>>;

// Loads a vector's worth of an operand, for a function that computes on T.
template <typename T, typename Access, typename Item>
HWY_INLINE auto LoadOperand(Access access, const Item* src) {
  if constexpr (std::is_same_v<Item, bool>) {
    const hn::RebindToUnsigned<Tag<T>> du;
    const auto bytes = access.LoadAs(BoolTag<T>(), reinterpret_cast<const uint8_t*>(src));
    if constexpr (sizeof(T) == 1) {
      return hn::RebindMask(Tag<T>(), hn::Ne(bytes, hn::Zero(du)));
    } else {
      return hn::RebindMask(Tag<T>(), hn::Ne(hn::PromoteTo(du, bytes), hn::Zero(du)));
    }
  } else {
    return access.Load(src);
  }
}

template <typename T, typename Access, typename Value, typename Item>
HWY_INLINE void StoreResult(Access access, Value value, Item* dst) {
  if constexpr (std::is_same_v<Item, bool>) {
    const hn::RebindToUnsigned<Tag<T>> du;
    const auto ones = hn::IfThenElseZero(hn::RebindMask(du, value), hn::Set(du, 1));
    if constexpr (sizeof(T) == 1) {
      access.StoreAs(ones, BoolTag<T>(), reinterpret_cast<uint8_t*>(dst));
    } else {
      access.StoreAs(hn::TruncateTo(BoolTag<T>(), ones), BoolTag<T>(),
                     reinterpret_cast<uint8_t*>(dst));
    }
  } else {
    access.Store(value, dst);
  }
}

// Stores compute(i, access) at dst + i, for each vector of a row. Vectors have the lanes of T, and
// start at multiples of kGroup elements.
template <typename T, int kGroup = 1, typename Item, typename Compute>
HWY_INLINE void ForEachResult(Item* dst, int64_t n, bool stream, Compute compute) {
  constexpr int64_t kStep = kLanes<T>;
  int64_t i = 0;
  int64_t ragged = 0;
  // A store that splits a cache line costs as much as two, so a long row starts with a part.
  if constexpr (!std::is_same_v<Item, bool>) {
    const int64_t head = LanesToBoundary(dst);
    const bool aligns = n >= 16 * kStep && head % kGroup == 0;
    if (aligns) ragged = head;
    stream = stream && aligns;
  }
  while (true) {
    if (ragged > 0) StoreResult<T>(Partial{ragged}, compute(i, Partial{ragged}), dst + i);
    i += ragged;
    if (i == n) return;
    if constexpr (!std::is_same_v<Item, bool>) {
      for (; stream && i + kStep <= n; i += kStep) Streamed{}.Store(compute(i, Whole{}), dst + i);
    }
    for (; i + 2 * kStep <= n; i += 2 * kStep) {
      const auto first = compute(i, Whole{});
      const auto second = compute(i + kStep, Whole{});
      StoreResult<T>(Whole{}, first, dst + i);
      StoreResult<T>(Whole{}, second, dst + i + kStep);
    }
    if (i + kStep <= n) {
      StoreResult<T>(Whole{}, compute(i, Whole{}), dst + i);
      i += kStep;
    }
    ragged = n - i;
  }
}

// An operand that is a row or one repeated item. The item is spread over a vector in memory, and
// the index masked to zero, so that one loop serves both.
template <typename T, typename Item, int kParts>
class RowOperand {
 public:
  HWY_INLINE RowOperand(const MapRow& row, size_t index)
      : src_(reinterpret_cast<const Item*>(row.src[index])) {
    if ((row.repeated >> index & 1) == 0) return;
    for (int64_t i = 0; i < kLanes<T>; ++i) spread_[i] = src_[i % kParts];
    src_ = spread_;
    mask_ = 0;
  }
  RowOperand(const RowOperand&) = delete;
  RowOperand& operator=(const RowOperand&) = delete;

  struct Reader {
    const Item* src;
    int64_t mask;

    template <typename Access>
    HWY_INLINE auto operator()(int64_t i, Access access) const {
      return LoadOperand<T>(access, src + (i & mask));
    }
  };
  HWY_INLINE Reader reader() const { return {src_, mask_}; }

 private:
  HWY_ALIGN Item spread_[kLanes<T>];
  const Item* src_;
  int64_t mask_ = -1;
};

// A MapKernel that applies Expression, which computes on T. An element is kParts lanes: two for a
// complex number.
template <typename Expression, typename T, int kParts, typename Result, typename First,
          typename... Others>
struct RowLoop {
  static HWY_FLATTEN void Run(const MapRow& row, int64_t n) {
    Run(row, n * kParts, std::index_sequence_for<Others...>());
  }

 private:
  template <size_t... kOthers>
  static HWY_INLINE void Run(const MapRow& row, int64_t n, std::index_sequence<kOthers...>) {
    constexpr unsigned kAllButFirst = ((2U << kOthers) | ... | 0);
    // Bounds and factors are usually one value each, which then stays in a register.
    if constexpr (kParts == 1 && !std::is_same_v<First, bool>) {
      if (sizeof...(Others) == 0 || row.repeated == kAllButFirst)
        return WithValues(row, n, Splat(*reinterpret_cast<const Others*>(row.src[1 + kOthers]))...);
    }
    // Masking the indices costs a sum in the cache a tenth of its speed (Zen 3).
    if constexpr (sizeof...(Others) == 1 && std::is_same_v<Result, T>) {
      if (row.repeated == 0) {
        const auto* a = reinterpret_cast<const T*>(row.src[0]);
        const auto* b = reinterpret_cast<const T*>(row.src[1]);
        return WithReaders(
            row, n, [=](int64_t i, auto access) HWY_ATTR { return access.Load(a + i); },
            [=](int64_t i, auto access) HWY_ATTR { return access.Load(b + i); });
      }
    }
    if constexpr (sizeof...(Others) > 0) {
      WithReaders(row, n, RowOperand<T, First, kParts>(row, 0).reader(),
                  RowOperand<T, Others, kParts>(row, 1 + kOthers).reader()...);
    }
  }

  template <typename... Values>
  static HWY_INLINE void WithValues(const MapRow& row, int64_t n, Values... values) {
    const auto* src = reinterpret_cast<const First*>(row.src[0]);
    ForEachResult<T>(reinterpret_cast<Result*>(row.dst), n, row.stream,
                     [=](int64_t i, auto access)
                         HWY_ATTR { return Expression()(access.Load(src + i), values...); });
  }

  template <typename... Readers>
  static HWY_INLINE void WithReaders(const MapRow& row, int64_t n, Readers... readers) {
    ForEachResult<T, kParts>(reinterpret_cast<Result*>(row.dst), n, row.stream,
                             [=](int64_t i, auto access)
                                 HWY_ATTR { return Expression()(readers(i, access)...); });
  }
};

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
