// Every kernel here adds the same terms in the same order, so they may share a row of output.
#include "backends/cpu/window/simd/slots.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

template <typename T, typename Access>
HWY_INLINE Vec<T> LoadBias(const Filter<T>& filter, int64_t element, Access access) {
  return filter.bias != nullptr ? access.Load(filter.bias + element) : hn::Zero(Tag<T>());
}

// reader(slot, access) returns the function that loads that slot's input at a tap's offset.
template <typename T, typename Reader>
HWY_INLINE void Convolve(const Patch<T>& patch, const Filter<T>& filter, T* dst, Reader reader) {
  const bool repeats = patch.length > filter.period;
  ForEachSlots<kLanes<T>>(patch, [&](const Slot* slots, auto access) HWY_ATTR {
    const decltype(reader(slots[0], access)) load[kSlots] = {
        reader(slots[0], access), reader(slots[1], access), reader(slots[2], access),
        reader(slots[3], access)};
    const T* weights[kSlots];
    Vec<T> sum[kSlots];
    HWY_UNROLL(4)
    for (int k = 0; k < kSlots; ++k) {
      // A patch that repeats is short, and a 32-bit remainder is several times as quick.
      const int64_t phase =
          repeats ? static_cast<uint32_t>(slots[k].element) % static_cast<uint32_t>(filter.period)
                  : slots[k].element;
      weights[k] = filter.weights + phase;
      sum[k] = LoadBias(filter, phase, access);
    }
    for (int64_t row = 0; row < patch.rows; ++row) {
      int64_t tap = row * patch.row_step;
      int64_t weight = row * filter.row_step;
      for (int64_t column = 0; column < patch.columns; ++column) {
        HWY_UNROLL(4)
        for (int k = 0; k < kSlots; ++k)
          sum[k] = hn::MulAdd(load[k](tap), access.Load(weights[k] + weight), sum[k]);
        tap += patch.column_step;
        weight += filter.column_step;
      }
    }
    Activate(filter.activation, sum);
    HWY_UNROLL(4)
    for (int k = 0; k < kSlots; ++k)
      access.Store(sum[k], dst + slots[k].pixel * patch.length + slots[k].element);
  });
}

// Where masks are free, a pixel that does not fill a vector still beats the general kernel.
constexpr bool kMasksPixels = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// Calls body(c, access) for vectors that cover a pixel. The last overlaps its neighbour.
template <typename T, bool kNarrow, typename Body>
HWY_INLINE void CoverPixel(int64_t channels, Body body) {
  if constexpr (kNarrow) {
    body(0, Partial{channels});
  } else {
    ForEachTile(channels, kLanes<T>, [&](int64_t c) HWY_ATTR { body(c, Whole{}); });
  }
}

// Adjacent outputs share the loads of their weights. With kEdge, some of their taps are padding.
template <bool kEdge, bool kNarrow, typename T>
HWY_NOINLINE HWY_FLATTEN void ConvolvePixels(const Patch<T>& shared, const Filter<T>& filter,
                                             const TapColumns at, T* dst) {
  constexpr int kPixels = DepthwiseKernels<T>::kMinRowPixels;
  const Patch<T> patch = shared;
  const auto is_inside = [&](int64_t column) {
    return !kEdge || static_cast<uint64_t>(column) < static_cast<uint64_t>(at.width);
  };
  const int64_t pixel_step = at.stride * patch.length;
  CoverPixel<T, kNarrow>(patch.length, [&](int64_t c, auto access) HWY_ATTR {
    Vec<T> sum[kPixels];
    const Vec<T> bias = LoadBias(filter, c, access);
    HWY_UNROLL(8)
    for (int p = 0; p < kPixels; ++p) sum[p] = bias;
    for (int64_t row = 0; row < patch.rows; ++row) {
      const T* weights = filter.weights + row * filter.row_step + c;
      // Where neighbouring windows share columns, several taps share their loads.
      int64_t tap = 0;
      const auto add = [&]<int kTaps>() HWY_ATTR {
        Vec<T> w[kTaps];
        HWY_UNROLL(3)
        for (int k = 0; k < kTaps; ++k, weights += filter.column_step) w[k] = access.Load(weights);
        int64_t column = at.start + tap * at.dilation;
        const T* src = patch.src + (row * patch.row_step + column * patch.length + c);
        HWY_UNROLL(10)
        for (int i = 0; i < kPixels + kTaps - 1; ++i, column += at.stride, src += pixel_step) {
          if (!is_inside(column)) continue;
          const Vec<T> x = access.Load(src);
          HWY_UNROLL(3)
          for (int k = 0; k < kTaps; ++k) {
            if (i >= k && i - k < kPixels) sum[i - k] = hn::MulAdd(x, w[k], sum[i - k]);
          }
        }
        tap += kTaps;
      };
      while (at.stride == at.dilation && tap + 3 <= patch.columns) add.template operator()<3>();
      while (tap < patch.columns) add.template operator()<1>();
    }
    Activate(filter.activation, sum);
    HWY_UNROLL(8)
    for (int p = 0; p < kPixels; ++p) access.Store(sum[p], dst + p * patch.length + c);
  });
}

