#include <cmath>

#include "backends/cpu/window/simd/slots.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// Folds each output's taps in row-major order, and stores finish(the result).
template <typename T, typename Out, typename Combine, typename Finish>
HWY_INLINE void Reduce(const Patch<T>& shared, Out* dst, Combine combine, Finish finish) {
  const Patch<T> patch = shared;
  ForEachSlots<kLanes<T>>(patch, [&](const Slot* slots, auto access) HWY_ATTR {
    const T* src[kSlots];
    Vec<T> v[kSlots];
    HWY_UNROLL(4)
    for (int k = 0; k < kSlots; ++k) {
      src[k] = patch.src + slots[k].pixel * patch.pixel_step + slots[k].element;
      v[k] = access.Load(src[k]);
    }
    for (int64_t row = 0, column = 1; row < patch.rows; ++row, column = 0) {
      for (; column < patch.columns; ++column) {
        const int64_t tap = row * patch.row_step + column * patch.column_step;
        HWY_UNROLL(4)
        for (int k = 0; k < kSlots; ++k) v[k] = combine(v[k], access.Load(src[k] + tap));
      }
    }
    finish(v);
    HWY_UNROLL(4)
    for (int k = 0; k < kSlots; ++k)
      access.Store(v[k], dst + slots[k].pixel * patch.length + slots[k].element);
  });
}

template <typename T>
HWY_FLATTEN void MaxPool(const Patch<T>& patch, T* dst) {
  Reduce(patch, dst, [](Vec<T> a, Vec<T> b) HWY_ATTR { return MaxOrNaN(a, b); }, [](Vec<T>*) {});
}

// One running sum of a million equal terms would be wrong by a percent, so they get subtotals.
template <typename T, typename Out>
HWY_NOINLINE void AverageOfMany(const Patch<T>& patch, Accumulator<T> divisor, Out* dst) {
  const auto per_subtotal = static_cast<int64_t>(std::sqrt(patch.rows * patch.columns));
  ForEachSlots<kLanes<T>>(patch, [&](const Slot* slots, auto access) HWY_ATTR {
    for (int k = 0; k < kSlots; ++k) {
      const T* src = patch.src + slots[k].pixel * patch.pixel_step + slots[k].element;
      const Vec<T> nothing = hn::Neg(hn::Zero(Tag<T>()));
      Vec<T> total = nothing;
      Vec<T> subtotal = nothing;
      for (int64_t row = 0, terms = 0; row < patch.rows; ++row) {
        for (int64_t column = 0; column < patch.columns; ++column) {
          subtotal = hn::Add(subtotal,
                             access.Load(src + row * patch.row_step + column * patch.column_step));
          if (++terms < per_subtotal) continue;
          total = hn::Add(total, subtotal);
          subtotal = nothing;
          terms = 0;
        }
      }
      access.Store(hn::Div(hn::Add(total, subtotal), hn::Set(Tag<T>(), divisor)),
                   dst + slots[k].pixel * patch.length + slots[k].element);
    }
  });
}

template <typename T, typename Out>
HWY_FLATTEN void AveragePool(const Patch<T>& patch, Accumulator<T> divisor, Out* dst) {
  if (patch.rows * patch.columns > 256) return AverageOfMany(patch, divisor, dst);
  // Any other reciprocal is inexact, and the mean of equal numbers would not be that number.
  const bool multiplies = std::has_single_bit(static_cast<uint64_t>(divisor));
  const Vec<T> by = hn::Set(Tag<T>(), multiplies ? 1 / divisor : divisor);
  Reduce(
      patch, dst, [](Vec<T> a, Vec<T> b) HWY_ATTR { return hn::Add(a, b); },
      [=](Vec<T>* v) HWY_ATTR {
        HWY_UNROLL(4)
        for (int k = 0; k < kSlots; ++k) v[k] = multiplies ? hn::Mul(v[k], by) : hn::Div(v[k], by);
      });
}

template <typename T>
void SumPool(const Patch<T>& patch, Accumulator<T>* dst) {
  AveragePool(patch, 1, dst);
}

// Compares in 64-bit lanes, beside the positions.
template <typename T>
using Wide =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<std::is_same_v<T, uint64_t>, T, int64_t>, double>;

template <typename T, typename Access>
HWY_INLINE Vec<Wide<T>> LoadWide(const T* src, Access access) {
  const hn::Rebind<Stored<T>, Tag<int64_t>> stored;
  const auto v = Widen<T>(access.LoadAs(stored, src));
  if constexpr (sizeof(T) == 8) {
    return v;
  } else if constexpr (std::is_unsigned_v<T>) {
    return hn::BitCast(Tag<int64_t>(), hn::PromoteTo(Tag<uint64_t>(), v));
  } else {
    return hn::PromoteTo(Tag<Wide<T>>(), v);
  }
}

template <typename T>
HWY_FLATTEN void MaxIndices(const Patch<T>& shared, const TapPositions& at, int64_t* dst) {
  const Patch<T> patch = shared;
  const Tag<int64_t> di;
  ForEachSlots<kLanes<int64_t>>(patch, [&](const Slot* slots, auto access) HWY_ATTR {
    const T* src[kSlots];
    Vec<Wide<T>> best[kSlots];
    Vec<int64_t> index[kSlots];
    HWY_UNROLL(4)
    for (int k = 0; k < kSlots; ++k) {
      src[k] = patch.src + slots[k].pixel * patch.pixel_step + slots[k].element;
      best[k] = LoadWide(src[k], access);
      index[k] = hn::Zero(di);
    }
    for (int64_t row = 0, column = 1; row < patch.rows; ++row, column = 0) {
      for (; column < patch.columns; ++column) {
        const int64_t tap = row * patch.row_step + column * patch.column_step;
        const Vec<int64_t> position = hn::Set(di, row * at.row_step + column * at.column_step);
        HWY_UNROLL(4)
        for (int k = 0; k < kSlots; ++k) {
          const auto x = LoadWide(src[k] + tap, access);
          auto wins = hn::Gt(x, best[k]);
          if constexpr (!std::is_integral_v<T>)
            wins = hn::AndNot(hn::Le(x, best[k]), hn::Eq(best[k], best[k]));
          best[k] = hn::IfThenElse(wins, x, best[k]);
          index[k] = hn::IfThenElse(hn::RebindMask(di, wins), position, index[k]);
        }
      }
    }
    HWY_UNROLL(4)
    for (int k = 0; k < kSlots; ++k) {
      access.Store(hn::Add(index[k], hn::Set(di, at.first + slots[k].pixel * at.pixel_step)),
                   dst + slots[k].pixel * patch.length + slots[k].element);
    }
  });
}

}  // namespace

void AddDepthwiseKernels(WindowKernels& window);
void AddResampleKernels(WindowKernels& window);
void AddWinogradKernels(WindowKernels& window);

WindowKernels* NewWindowKernels() {
  auto* window = new WindowKernels{};
  window->rows.ForEach([]<typename T>(WindowRows<T>& kernels) {
    kernels.lanes = kLanes<T>;
    kernels.pool.max = MaxPool<T>;
    kernels.pool.max_indices = MaxIndices<T>;
    if constexpr (!std::is_integral_v<T>) {
      kernels.pool.average = AveragePool<T, T>;
      kernels.pool.sum = SumPool<T>;
    }
  });
  AddDepthwiseKernels(*window);
  AddWinogradKernels(*window);
  AddResampleKernels(*window);
  return window;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
