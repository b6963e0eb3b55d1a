// A convolution as a matrix product, whose left operand is never built: a table of pointers says
// where each pixel's terms lie in the input.
#pragma once

#include "backends/cpu/device.h"
#include "core/memory.h"

namespace opkiln::cpu {

// How a product is cut to fit the registers and the caches. It does not depend on the threads.
class ConvLayout {
 public:
  // Consecutive terms of the sums: `count` whole segments, or a part of one.
  struct Slab {
    int64_t segment;
    int64_t count;
    int64_t start;  // Within the segment.
    int64_t length;
    int64_t first_term;

    int64_t terms() const { return count * length; }
  };

  template <typename T>
  ConvLayout(const ConvPlan& plan, const RowKernels<T>& simd)
      : ConvLayout(plan, simd.lanes, simd.conv.strip_vectors, kIsHalf<T>) {}

  Slab SlabAt(int64_t index) const;
  // The filters of a strip, within its group.
  Range StripAt(int64_t index) const {
    return {index * vectors_ / strips * lanes_,
            std::min((index + 1) * vectors_ / strips * lanes_, filters_)};
  }

  // Packed weights are [group][slab][strip][term][filter], with each strip in whole vectors.
  int64_t PackedOffset(int64_t group, const Slab& slab, Range strip) const {
    return (group * depth_ + slab.first_term) * vectors_ * lanes_ + slab.terms() * strip.first;
  }
  int64_t packed_per_group() const { return depth_ * vectors_ * lanes_; }

  // A segment is the terms that are adjacent in the input: one tap, or a row of the window.
  int64_t segment_taps;
  int64_t slabs;
  int64_t strips;

 private:
  ConvLayout(const ConvPlan& plan, int64_t lanes, int64_t strip_vectors, bool is_half);

  int64_t lanes_;
  int64_t filters_;
  int64_t vectors_;
  int64_t depth_;
  int64_t segments_;
  int64_t segment_length_;
  int64_t parts_;  // Of a segment.
};

// These two are defined for the float types.
template <typename T>
Prepared PackConvWeights(const CpuDevice& device, const ConvPlan& plan, const T* weights);
// With `io.prepared`, that is the packed weights.
template <typename T>
void RunConv(const CpuDevice& device, const ConvPlan& plan, const Operands& io);

}  // namespace opkiln::cpu