template <bool kNarrow, typename T>
void ConvolveRow(const Patch<T>& patch, const Filter<T>& filter, const TapColumns& columns,
                 T* dst) {
  if constexpr (kMasksPixels && !kNarrow) {
    if (patch.length < kLanes<T>) return ConvolveRow<true>(patch, filter, columns, dst);
  }
  constexpr int kPixels = DepthwiseKernels<T>::kMinRowPixels;
  ForEachTile(patch.pixels, kPixels, [&](int64_t pixel) HWY_ATTR {
    TapColumns at = columns;
    at.start += pixel * at.stride;
    const int64_t end = at.start + (kPixels - 1) * at.stride + (patch.columns - 1) * at.dilation;
    const auto kernel = at.start < 0 || end >= at.width ? ConvolvePixels<true, kNarrow, T>
                                                        : ConvolvePixels<false, kNarrow, T>;
    kernel(patch, filter, at, dst + pixel * patch.length);
  });
}

template <typename T>
HWY_FLATTEN void ConvolvePatch(const Patch<T>& shared, const Filter<T>& filter, T* dst) {
  const Patch<T> patch = shared;
  Convolve(patch, Filter<T>(filter), dst, [&](Slot slot, auto access) HWY_ATTR {
    const T* src = patch.src + slot.pixel * patch.pixel_step + slot.element;
    return [=](int64_t tap) HWY_ATTR { return access.Load(src + tap); };
  });
}

// A vector of outputs reads at most a vector of adjacent channels, which a permute spreads out.
template <typename T>
HWY_FLATTEN void ConvolveSpread(const Patch<T>& shared, const Filter<T>& filter,
                                const Spread& spread, T* dst) {
  const Patch<T> patch = shared;
  using Index = hwy::MakeSigned<Accumulator<T>>;
  const int64_t count = HWY_MIN(spread.channels, kLanes<T>);
  Convolve(patch, Filter<T>(filter), dst, [&](Slot slot, auto) HWY_ATTR {
    const int64_t* channels = spread.channel_of + slot.element;
    const int64_t first = HWY_MIN(channels[0], spread.channels - count);
    const auto relative = [&](int64_t i) HWY_ATTR {
      return hn::Sub(Whole{}.Load(channels + i), hn::Set(Tag<int64_t>(), first));
    };
    Vec<Index> lanes;
    if constexpr (sizeof(Index) == 8) {
      lanes = relative(0);
    } else {
      lanes = hn::ConcatEven(Tag<Index>(), hn::BitCast(Tag<Index>(), relative(kLanes<int64_t>)),
                             hn::BitCast(Tag<Index>(), relative(0)));
    }
    const auto indices = hn::IndicesFromVec(Tag<T>(), lanes);
    const T* src = patch.src + slot.pixel * patch.pixel_step + first;
    return [=](int64_t tap) HWY_ATTR {
      return hn::TableLookupLanes(
          count == kLanes<T> ? Whole{}.Load(src + tap) : Partial{count}.Load(src + tap), indices);
    };
  });
}

