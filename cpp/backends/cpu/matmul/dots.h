// The row kernels of products whose factors are narrower than their sums. One instruction takes the
// dot product of a *word* of A, 32 bits of adjacent terms, with the same terms of a vector of
// columns of B.
#pragma once

#include <cstddef>

#include "core/dtype.h"
#include "kernels/quantized.h"

namespace opkiln {

// The windows of some output pixels, which become dense rows of words.
struct DotRows {
  const Window& window;
  Range pixels;
  int64_t channels;  // That a tap reads. The window's are those from pixel to pixel.
  const std::byte* src;
  const std::byte* src_end;  // A kernel may read up to here.
  // An integer is unsigned after an XOR with `flip`, and so is `zero`.
  uint8_t flip;
  uint8_t zero;
  std::byte* dst;
  int64_t pitch;  // In bytes. Each row has a vector to spare.
};

// Those rows times one panel of packed B. The sums are dense rows of whole vectors.
struct DotBlock {
  const std::byte* a;
  int64_t pitch;
  int64_t m;
  int64_t words;
  const std::byte* b;  // [words][columns]
  int64_t vectors;
  void* sums;
  // Part of the next panel, to bring into L2 meanwhile: so many bytes for each word of each tile.
  const std::byte* next;
  int64_t next_step;
};

// Vectors of weights that were left out of a panel of B; see spills.h.
struct SpilledWords {
  int64_t vector;  // Of the panel.
  int64_t count;
  const int32_t* words;   // The word of A that each one meets.
  const int8_t* weights;  // [count][lanes][4]
};

struct DotKernels {
  int64_t lanes;
  int64_t panel_vectors;
  int64_t word_terms;
  int64_t b_word_bytes;           // The same terms of B may be narrower than A's.
  bool is_native;                 // Whether the processor has the instruction.
  bool stages_bytes_as_they_are;  // Unsigned ones.
  void (*stage)(const DotRows& rows);
  void (*multiply)(const DotBlock& block);
  // For integers: what `zero` is staged as, and the sum of the first n terms of a staged row.
  int32_t (*staged_zero)(uint8_t zero);
  int32_t (*row_sum)(const std::byte* row, int64_t n);
};

// Finished sums of m rows by n columns. The lists start at their first column, and those that the
// plan lacks are null.
struct SumsToStore {
  const void* sums;
  int64_t sums_step;  // In items. A row is readable to a whole number of vectors.
  int64_t m;
  int64_t n;
  const float* scales;
  const float* bias;
  const std::byte* residual;
  std::byte* dst;
  int64_t ldc;  // In items. The residual's too.
};

// An integer sum still lacks its zeros: it is too large by
// a_zero * column_sums[column] + (b_zeros[column] - b_shift) * row_sums[row].
struct ZeroTerms {
  int32_t a_zero;
  const int32_t* column_sums;  // Readable to a whole number of vectors.
  const int32_t* b_zeros;
  int32_t b_shift;
  const int32_t* row_sums;  // Null if that term is zero.
};

// A depthwise convolution of m pixels, for n channels.
struct DepthwiseBlock {
  const uint8_t* const* cells;  // [m][taps], each at its first channel.
  int64_t m;
  int64_t taps;
  int64_t first_channel;
  int64_t n;
  bool is_signed;
  const int32_t* weights;  // [taps][weights_step], less their zeros, from `first_channel` on.
  int64_t weights_step;
  int32_t* sums;
  int64_t sums_step;
};

// Some terms and columns of a BlockMatMulPlan's weights.
struct BlockWeights {
  const BlockMatMulPlan& plan;
  const uint32_t* codes;
  const float* scales;
  const float* zeros;  // May be null.
  Range terms;         // The first is a multiple of 8.
  Range columns;
};

struct NarrowKernels {
  DotKernels integers;
  // Quicker than `integers` where that is not native, but its B must be without its spills. Only
  // x86 from AVX2 on has these two.
  DotKernels saturating;
  void (*add_spills)(const DotBlock& block, const SpilledWords& spills);
  DotKernels bfloat16;
  void (*store_integers)(const IntegerConvPlan& plan, ScalarType type, const SumsToStore& sums,
                         const ZeroTerms& zeros);
  void (*store_floats)(Activation activation, const SumsToStore& sums);
  void (*depthwise)(const DepthwiseBlock& block);
  // Writes a dense row of floats for each term, in whole vectors, and up to 7 more rows.
  void (*widen_blocks)(const BlockWeights& weights, float* dst);
  // Writes the sums of one row of A, in whole vectors. It reads the codes row by row.
  void (*stream_blocks)(const BlockWeights& weights, const float* a, float* sums);
};

}  // namespace opkiln
