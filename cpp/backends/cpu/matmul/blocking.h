// How a matrix product C[m, n] = A[m, k] B[k, n] is cut up for the registers, caches and threads.
//
// - A panel is a few vectors of columns (NR), whose sums for up to six rows (MR) fit the registers.
// - A depth block is up to 256 terms of the sums (KC), so that a panel's part of B stays in the
//   cache, and a long sum has subtotals.
// - A row block is up to 240 rows (MC), which pass over that part of B together.
#pragma once

#include <functional>

#include "backends/cpu/device.h"
#include "backends/cpu/matmul/rows.h"

namespace opkiln::cpu {

inline constexpr int64_t kMaxDepth = 256;
inline constexpr int64_t kMaxSegments = 16;  // In a depth block.
inline constexpr int64_t kMaxBlockRows = 240;
// Packing B pays only if enough rows reuse it. With so many or fewer, B is read in place.
inline constexpr int64_t kFewRows = 12;

// Part `index` of `total` things, when they are cut into `parts` as evenly as can be.
inline Range ShareOf(int64_t total, int64_t parts, int64_t index) {
  if (parts == 1) return {0, total};  // Divisions show in the time of a small call.
  const int64_t first = total / parts * index + std::min(index, total % parts);
  return {first, first + total / parts + (index < total % parts ? 1 : 0)};
}

// The cuts depend on n, the type and the instruction set alone, and so does packed B.
class Panels {
 public:
  template <typename Kernels>
  Panels(int64_t n, const Kernels& simd)
      : lanes_(simd.lanes),
        n_(n),
        vectors_(CeilDiv(n, lanes_)),
        count_(CeilDiv(vectors_, simd.panel_vectors)) {
    // A panel of one vector is bound by its loads, so it joins a neighbour, in tiles of fewer rows.
    if (simd.panel_vectors == 2) count_ = std::max<int64_t>(vectors_ / 2, 1);
    // Threads share a few rows by panels, and two is their commonest number. Panels of under three
    // vectors would be bound by their loads.
    if (count_ > 1 && 3 * RoundUp(count_, 2) <= vectors_) count_ = RoundUp(count_, 2);
  }

  int64_t count() const { return count_; }
  int64_t most_vectors() const { return CeilDiv(vectors_, count_); }
  int64_t padded_columns() const { return vectors_ * lanes_; }
  Range At(int64_t index) const {
    if (count_ == 1) return {0, n_};
    return {index * vectors_ / count_ * lanes_,
            std::min((index + 1) * vectors_ / count_ * lanes_, n_)};
  }

 private:
  int64_t lanes_;
  int64_t n_;
  int64_t vectors_;
  int64_t count_;
};

// A row of A is made of segments, whose terms are adjacent in memory. A plain matrix has one, and a
// convolution one for each tap. A depth block is `count` whole segments, or a part of one.
struct DepthBlock {
  int64_t segment;
  int64_t count;
  int64_t start;  // Within the segment.
  int64_t length;
  int64_t first_term;

  int64_t terms() const { return count * length; }
};

// The cuts decide the rounding of the sums, so they depend on neither m nor the threads.
class DepthBlocks {
 public:
  DepthBlocks(int64_t k, int64_t segment_length)
      : length_(segment_length),
        segments_(k == segment_length ? 1 : k / segment_length),
        parts_(CeilDiv(length_, kMaxDepth)),
        count_(parts_ > 1 || segments_ == 1
                   ? segments_ * parts_
                   : CeilDiv(segments_, std::min(kMaxDepth / length_, kMaxSegments))) {}

  int64_t count() const { return count_; }

  DepthBlock At(int64_t index) const {
    if (parts_ == 1) {
      const Range segments = ShareOf(segments_, count_, index);
      return {.segment = segments.first,
              .count = segments.size(),
              .start = 0,
              .length = length_,
              .first_term = segments.first * length_};
    }
    const int64_t segment = index / parts_;
    const Range part = ShareOf(length_, parts_, index % parts_);
    return {.segment = segment,
            .count = 1,
            .start = part.first,
            .length = part.size(),
            .first_term = segment * length_ + part.first};
  }

 private:
  int64_t length_;  // Of a segment.
  int64_t segments_;
  int64_t parts_;  // Of a segment.
  int64_t count_;
};

using RowBlockVisitor = std::function<void(Range rows, int64_t item, Range panels)>;

// Covers a batch of products on the device's threads, in blocks of at most `most_rows`, each for
// some panels of one item of the batch.
void ForEachRowBlock(const CpuDevice& device, int64_t m, int64_t most_rows, const Panels& panels,
                     int64_t batch, int64_t k, const RowBlockVisitor& visit);

}  // namespace opkiln::cpu
