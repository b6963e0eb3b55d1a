// The loops of an 8-bit or bfloat16 convolution around its microkernel. A block of windows is
// staged as dense rows of words, and each sum is then taken whole, in registers.
#pragma once

#include "backends/cpu/matmul/blocking.h"
#include "backends/cpu/scratch.h"
#include "core/memory.h"

namespace opkiln::cpu {

inline constexpr int64_t kMaxDotRows = 96;  // In a block.

struct DotScratch {
  static constexpr int64_t kSumRows = 48;

  std::byte sums[kSumRows * kMaxPanelBytes];
  int32_t row_sums[kMaxDotRows];
  std::byte rows[int64_t{176} << 10];
};
static_assert(sizeof(DotScratch) <= kMaxScratchBytes);

// Some finished rows of one panel.
struct DotSums {
  int64_t group;
  Range pixels;
  Range columns;  // Within the group.
  const void* sums;
  int64_t step;
  const int32_t* row_sums;
  const DotBlock* block = nullptr;  // What was multiplied.
};

class DotProduct {
 public:
  // A tap reads `channels` items. Packed B is [group][panel][word][column].
  DotProduct(const CpuDevice& device, const DotKernels& simd, const ConvPlan& plan,
             int64_t channels)
      : device_(device),
        simd_(simd),
        plan_(plan),
        channels_(channels),
        depth_(plan.window.rows.size * plan.window.columns.size * channels),
        words_(CeilDiv(depth_, simd.word_terms)),
        panels_(plan.group_filters(), simd) {}

  int64_t padded_columns() const { return panels_.padded_columns(); }
  int64_t packed_bytes() const { return Offset(plan_.groups, 0); }

  // Packs dense weights. convert(weight, column) gives a packed item, and one thread takes all the
  // terms of a column. The columns are numbered as they are padded.
  template <typename Item, typename T, typename Convert>
  void Pack(const T* weights, void* packed, Convert convert) const {
    const int64_t terms = simd_.word_terms;
    const Cost cost{.cycles = depth_ * panels_.most_vectors() * simd_.lanes, .grain = 4};
    device_.ParallelFor(plan_.groups * panels_.count(), cost, [&](int64_t first, int64_t last) {
      for (; first < last; ++first) {
        const int64_t group = first / panels_.count();
        const Range panel = panels_.At(first % panels_.count());
        const int64_t width = RoundUp(panel.size(), simd_.lanes);
        auto* dst =
            reinterpret_cast<Item*>(static_cast<std::byte*>(packed) + Offset(group, panel.first));
        std::fill_n(dst, words_ * width * terms, Item{});
        const T* src = weights + group * plan_.group_filters() + panel.first;
        const int64_t column = group * padded_columns() + panel.first;
        for (int64_t term = 0; term < depth_; ++term, src += plan_.filters) {
          Item* items = dst + term / terms * width * terms + term % terms;
          for (int64_t i = 0; i < panel.size(); ++i) items[i * terms] = convert(src[i], column + i);
        }
      }
    });
  }

  // Calls visit(first, words, step) for each vector of packed columns, in order. `first` points to
  // its first word, and the others follow at `step` bytes.
  template <typename Visit>
  void ForEachPackedVector(void* packed, Visit visit) const {
    const int64_t vector_bytes = simd_.lanes * simd_.b_word_bytes;
    for (int64_t i = 0; i < plan_.groups * panels_.count(); ++i) {
      const Range panel = panels_.At(i % panels_.count());
      const int64_t step = CeilDiv(panel.size(), simd_.lanes) * vector_bytes;
      std::byte* first = static_cast<std::byte*>(packed) + Offset(i / panels_.count(), panel.first);
      for (int64_t at = 0; at < step; at += vector_bytes) visit(first + at, words_, step);
    }
  }

  struct Source {
    const Tensor& x;
    const std::byte* end;
    uint8_t flip = 0;
    uint8_t zero = 0;
    bool sums_rows = false;  // Whether to find the sum of each row's terms, less their zero.
  };

  // Calls store(DotSums) until all the outputs are done.
  template <typename Store>
  void Run(const Source& source, const void* packed, Store store) const {
    // An odd number of cache lines spreads the rows over the cache's sets.
    const int64_t pitch = ((CeilDiv(4 * words_, 64) + 1) | 1) * 64;
    const int64_t fit = std::min<int64_t>(sizeof(DotScratch::rows) / pitch, kMaxDotRows);
    const int64_t most = std::max<int64_t>(fit / kTileRows, 1) * kTileRows;
    ForEachRowBlock(device_, plan_.pixels(), most, panels_, plan_.groups, words_,
                    [&](Range pixels, int64_t group, Range panels) {
                      for (int64_t first = pixels.first; first < pixels.last; first += fit) {
                        const Range part{first, std::min(first + fit, pixels.last)};
                        const Rows rows = FindRows(source, group, part, pitch);
                        for (int64_t i = panels.first; i < panels.last; ++i)
                          RunPanel(packed, group, part, i, rows, store);
                      }
                    });
  }