// kPixels adjacent outputs, a vector of channels at a time. Each input column is loaded once per
// row and feeds all the windows that hold it. The columns [first, last) are in the input, and
// `origin` is the offset of column 0.
template <int kWidth, int kStride, int kPixels, bool kNarrow, typename T>
HWY_NOINLINE HWY_FLATTEN void Tile(const Patch<T>& patch, const Filter<T>& filter, int64_t origin,
                                   int64_t first, int64_t last, T* dst) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const int64_t channels = patch.length;
  CoverPixel<T, kNarrow>(channels, [&](int64_t c, auto access) HWY_ATTR {
    Vec<T> sum[kPixels];
    const Vec<T> bias = LoadBias(filter, c, access);
    HWY_UNROLL(16)
    for (int p = 0; p < kPixels; ++p) sum[p] = bias;

    for (int64_t row = 0; row < patch.rows; ++row) {
      Vec<T> weights[kWidth];
      const T* weight = filter.weights + row * filter.row_step + c;
      HWY_UNROLL(7)
      for (int k = 0; k < kWidth; ++k, weight += channels) weights[k] = access.Load(weight);

      const T* src = patch.src + (origin + row * patch.row_step + c);
      HWY_UNROLL(40)
      for (int column = 0; column < kColumns; ++column, src += channels) {
        // Stops the compiler from keeping every column's offset, which it would spill.
        asm("" : "+r"(src));
        if (column < kWidth / 2 && column < first) continue;
        if (column >= kColumns - kWidth / 2 && column >= last) continue;
        const Vec<T> x = access.Load(src);
        HWY_UNROLL(7)
        for (int k = 0; k < kWidth; ++k) {
          const int start = column - k;
          if (start < 0 || start % kStride != 0 || start / kStride >= kPixels) continue;
          sum[start / kStride] = hn::MulAdd(x, weights[k], sum[start / kStride]);
        }
      }
    }

    Activate(filter.activation, sum);
    T* to = dst + c;
    HWY_UNROLL(16)
    for (int p = 0; p < kPixels; ++p, to += channels) access.Store(sum[p], to);
  });
}

template <int kWidth, int kStride, typename T, bool kNarrow = false>
void Tiles(const Patch<T>& patch, const Filter<T>& filter, int64_t skipped, int64_t available,
           T* dst) {
  if constexpr (kMasksPixels && !kNarrow) {
    if (patch.length < kLanes<T>)
      return Tiles<kWidth, kStride, T, true>(patch, filter, skipped, available, dst);
  }
  // Seven divides the widths of most networks' images, and with 7 weights fits 16 registers.
  constexpr int kWide = 7;
  constexpr int kShort = DepthwiseKernels<T>::kMinTilePixels;
  int64_t next = 0;
  const auto run = [&](auto tile, int64_t size) {
    const int64_t pixel = HWY_MIN(next, patch.pixels - size);
    const int64_t column = pixel * kStride - skipped;
    tile(patch, filter, column * patch.length, -column, available - column,
         dst + pixel * patch.length);
    next += size;
  };
  if constexpr (kRegisters >= 32 && kStride == 1 && !kNarrow) {  // Up to 15% faster on Zen 4.
    while (patch.pixels - next >= int64_t{2} * kWide)
      run(Tile<kWidth, kStride, 2 * kWide, kNarrow, T>, 2 * kWide);
  }
  while (next < patch.pixels) {
    const int64_t left = patch.pixels - next;
    if (patch.pixels >= kWide && left > kShort && left != int64_t{2} * kShort) {
      run(Tile<kWidth, kStride, kWide, kNarrow, T>, kWide);
    } else {
      run(Tile<kWidth, kStride, kShort, kNarrow, T>, kShort);
    }
  }
}

}  // namespace

void AddDepthwiseKernels(WindowKernels& window) {
  window.rows.ForEach([]<typename T>(WindowRows<T>& kernels) {
    if constexpr (!std::is_integral_v<T>) {
      kernels.depthwise = {.patch = ConvolvePatch<T>,
                           .spread = ConvolveSpread<T>,
                           .min_channels = kMasksPixels ? kLanes<T> / 4 : kLanes<T>,
                           .row = ConvolveRow<false, T>,
                           .tiles = {{Tiles<3, 1, T>, Tiles<3, 2, T>},
                                     {Tiles<5, 1, T>, Tiles<5, 2, T>},
                                     {Tiles<7, 1, T>, Tiles<7, 2, T>}}};
    }
  });
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
