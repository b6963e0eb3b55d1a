// A convolution as a matrix product, whose left operand is never built: a table of pointers says
// where each pixel's terms lie in the input.
#include "backends/cpu/window/conv.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

// A slab of a strip's weights is at most 64 KiB, and stays in L2 while a chunk of pixels passes.
constexpr int64_t kSlabTerms = 256;
constexpr int64_t kSlabSegments = 16;
constexpr int64_t kChunkPixels = 240;
// So few pixels do not repay packing. They read the weights in place.
constexpr int64_t kFewPixels = 12;
// So few are bound by reading the weights, and take up to kStreamedStrips of them at once.
constexpr int64_t kStreamedPixels = 2;
constexpr int64_t kStreamedStrips = 32;
// With fewer channels, a tap is too short a segment.
constexpr int64_t kMinTapChannels = 32;

// Consecutive terms of the sums: `count` whole segments, or a part of one. A segment is the terms
// that are adjacent in the input: one tap, or a row of the window.
struct Slab {
  int64_t segment;
  int64_t count;
  int64_t start;  // Within the segment.
  int64_t length;
  int64_t first_term;

  int64_t terms() const { return count * length; }
};

// How the sums are cut. That decides their rounding, so it does not depend on the threads.
class Slabs {
 public:
  explicit Slabs(const ConvPlan& plan) {
    const WindowAxis& columns = plan.window.columns;
    const bool by_rows =
        plan.groups == 1 && columns.dilation == 1 && plan.window.channels < kMinTapChannels;
    segment_taps_ = by_rows ? columns.size : 1;
    length_ = segment_taps_ * plan.group_channels();
    segments_ = plan.depth() / length_;
    parts_ = CeilDiv(length_, kSlabTerms);
    count_ = parts_ > 1 ? segments_ * parts_
                        : CeilDiv(segments_, std::min(kSlabTerms / length_, kSlabSegments));
  }

  int64_t count() const { return count_; }
  int64_t segment_taps() const { return segment_taps_; }

  Slab At(int64_t index) const {
    if (parts_ == 1) {
      const Range segments = ShareOf(segments_, count_, index);
      return {segments.first, segments.size(), 0, length_, segments.first * length_};
    }
    const int64_t segment = index / parts_;
    const Range part = ShareOf(length_, parts_, index % parts_);
    return {segment, 1, part.first, part.size(), segment * length_ + part.first};
  }

 private:
  int64_t segment_taps_;
  int64_t length_;  // Of a segment.
  int64_t segments_;
  int64_t parts_;  // Of a segment.
  int64_t count_;
};

template <typename Real>
struct ConvScratch {
  static constexpr int64_t kStrip = ConvKernels<Real>::kMaxStripBytes / sizeof(Real);
  static constexpr int64_t kGathered = (int64_t{64} << 10) / sizeof(Real);
  static constexpr int64_t kHalfPixels = 96;

  Real weights[kSlabTerms * kStrip];
  Real gathered[kGathered];         // Segments that are partly padding, or of a half type.
  Real sums[kHalfPixels * kStrip];  // These two serve the half types.
  Real bias[kStreamedStrips * kStrip];
  const Real* sources[kSlabSegments * kChunkPixels];
};
static_assert(sizeof(ConvScratch<double>) <= kMaxScratchBytes);
static_assert(kStreamedPixels * kStreamedStrips <= ConvScratch<float>::kHalfPixels);

template <typename T>
class Convolution {
 public:
  using Real = Accumulator<T>;
  using Scratch = ConvScratch<Real>;

  Convolution(const CpuDevice& device, const ConvPlan& plan)
      : device_(device),
        simd_(device.matmul().gemm.For<T>()),
        plan_(plan),
        slabs_(plan),
        strips_(plan, simd_) {}

  Prepared Pack(const T* weights) const {
    const int64_t bytes = plan_.depth() * strips_.padded_filters() * sizeof(Real);
    const std::shared_ptr<void> packed = AllocateAligned(plan_.groups * bytes);
    const int64_t slabs = slabs_.count();
    device_.ParallelFor(
        plan_.groups * slabs, {.bytes = 2 * bytes / slabs}, [&](int64_t first, int64_t last) {
          for (; first < last; ++first) {
            const int64_t group = first / slabs;
            const Slab slab = slabs_.At(first % slabs);
            for (int64_t i = 0; i < strips_.count(); ++i) {
              const Range strip = strips_.At(i);
              simd_.pack(weights + WeightsOffset(group, slab, strip), plan_.filters, slab.terms(),
                         strip.size(),
                         static_cast<Real*>(packed.get()) + PackedOffset(group, slab, strip));
            }
          }
        });
    return packed;
  }

