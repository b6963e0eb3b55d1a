// The row kernels that move bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cpu/simd/tables.h"
#include "core/dtype.h"
#include "core/tensor.h"
#include "kernels/movement.h"
#include "kernels/types.h"

namespace opkiln {

template <typename Byte>
struct Strided {
  Byte* data;
  int64_t stride;  // Bytes between rows.

  Byte* Row(int64_t row) const { return data + row * stride; }
  Strided From(int64_t row) const { return {Row(row), stride}; }
};
using Source = Strided<const std::byte>;
using Target = Strided<std::byte>;

// One vector of a shuffle's output is merged from its terms. A term is a window of a source and a
// mask, which gives for each byte of the vector its index in the window, or 0x80.
inline constexpr int kShuffleWindow = 16;  // The window that every instruction set can permute.
inline constexpr int kMaxShuffleWindow = 64;
struct ShuffleTerm {
  int64_t source;
  int64_t offset;
};
struct ShuffleVector {
  int32_t target;
  int32_t offset;

  int32_t term_count;
};
struct ShuffleSteps {
  std::span<const ShuffleVector> vectors;
  const ShuffleTerm* terms;
  const uint8_t* masks;  // One vector's worth per term.
};

// The strides are per step.
using ShuffleKernel = void (*)(const ShuffleSteps& program, const Source* src, const Target* dst,
                               int64_t steps);

// For windows of 16, 32 and 64 bytes. Those that the instruction set lacks are null.
using ShuffleKernels = std::array<ShuffleKernel, 3>;

// Such rows, as of x[::2] or a complex array's real parts, `copy_rows` takes in whole vectors.
constexpr bool IsEveryOther(int64_t src_stride, int64_t dst_stride, int64_t row_bytes) {
  return dst_stride == row_bytes && src_stride == 2 * row_bytes && row_bytes > 0 &&
         8 % row_bytes == 0;
}

struct RunOffsets {
  int64_t src;
  int64_t dst;
};

struct MoveKernels {
  bool CanShuffle() const { return shuffles[0][0] != nullptr; }

  int vector_bytes;

  void (*copy)(const std::byte* src, std::byte* dst, int64_t bytes);
  // With non-temporal stores. Call `fence` before another thread may read the result.
  void (*stream)(const std::byte* src, std::byte* dst, int64_t bytes);
  void (*fence)();

  void (*copy_rows)(Source src, Target dst, int64_t row_bytes, int64_t rows);
  // Copies the runs at `offsets` within each row.
  void (*copy_runs)(Source src, Target dst, std::span<const RunOffsets> offsets, int64_t run_bytes,
                    int64_t rows);
  // Copies row `row` of each array to its piece of `joined_row`.
  void (*join_row)(Tensors arrays, const Piece* pieces, int64_t row, std::byte* joined_row);
  // Fills each target row with repeats of the source row, of at most kShuffleWindow bytes.
  // `row_bytes` is at least that. Null if the instruction set cannot permute bytes.
  void (*repeat_rows)(Source src, int64_t item_bytes, Target dst, int64_t row_bytes, int64_t rows);
  // `item_bytes` is a power of two up to 16, and divides `bytes`.
  void (*fill)(const std::byte* item, int64_t item_bytes, std::byte* dst, int64_t bytes,
               bool stream);
  // For data that moves in lanes of 1, 2 and 4 bytes.
  std::array<ShuffleKernels, 3> shuffles;

  // These three work in tiles. They return false, having done nothing, if none fits.
  // dst[column][row] = src[row][column].
  bool (*transpose)(Source src, Target dst, int64_t item_bytes, int64_t rows, int64_t columns);
  // Row r holds item r of each plane, counted from `offset` bytes into it.
  bool (*interleave)(Tensors planes, int64_t offset, Target dst, int64_t item_bytes, int64_t rows);
  bool (*deinterleave)(Source src, Tensors planes, int64_t offset, int64_t item_bytes,
                       int64_t rows);
};

}  // namespace opkiln
