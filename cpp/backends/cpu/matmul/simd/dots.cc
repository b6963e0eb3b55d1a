// The microkernel of 8-bit and bfloat16 products, and the staging of its rows.
#include <cstring>

#include "backends/cpu/matmul/rows.h"
#include "backends/cpu/matmul/simd/dot_instructions.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

constexpr int kDotVectors = kRegisters >= 32 ? 4 : 2;

template <typename Dot>
constexpr int64_t kWordTerms = 4 / sizeof(typename Dot::Staged);

// Whole vectors are written, and what one writes past its run the next run overwrites.
template <typename Dot>
HWY_FLATTEN void StageRows(const DotRows& job) {
  using Source = typename Dot::Source;
  using Staged = typename Dot::Staged;
  constexpr int64_t kStep = kVector / HWY_MAX(sizeof(Source), sizeof(Staged));
  const hn::FixedTag<Staged, kStep> d;
  const uint8_t flip = job.flip;
  const uint8_t zero = job.zero;
  const auto* end = reinterpret_cast<const Source*>(job.src_end);
  const auto zeros = hn::Set(d, static_cast<Staged>(Dot::StagedZero(zero)));
  const auto pad = [&](int64_t n, Staged* dst) HWY_ATTR {
    for (int64_t i = 0; i < n; i += kStep) hn::StoreU(zeros, d, dst + i);
    return dst + n;
  };
  const auto copy = [&](const Source* src, int64_t n, Staged* dst) HWY_ATTR {
    for (int64_t i = 0; i < n; i += kStep) {
      const auto load = [&](auto from) HWY_ATTR {
        return HWY_LIKELY(end - src >= i + kStep) ? hn::LoadU(from, src + i)
                                                  : Partial{end - src - i}.LoadAs(from, src + i);
      };
      hn::StoreU(Dot::Stage(load, flip, zero), d, dst + i);
    }
    return dst + n;
  };

  const WindowAxis rows = job.window.rows;
  const WindowAxis columns = job.window.columns;
  const int64_t step = job.window.channels;
  const int64_t channels = job.channels;
  const bool taps_touch = channels == step * columns.dilation;
  const int64_t spare = -rows.size * columns.size * channels & (kWordTerms<Dot> - 1);
  if (rows.IsPointwise() && columns.IsPointwise()) {
    const Source* src = reinterpret_cast<const Source*>(job.src) + job.pixels.first * step;
    std::byte* dst = job.dst;
    const int64_t pitch = job.pitch;
    for (int64_t left = job.pixels.size(); left > 0; --left, src += step, dst += pitch)
      pad(spare, copy(src, channels, reinterpret_cast<Staged*>(dst)));
    return;
  }
  int64_t x = job.pixels.first % columns.output;
  int64_t y = job.pixels.first / columns.output % rows.output;
  int64_t image = job.pixels.first / columns.output / rows.output;
  for (int64_t pixel = 0; pixel < job.pixels.size(); ++pixel) {
    auto* dst = reinterpret_cast<Staged*>(job.dst + pixel * job.pitch);
    const Range taps = columns.Taps(x);
    const int64_t column = columns.Start(x) + taps.first * columns.dilation;
    for (int64_t tap_row = 0; tap_row < rows.size; ++tap_row) {
      const int64_t row = rows.Start(y) + tap_row * rows.dilation;
      if (row < 0 || row >= rows.input || taps.size() == 0) {
        dst = pad(columns.size * channels, dst);
        continue;
      }
      const Source* src = reinterpret_cast<const Source*>(job.src) +
                          ((image * rows.input + row) * columns.input + column) * step;
      dst = pad(taps.first * channels, dst);
      const int64_t runs = taps_touch ? 1 : taps.size();
      for (int64_t run = 0; run < runs; ++run) {
        dst = copy(src + run * columns.dilation * step,
                   taps_touch ? taps.size() * channels : channels, dst);
      }
      dst = pad((columns.size - taps.last) * channels, dst);
    }
    pad(spare, dst);
    if (++x < columns.output) continue;
    x = 0;
    if (++y < rows.output) continue;
    y = 0;
    ++image;
  }
}

template <typename Dot>
int32_t SumOfRow(const std::byte* row, int64_t n) {
  using Staged = typename Dot::Staged;
  const Tag<int32_t> d;
  const hn::Rebind<Staged, Tag<int32_t>> narrow;
  const auto* terms = reinterpret_cast<const Staged*>(row);
  Words sums = hn::Zero(d);
  for (int64_t i = 0; i < n; i += kLanes<int32_t>) {
    sums += hn::IfThenElseZero(hn::FirstN(d, HWY_MIN(n - i, kLanes<int32_t>)),
                               hn::PromoteTo(d, hn::LoadU(narrow, terms + i)));
  }
  return hn::ReduceSum(d, sums);
}