  void Run(const Operands& io) const {
    int64_t most = kIsHalf<T> ? Scratch::kHalfPixels : kChunkPixels;
    if (kIsHalf<T> || slabs_.segment_taps() > 1)
      most = std::min(most, Scratch::kGathered / std::min(plan_.depth(), kSlabTerms));
    ForEachChunk(
        device_, plan_.pixels(), most, strips_, plan_.groups, plan_.depth(),
        [&](Range pixels, int64_t group, Range strips) {
          // A half type's sums wait in the scratch, which holds those of so many strips.
          const int64_t step = IsStreamed(io) ? kStreamedStrips : kIsHalf<T> ? 1 : strips.size();
          for (int64_t i = strips.first; i < strips.last; i += step)
            RunChunk(io, pixels, group, {i, std::min(i + step, strips.last)});
        });
  }

 private:
  bool IsStreamed(const Operands& io) const {
    return io.prepared == nullptr && plan_.pixels() <= kStreamedPixels && strips_.count() > 1;
  }

  int64_t WeightsOffset(int64_t group, const Slab& slab, Range strip) const {
    return slab.first_term * plan_.filters + group * plan_.group_filters() + strip.first;
  }

  // Packed weights are [group][slab][strip][term][filter], with each strip in whole vectors.
  int64_t PackedOffset(int64_t group, const Slab& slab, Range strip) const {
    return (group * plan_.depth() + slab.first_term) * strips_.padded_filters() +
           slab.terms() * strip.first;
  }

  void RunChunk(const Operands& io, Range pixels, int64_t group, Range strips) const {
    Scratch& scratch = *ThreadScratch<Scratch>();
    const auto* packed = static_cast<const Real*>(io.prepared);
    const int64_t weight_count = plan_.depth() * plan_.filters;
    for (int64_t index = 0; index < slabs_.count(); ++index) {
      const Slab slab = slabs_.At(index);
      FindSources(Data<T>(io.inputs[0]), pixels, group, slab, scratch);
      const auto multiply = [&](Range strip, auto kernel) {
        ConvBlock<Real> block{.sources = scratch.sources,
                              .pixels = pixels.size(),
                              .segments = slab.count,
                              .length = slab.length,
                              .weights = scratch.weights,
                              .weight_step = RoundUp(strip.size(), simd_.lanes),
                              .filters = strip.size(),
                              .dst = scratch.sums,
                              .dst_step = RoundUp(strip.size(), simd_.lanes),
                              .adds_to_dst = index > 0};
        IntoOutput(io, block, pixels.first, group * plan_.group_filters() + strip.first,
                   index + 1 == slabs_.count(), scratch, kernel);
      };
      const auto weights = [&](Range strip) {
        return Data<T>(io.inputs[1]) + WeightsOffset(group, slab, strip);
      };
      if (IsStreamed(io)) {
        const Range all{strips_.At(strips.first).first, strips_.At(strips.last - 1).last};
        multiply(all, [&](ConvBlock<Real>& block) {
          block.weight_step = plan_.filters;
          simd_.stream(block, weights(all), scratch.weights);
        });
        continue;
      }
      for (int64_t i = strips.first; i < strips.last; ++i) {
        const Range strip = strips_.At(i);
        multiply(strip, [&](ConvBlock<Real>& block) {
          if (packed == nullptr) {
            ReadWeights(weights(strip), weight_count - WeightsOffset(group, slab, strip), block,
                        scratch);
          } else {
            block.weights = packed + PackedOffset(group, slab, strip);
            block.next = i + 1 < strips.last ? block.weights + slab.terms() * block.weight_step
                                             : packed + OffsetAfter(group, index, strips);
          }
          simd_.block(block);
        });
      }
    }
  }

  // The packed weights that follow the last of a slab's `strips`: the next slab's, or after the
  // last slab those that the thread's next chunk will probably start with.
  int64_t OffsetAfter(int64_t group, int64_t slab, Range strips) const {
    const bool wraps = slab + 1 == slabs_.count();
    return PackedOffset(group, slabs_.At(wraps ? 0 : slab + 1),
                        strips_.At(wraps ? strips.last % strips_.count() : strips.first));
  }

