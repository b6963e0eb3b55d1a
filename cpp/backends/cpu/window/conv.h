// What the kernels that run a convolution as matrix products share.
#pragma once

#include <functional>

#include "backends/cpu/device.h"
#include "backends/cpu/matmul/rows.h"
#include "core/memory.h"

namespace opkiln::cpu {

// Part `index` of `total` things, when they are cut into `parts` as evenly as can be.
inline Range ShareOf(int64_t total, int64_t parts, int64_t index) {
  if (parts == 1) return {0, total};  // Divisions show in the time of a small call.
  const int64_t first = total / parts * index + std::min(index, total % parts);
  return {first, first + total / parts + (index < total % parts ? 1 : 0)};
}

// A group's filters, cut into strips that fit the registers. The cuts do not depend on the threads.
class Strips {
 public:
  template <typename T>
  Strips(const ConvPlan& plan, const ConvKernels<T>& simd)
      : lanes_(simd.lanes),
        filters_(plan.group_filters()),
        vectors_(CeilDiv(filters_, lanes_)),
        count_(CeilDiv(vectors_, simd.strip_vectors)) {
    // Threads share a small image by strips, and two is their commonest number.
    if (count_ > 1 && plan.pixels() <= 256) count_ = RoundUp(count_, 2);
  }

  int64_t count() const { return count_; }
  int64_t most_vectors() const { return CeilDiv(vectors_, count_); }
  int64_t padded_filters() const { return vectors_ * lanes_; }
  Range At(int64_t index) const {
    if (count_ == 1) return {0, filters_};
    return {index * vectors_ / count_ * lanes_,
            std::min((index + 1) * vectors_ / count_ * lanes_, filters_)};
  }

 private:
  int64_t lanes_;
  int64_t filters_;
  int64_t vectors_;
  int64_t count_;
};

using ChunkVisitor = std::function<void(Range rows, int64_t group, Range strips)>;

// Covers a product on the device's threads, in chunks of at most `most_rows`, each for some strips
// of one group. A sum has `depth` terms.
void ForEachChunk(const CpuDevice& device, int64_t rows, int64_t most_rows, const Strips& strips,
                  int64_t groups, int64_t depth, const ChunkVisitor& visit);

// The direct kernel in float32. With `io.prepared`, that is the packed weights.
Prepared PackConvWeights(const CpuDevice& device, const ConvPlan& plan, const float* weights);
void RunConv(const CpuDevice& device, const ConvPlan& plan, const Operands& io);

}  // namespace opkiln::cpu
