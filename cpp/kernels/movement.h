// Kernels that move bytes. They know widths and not dtypes, so each serves every dtype.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/fold.h"

namespace opkiln {

// Writes `item` to a dense output, `count` times. No input.
struct FillPlan {
  static constexpr const char* kName = "fill";
  std::span<const std::byte> item;
  int64_t count;
};

inline constexpr int kSrc = 0;  // Indices into Loop::stride for a copy.
inline constexpr int kDst = 1;

// Copies one contiguous run per iteration of `loops`, between memory that does not overlap.
// Tiling a dense float32 (5, 3) by (1, 4) has 12-byte runs and loops {5, {12, 48}}, {4, {0, 12}}.
struct CopyPlan {
  static constexpr const char* kName = "copy";
  int64_t run_bytes;
  Loops loops;
};

// The loop along which the source is contiguous, or loops.size().
inline size_t ContiguousSourceLoop(const CopyPlan& plan) {
  return std::ranges::find(plan.loops, plan.run_bytes,
                           [](const Loop& l) { return l.stride[kSrc]; }) -
         plan.loops.begin();
}

// Whether the target is contiguous along the innermost loop, and the source along another.
inline bool IsTransposition(const CopyPlan& plan) {
  return ContiguousSourceLoop(plan) + 1 < plan.loops.size() &&
         plan.loops.back().stride[kDst] == plan.run_bytes && plan.loops.back().stride[kSrc] != 0;
}

// Converts the input to the output's dtype or byte order, as NumPy does. Both have one shape and
// any strides. It is for the conversions that Fn::kCast lacks, on the host, and NumPy runs it.
struct CastPlan {
  static constexpr const char* kName = "cast";
};

// One array's part of each row of a dense, joined array.
struct Piece {
  int64_t offset;      // Where the part starts in a joined row.
  int64_t bytes;       // Zero for an array that the kernel is to skip.
  int64_t row_stride;  // The distance between rows in the array itself.
};

struct JoinedRows {
  int64_t row_count;
  int64_t row_bytes;   // The sum of the pieces' bytes.
  int64_t row_stride;  // The distance between rows in the joined array.
  std::span<const Piece> pieces;
};

// Input i goes to piece i of the output. Offsets ascend.
struct ConcatPlan : JoinedRows {
  static constexpr const char* kName = "concat";
};

// Piece i of the input goes to output i, which is dense. Pieces may overlap and be in any order.
struct SplitPlan : JoinedRows {
  static constexpr const char* kName = "split";
};

}  // namespace opkiln