  // Where a strip ends inside a vector, the other lanes may hold the weights that follow it: their
  // sums are never stored. `readable` is how many there are from `weights` on.
  void ReadWeights(const T* weights, int64_t readable, ConvBlock<Real>& block,
                   Scratch& scratch) const {
    const int64_t terms = block.segments * block.length;
    const bool few = block.pixels <= kFewPixels;
    if constexpr (!kIsHalf<T>) {
      if (few && (terms - 1) * plan_.filters + block.weight_step <= readable) {
        block.weights = weights;
        block.weight_step = plan_.filters;
        return;
      }
    }
    if (few && block.filters == plan_.filters && block.filters < block.weight_step) {
      const int64_t count = terms * block.filters;
      simd_.widen(weights, count, scratch.weights);
      // What the scratch held might be subnormal, and so slow.
      std::fill_n(scratch.weights + count, block.weight_step - block.filters, Real{0});
      block.weight_step = block.filters;
      return;
    }
    simd_.pack(weights, plan_.filters, terms, block.filters, scratch.weights);
  }

  // Runs kernel(block) for the outputs from `pixel` and `filter` on. The last slab finishes them.
  template <typename Kernel>
  void IntoOutput(const Operands& io, ConvBlock<Real>& block, int64_t pixel, int64_t filter,
                  bool is_last, Scratch& scratch, Kernel kernel) const {
    const int64_t offset = pixel * plan_.filters + filter;
    T* dst = Data<T>(io.outputs[0]) + offset;
    const T* bias = is_last && plan_.epilogue.has_bias ? Data<T>(io.inputs[2]) + filter : nullptr;
    if (is_last) block.activation = plan_.epilogue.activation;
    if constexpr (kIsHalf<T>) {
      if (bias != nullptr) {
        simd_.widen(bias, block.filters, scratch.bias);
        block.bias = scratch.bias;
      }
      kernel(block);
      if (is_last) simd_.unpack(scratch.sums, block.pixels, block.filters, dst, plan_.filters);
    } else {
      block.dst = dst;
      block.dst_step = plan_.filters;
      block.bias = bias;
      if (is_last && plan_.epilogue.has_residual)
        block.residual = Data<T>(io.inputs.back()) + offset;
      kernel(block);
    }
  }

  int64_t pitch() const { return plan_.pitch.value_or(plan_.window.channels); }

  // Copies `elements` of the `count` pixels from `column` on, with zeros beyond the line's ends.
  void Gather(const T* line, int64_t column, int64_t count, Range elements, Real* dst) const {
    const auto position = [&](int64_t pixel) {
      const int64_t element = std::clamp<int64_t>(pixel, 0, count) * plan_.window.channels;
      return std::clamp(element, elements.first, elements.last) - elements.first;
    };
    const Range inside{position(-column), position(plan_.window.columns.input - column)};
    if (inside.size() < elements.size()) std::fill_n(dst, elements.size(), Real{0});
    if (inside.size() > 0) {
      simd_.widen(line + (column * pitch() + elements.first + inside.first), inside.size(),
                  dst + inside.first);
    }
  }

  // Points `sources` at the segments of windows along a line, the first of them at `column`.
  // Returns the end of what it gathered.
  Real* FindInLine(const T* line, int64_t column, const Slab& slab, std::span<const Real*> sources,
                   Real* gathered) const {
    const int64_t width = plan_.window.columns.input;
    const int64_t stride = plan_.window.columns.stride;
    const int64_t taps = slabs_.segment_taps();
    const int64_t step = pitch();
    // Whole segments that touch or overlap are widened as one stretch.
    if (kIsHalf<T> && stride <= taps && step == plan_.window.channels &&
        slab.length == taps * step) {
      const int64_t count = (std::ssize(sources) - 1) * stride + taps;
      Gather(line, column, count, {0, count * step}, gathered);
      for (int64_t i = 0; i < std::ssize(sources); ++i) sources[i] = gathered + i * stride * step;
      return gathered + count * step;
    }
    for (int64_t i = 0; i < std::ssize(sources); ++i, column += stride) {
      if constexpr (!kIsHalf<T>) {
        if (column >= 0 && column + taps <= width) [[likely]] {
          sources[i] = line + column * step + slab.start;
          continue;
        }
      }
      sources[i] = kZeros;
      if (column + taps <= 0 || column >= width) continue;
      Gather(line, column, taps, {slab.start, slab.start + slab.length}, gathered);
      sources[i] = gathered;
      gathered += slab.length;
    }
    return gathered;
  }