 private:
  int64_t Offset(int64_t group, int64_t column) const {
    return (group * padded_columns() + column) * words_ * simd_.b_word_bytes;
  }

  struct Rows {
    const std::byte* first;
    int64_t pitch;
  };

  // Whether each window is whole words of the input, which staging would only copy.
  bool ReadsInPlace(const Source& source) const {
    return simd_.stages_bytes_as_they_are && source.flip == 0 && !source.sums_rows &&
           depth_ % simd_.word_terms == 0 && plan_.window.rows.IsPointwise() &&
           plan_.window.columns.IsPointwise();
  }

  Rows FindRows(const Source& source, int64_t group, Range pixels, int64_t pitch) const {
    const std::byte* src = Data(source.x) + group * channels_ * source.x.dtype.bytes;
    if (const int64_t step = plan_.window.channels; ReadsInPlace(source))
      return {src + pixels.first * step, step};
    DotScratch& scratch = *ThreadScratch<DotScratch>();
    simd_.stage({.window = plan_.window,
                 .pixels = pixels,
                 .channels = channels_,
                 .src = src,
                 .src_end = source.end,
                 .flip = source.flip,
                 .zero = source.zero,
                 .dst = scratch.rows,
                 .pitch = pitch});
    for (int64_t i = 0; source.sums_rows && i < pixels.size(); ++i) {
      scratch.row_sums[i] = simd_.row_sum(scratch.rows + i * pitch, depth_) -
                            static_cast<int32_t>(depth_) * simd_.staged_zero(source.zero);
    }
    return {scratch.rows, pitch};
  }

  template <typename Store>
  void RunPanel(const void* packed, int64_t group, Range pixels, int64_t index, Rows rows,
                Store store) const {
    const Range panel = panels_.At(index);
    const auto* const weights = static_cast<const std::byte*>(packed);
    const std::byte* next = weights + Offset(group, index + 1 < panels_.count() ? panel.last : 0);
    const int64_t word_bytes = RoundUp(panel.size(), simd_.lanes) * simd_.b_word_bytes;
    const int64_t next_step =
        std::min<int64_t>(CeilDiv(word_bytes, CeilDiv(pixels.size(), kTileRows)), 64);
    DotScratch& scratch = *ThreadScratch<DotScratch>();
    const int64_t vectors = CeilDiv(panel.size(), simd_.lanes);
    // Few rows at a time let the stores of one turn drain during the next.
    constexpr int64_t kTurnWords = 384;
    const int64_t turn = std::min(CeilDiv(kTurnWords, words_) * kTileRows, DotScratch::kSumRows);
    for (int64_t row = 0, count = 0; row < pixels.size(); row += count) {
      const int64_t left = pixels.size() - row;
      count = left < std::min(turn + kTileRows, DotScratch::kSumRows) ? left : turn;
      const DotBlock block{.a = rows.first + row * rows.pitch,
                           .pitch = rows.pitch,
                           .m = count,
                           .words = words_,
                           .b = weights + Offset(group, panel.first),
                           .vectors = vectors,
                           .sums = scratch.sums,
                           .next = next + row / kTileRows * words_ * next_step,
                           .next_step = next_step};
      simd_.multiply(block);
      store(DotSums{.group = group,
                    .pixels = {pixels.first + row, pixels.first + row + count},
                    .columns = panel,
                    .sums = scratch.sums,
                    .step = vectors * simd_.lanes,
                    .row_sums = scratch.row_sums + row,
                    .block = &block});
    }
  }

  const CpuDevice& device_;
  const DotKernels& simd_;
  const ConvPlan& plan_;
  const int64_t channels_;
  const int64_t depth_;
  const int64_t words_;
  const Panels panels_;
};

// Where those sums go. `scales` and `bias` may be null. A residual is the last input.
inline SumsToStore Destination(const ConvPlan& plan, const Operands& io, const DotSums& done,
                               const float* scales, const float* bias) {
  const int64_t filter = done.group * plan.group_filters() + done.columns.first;
  const int64_t at = (done.pixels.first * plan.pixel_step() + filter) * io.outputs[0].dtype.bytes;
  return {.sums = done.sums,
          .sums_step = done.step,
          .m = done.pixels.size(),
          .n = done.columns.size(),
          .scales = scales != nullptr ? scales + filter : nullptr,
          .bias = bias != nullptr ? bias + filter : nullptr,
          .residual = plan.epilogue.has_residual ? Data(io.inputs.back()) + at : nullptr,
          .dst = Data(io.outputs[0]) + at,
          .ldc = plan.pixel_step()};
}

}  // namespace opkiln::cpu