template <typename Dot, int kRows, int kVectors>
HWY_NOINLINE void MultiplyWords(const DotBlock& block, int64_t row, const std::byte* next) {
  using Sums = typename Dot::Sums;
  const hn::DFromV<Sums> d;
  constexpr int64_t kBVector = kLanes<int32_t> * Dot::kBWordBytes;
  Sums sums[kRows * kVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(d);
  const std::byte* ends[kRows];
  HWY_UNROLL(6)
  for (int p = 0; p < kRows; ++p) ends[p] = block.a + (row + p) * block.pitch + 4 * block.words;

  const std::byte* b = block.b;
  const int64_t next_step = block.next_step;
  int64_t at = -4 * block.words;
  do {
    Words panel[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) panel[v] = Dot::LoadB(b + v * kBVector);
    b += kVectors * kBVector;
    __builtin_prefetch(next, 0, 2);
    next += next_step;
    HWY_UNROLL(6)
    for (int p = 0; p < kRows; ++p) {
      int32_t word;
      std::memcpy(&word, ends[p] + at, 4);
      const Words a = hn::Set(Tag<int32_t>(), word);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) Dot::Add(a, panel[v], sums[p * kVectors + v]);
    }
  } while ((at += 4) != 0);

  auto* dst = static_cast<hn::TFromV<Sums>*>(block.sums) + row * kVectors * kLanes<int32_t>;
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], d, dst + i * kLanes<int32_t>);
}

template <typename Dot, int kVectors = HWY_MAX(kDotVectors, 3)>
void MultiplyDots(const DotBlock& block) {
  if constexpr (kVectors > 1) {
    if (block.vectors < kVectors) return MultiplyDots<Dot, kVectors - 1>(block);
  }
  constexpr int64_t kMost = kVectors > kDotVectors ? 3 : kTileRows;
  static constexpr auto kTiles = []<int... kRows>(std::integer_sequence<int, kRows...>) {
    return std::array{MultiplyWords<Dot, kRows + 1, kVectors>...};
  }(std::make_integer_sequence<int, kMost>());
  const std::byte* next = block.next;
  for (int64_t row = 0, count = 0; row < block.m; row += count) {
    const int64_t left = block.m - row;
    count = left <= kMost ? left : HWY_MIN(left / 2, kMost);
    kTiles[count - 1](block, row, next);
    next += block.words * block.next_step;
  }
}

template <typename Dot>
void AddSpills(const DotBlock& given, const SpilledWords& given_spills) {
  const DotBlock block = given;
  const SpilledWords spills = given_spills;
  const Tag<int32_t> d;
  int32_t* const first = static_cast<int32_t*>(block.sums) + spills.vector * kLanes<int32_t>;
  const auto add = [&]<int kRows>(int64_t row) HWY_ATTR {
    int32_t* const dst = first + row * block.vectors * kLanes<int32_t>;
    Words sums[kRows];
    HWY_UNROLL(6)
    for (int p = 0; p < kRows; ++p)
      sums[p] = hn::Load(d, dst + p * block.vectors * kLanes<int32_t>);
    for (int64_t i = 0; i < spills.count; ++i) {
      const Words b = hn::BitCast(d, hn::LoadU(kAs<int8_t>, spills.weights + i * kVector));
      const std::byte* a = block.a + row * block.pitch + 4 * int64_t{spills.words[i]};
      HWY_UNROLL(6)
      for (int p = 0; p < kRows; ++p) {
        int32_t word;
        std::memcpy(&word, a + p * block.pitch, 4);
        Dot::Add(hn::Set(d, word), b, sums[p]);
      }
    }
    HWY_UNROLL(6)
    for (int p = 0; p < kRows; ++p)
      hn::Store(sums[p], d, dst + p * block.vectors * kLanes<int32_t>);
  };
  int64_t row = 0;
  for (; row + kTileRows <= block.m; row += kTileRows) add.template operator()<kTileRows>(row);
  for (; row < block.m; ++row) add.template operator()<1>(row);
}

template <typename Dot>
DotKernels DotKernelsOf(bool is_native) {
  return {.lanes = kLanes<int32_t>,
          .panel_vectors = kDotVectors,
          .word_terms = kWordTerms<Dot>,
          .b_word_bytes = Dot::kBWordBytes,
          .is_native = is_native,
          .stages_bytes_as_they_are = std::is_same_v<typename Dot::Staged, uint8_t>,
          .stage = StageRows<Dot>,
          .multiply = MultiplyDots<Dot>,
          .staged_zero = Dot::StagedZero,
          .row_sum = SumOfRow<Dot>};
}

}  // namespace

void AddDotKernels(NarrowKernels& narrow) {
  [[maybe_unused]] const DotInstructions found = FindDotInstructions();
#if HWY_TARGET == HWY_SSE2
  // The code around VNNI's instruction is thus tested on any processor.
  narrow.integers = DotKernelsOf<Quads<false>>(false);
#else
  narrow.integers = found.quads ? DotKernelsOf<Quads<true>>(true) : DotKernelsOf<Pairs>(false);
#endif
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  narrow.saturating = DotKernelsOf<SaturatingQuads>(false);
  narrow.add_spills = AddSpills<SaturatingQuads>;
#endif
  narrow.bfloat16 = DotKernelsOf<BFloatPairs<false>>(false);
#if !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3
  if (found.bfloat16) narrow.bfloat16 = DotKernelsOf<BFloatPairs<true>>(true);
#endif
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