  // Fills the table. A segment is read in place if it can be, and otherwise gathered.
  void FindSources(const T* images, Range pixels, int64_t group, const Slab& slab,
                   Scratch& scratch) const {
    const WindowAxis rows = plan_.window.rows;
    const WindowAxis columns = plan_.window.columns;
    const int64_t taps = slabs_.segment_taps();
    const T* src = images + group * plan_.group_channels();
    Real* gathered = scratch.gathered;
    const Real** to = scratch.sources;
    const int64_t first_x = pixels.first % columns.output;
    const int64_t first_y = pixels.first / columns.output % rows.output;
    const int64_t first_image = pixels.first / columns.output / rows.output;

    for (int64_t segment = slab.segment; segment < slab.segment + slab.count; ++segment) {
      const int64_t down = segment * taps / columns.size * rows.dilation;
      const int64_t across = segment * taps % columns.size * columns.dilation;
      int64_t image = first_image;
      int64_t y = first_y;
      for (int64_t left = pixels.size(), x = first_x; left > 0; x = 0) {
        const int64_t count = std::min(left, columns.output - x);
        const int64_t row = rows.Start(y) + down;
        if (row < 0 || row >= rows.input) {
          std::fill_n(to, count, kZeros);
        } else {
          gathered = FindInLine(src + (image * rows.input + row) * columns.input * pitch(),
                                columns.Start(x) + across, slab, {to, to + count}, gathered);
        }
        to += count;
        left -= count;
        if (++y == rows.output) {
          y = 0;
          ++image;
        }
      }
    }
  }

  alignas(64) static constexpr Real kZeros[kSlabTerms] = {};

  const CpuDevice& device_;
  const ConvKernels<T>& simd_;
  const ConvPlan& plan_;
  const Slabs slabs_;
  const Strips strips_;
};

template <typename Device, typename T>
struct ConvFunctor {
  using Plan = ConvPlan;

  static Prepared Prepare(const Device& device, const Plan& plan, const Tensor& weights) {
    return Convolution<T>(device, plan).Pack(Data<T>(weights));
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    Convolution<T>(device, plan).Run(io);
  }
};

}  // namespace

// The threads share out (chunk, group, strip), and there are as many chunks as even that out.
void ForEachChunk(const CpuDevice& device, int64_t rows, int64_t most_rows, const Strips& strips,
                  int64_t groups, int64_t depth, const ChunkVisitor& visit) {
  const int64_t per_chunk = groups * strips.count();
  const int64_t row_cycles = strips.most_vectors() * (depth + 4);
  const auto cycles_for = [&](int64_t count) { return std::max<int64_t>(count, 4) * row_cycles; };
  // A job too small for threads is not cut for them: each chunk would pack the weights again.
  if (rows <= most_rows &&
      !device.ShouldThread(static_cast<double>(cycles_for(rows) * per_chunk))) {
    for (int64_t group = 0; group < groups; ++group) visit({0, rows}, group, {0, strips.count()});
    return;
  }

  constexpr int64_t kTile = ConvKernels<float>::kTilePixels;
  const int64_t tiles = CeilDiv(rows, kTile);
  const int64_t threads = device.threads();
  int64_t chunks = CeilDiv(tiles, most_rows / kTile);
  while (chunks * per_chunk % threads != 0 && chunks * per_chunk < 8 * threads && chunks < tiles)
    ++chunks;
  // With only a few tiles to a chunk, whole ones would be shared unevenly.
  const int64_t unit = tiles < 8 * chunks ? 1 : kTile;
  Cost cost{.cycles = cycles_for(rows / chunks)};
  if (rows <= kFewPixels) {  // Bound by memory, which long runs of the weights' rows read best.
    cost.grain = CeilDiv(chunks * per_chunk, threads);
  } else if (chunks % threads == 0 || chunks >= 8 * threads) {
    cost.grain = per_chunk;
  }
  device.ParallelFor(chunks * per_chunk, cost, [&](int64_t first, int64_t last) {
    while (first < last) {
      const Range units = ShareOf(CeilDiv(rows, unit), chunks, first / per_chunk);
      const int64_t strip = first % strips.count();
      const int64_t count = std::min(strips.count() - strip, last - first);
      visit({units.first * unit, std::min(units.last * unit, rows)},
            first % per_chunk / strips.count(), {strip, strip + count});
      first += count;
    }
  });
}

Prepared PackConvWeights(const CpuDevice& device, const ConvPlan& plan, const float* weights) {
  return Convolution<float>(device, plan).Pack(weights);
}

void RunConv(const CpuDevice& device, const ConvPlan& plan, const Operands& io) {
  Convolution<float>(device, plan).Run(io);
}

void RegisterConv(CpuTable& table) { table.Add<ConvFunctor>("tiles", kFloatTypes); }

}  // namespace opkiln::cpu
