#include "backends/cpu/conv.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/scratch.h"

extern "C" {
[[gnu::visibility("default")]] long knob[16];
}
#define KNOB(i, d) (knob[i] != 0 ? knob[i] : (d))

namespace opkiln::cpu {
namespace {

// A slab of a strip is at most 64 KiB, and stays in L2 while the pixels pass.
constexpr int64_t kSlabTerms = 256;
constexpr int64_t kSlabSegments = 16;
constexpr int64_t kChunkPixels = 240;
// So few pixels do not repay packing. They read the weights in place, a few whole rows at a time.
constexpr int64_t kFewPixels = 12;
constexpr int64_t kFewPixelsSlabTerms = 16;
// With fewer channels, a tap is too short a segment.
constexpr int64_t kMinTapChannels = 32;

template <typename Real>
struct ConvScratch {
  static constexpr int64_t kStrip = ConvKernels<Real>::kMaxStripBytes / sizeof(Real);
  static constexpr int64_t kGathered = (int64_t{64} << 10) / sizeof(Real);
  static constexpr int64_t kHalfPixels = 120;

  Real weights[kSlabTerms * kStrip];
  Real gathered[kGathered];         // Segments that are partly padding, or of a half type.
  Real sums[kHalfPixels * kStrip];  // These two serve the half types.
  Real bias[kStrip];
  const Real* sources[kSlabSegments * kChunkPixels];
};
static_assert(sizeof(ConvScratch<double>) <= kMaxScratchBytes);

template <typename T>
class Convolution {
 public:
  using Real = Accumulator<T>;
  using Scratch = ConvScratch<Real>;

  Convolution(const CpuDevice& device, const ConvPlan& plan, const Operands& io)
      : simd_(device.simd<T>()), plan_(plan), layout_(plan, simd_), io_(io) {}

  // The threads share out (chunk of pixels, group, strip). Neighbouring strips share a table.
  void Run(const CpuDevice& device) const {
    constexpr int64_t kTile = ConvKernels<T>::kTilePixels;
    const int64_t pixels = plan_.pixels();
    const int64_t tiles = CeilDiv(pixels, kTile);
    const int64_t per_chunk = plan_.groups * layout_.strips;
    int64_t chunks = CeilDiv(tiles, MostChunkPixels() / kTile);
    const int64_t threads = device.threads();
    while (chunks * per_chunk % threads != 0 && chunks * per_chunk < 8 * threads && chunks < tiles)
      ++chunks;
    const auto start = [&](int64_t chunk) {
      return std::min((tiles / chunks * chunk + std::min(chunk, tiles % chunks)) * kTile, pixels);
    };
    const int64_t vectors = CeilDiv(layout_.StripAt(0).size(), simd_.lanes);
    const Cost cost{.cycles = std::max<int64_t>(start(1), 4) * vectors * (plan_.depth() + 4)};
    device.ParallelFor(chunks * per_chunk, cost, [&](int64_t first, int64_t last) {
      while (first < last) {
        const int64_t chunk = first / per_chunk;
        const int64_t strip = first % layout_.strips;
        const int64_t count = kIsHalf<T> ? 1 : std::min(layout_.strips - strip, last - first);
        RunChunk({start(chunk), start(chunk + 1)}, first % per_chunk / layout_.strips,
                 {strip, strip + count});
        first += count;
      }
    });
  }

 private:
  int64_t MostChunkPixels() const {
    const int64_t most = kIsHalf<T> ? Scratch::kHalfPixels : KNOB(1, kChunkPixels);
    if (!kIsHalf<T> && layout_.segment_taps == 1) return most;
    return std::min(most, Scratch::kGathered / std::min(plan_.depth(), kSlabTerms));
  }

  void RunChunk(Range pixels, int64_t group, Range strips) const {
    Scratch& scratch = *ThreadScratch<Scratch>();
    for (int64_t index = 0; index < layout_.slabs; ++index) {
      const ConvLayout::Slab slab = layout_.SlabAt(index);
      FindSources(pixels, group, slab, scratch);
      for (int64_t i = strips.first; i < strips.last; ++i) {
        const Range strip = layout_.StripAt(i);
        const int64_t filter = group * plan_.group_filters() + strip.first;
        ConvBlock<Real> block{.sources = scratch.sources,
                              .pixels = pixels.size(),
                              .segments = slab.count,
                              .length = slab.length,
                              .weights = scratch.weights,
                              .weight_step = RoundUp(strip.size(), simd_.lanes),
                              .filters = strip.size(),
                              .dst = scratch.sums,
                              .dst_step = Scratch::kStrip,
                              .adds_to_dst = index > 0};
        if (const auto* packed = static_cast<const Real*>(io_.prepared)) {
          block.weights = packed + layout_.PackedOffset(group, slab, strip);
          block.next_bytes = knob[2] ? 0 : slab.terms() * block.weight_step * sizeof(Real);
          block.next =
              i + 1 < strips.last || index + 1 == layout_.slabs
                  ? (index + 1 == layout_.slabs && i + 1 == strips.last
                         ? packed + layout_.PackedOffset(group, layout_.SlabAt(0),
                                                         layout_.StripAt((i + 1) % layout_.strips))
                         : block.weights + slab.terms() * block.weight_step)
                  : packed + layout_.PackedOffset(group, layout_.SlabAt(index + 1),
                                                  layout_.StripAt(strips.first));
        } else {
          ReadWeights(Data<T>(io_.inputs[1]) + slab.first_term * plan_.filters + filter, block,
                      scratch);
        }
        Multiply(block, pixels.first * plan_.filters + filter, filter, index + 1 == layout_.slabs,
                 scratch);
      }
    }
  }

  void ReadWeights(const T* weights, ConvBlock<Real>& block, Scratch& scratch) const {
    if constexpr (!kIsHalf<T>) {
      if (block.pixels <= kFewPixels && block.filters == block.weight_step) {
        block.weights = weights;
        block.weight_step = plan_.filters;
        return;
      }
    }
    simd_.conv.pack(weights, plan_.filters, block.segments * block.length, block.filters,
                    scratch.weights);
  }

  // `offset` is the block's place in the output.
  void Multiply(ConvBlock<Real>& block, int64_t offset, int64_t filter, bool is_last,
                Scratch& scratch) const {
    T* dst = Data<T>(io_.outputs[0]) + offset;
    const T* bias = is_last && plan_.has_bias ? Data<T>(io_.inputs[2]) + filter : nullptr;
    if (is_last) block.activation = plan_.activation;
    if constexpr (kIsHalf<T>) {
      if (bias != nullptr) {
        simd_.conv.widen(bias, block.filters, scratch.bias);
        block.bias = scratch.bias;
      }
      simd_.conv.block(block);
      for (int64_t p = 0; is_last && p < block.pixels; ++p)
        simd_.conv.narrow(scratch.sums + p * Scratch::kStrip, block.filters,
                          dst + p * plan_.filters);
    } else {
      block.dst = dst;
      block.dst_step = plan_.filters;
      block.bias = bias;
      if (is_last && plan_.has_residual) block.residual = Data<T>(io_.inputs.back()) + offset;
      simd_.conv.block(block);
    }
  }

  // Fills the table. A segment is read in place if it can be, and otherwise gathered.
  void FindSources(Range pixels, int64_t group, const ConvLayout::Slab& slab,
                   Scratch& scratch) const {
    alignas(64) static constexpr Real kZeros[kSlabTerms] = {};
    const WindowAxis rows = plan_.window.rows;
    const WindowAxis columns = plan_.window.columns;
    const int64_t channels = plan_.window.channels;
    const int64_t taps = layout_.segment_taps;
    const T* src = Data<T>(io_.inputs[0]) + group * plan_.group_channels();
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
          const T* line = src + (image * rows.input + row) * columns.input * channels + slab.start;
          int64_t column = columns.Start(x) + across;
          for (int64_t i = 0; i < count; ++i, column += columns.stride) {
            if constexpr (!kIsHalf<T>) {
              if (column >= 0 && column + taps <= columns.input) [[likely]] {
                to[i] = line + column * channels;
                continue;
              }
            }
            to[i] = kZeros;
            if (column + taps <= 0 || column >= columns.input) continue;
            // The elements of the slab that lie in the input.
            const auto element = [&](int64_t tap) {
              return std::clamp<int64_t>(std::clamp<int64_t>(tap, 0, taps) * channels - slab.start,
                                         0, slab.length);
            };
            const Range inside{element(-column), element(columns.input - column)};
            if (inside.size() < slab.length) std::fill_n(gathered, slab.length, Real{0});
            if (inside.size() > 0)
              simd_.conv.widen(line + (column * channels + inside.first), inside.size(),
                               gathered + inside.first);
            to[i] = gathered;
            gathered += slab.length;
          }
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

  const RowKernels<T>& simd_;
  const ConvPlan& plan_;
  const ConvLayout layout_;
  const Operands& io_;
};

template <typename Device, typename T>
struct ConvFunctor {
  using Plan = ConvPlan;

  static Prepared Prepare(const Device& device, const Plan& plan, const Tensor& weights) {
    return PackConvWeights(device, plan, Data<T>(weights));
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    RunConv<T>(device, plan, io);
  }
};

}  // namespace

ConvLayout::ConvLayout(const ConvPlan& plan, int64_t lanes, int64_t strip_vectors, bool is_half)
    : lanes_(lanes),
      filters_(plan.group_filters()),
      vectors_(CeilDiv(filters_, lanes)),
      depth_(plan.depth()) {
  const WindowAxis& columns = plan.window.columns;
  const bool by_rows =
      plan.groups == 1 && columns.dilation == 1 && plan.window.channels < kMinTapChannels;
  segment_taps = by_rows ? columns.size : 1;
  segment_length_ = segment_taps * plan.group_channels();
  segments_ = depth_ / segment_length_;

  const int64_t terms =
      plan.pixels() <= kFewPixels && !is_half ? KNOB(3, kFewPixelsSlabTerms) : KNOB(0, kSlabTerms);
  parts_ = CeilDiv(segment_length_, terms);
  slabs = parts_ > 1 ? segments_ * parts_
                     : CeilDiv(segments_, std::min(terms / segment_length_, kSlabSegments));
  strips = CeilDiv(vectors_, strip_vectors);
  // One chunk of pixels is shared out by strips, and two threads are the commonest case.
  if (strips > 1 && plan.pixels() <= kChunkPixels) strips = RoundUp(strips, 2);
}

ConvLayout::Slab ConvLayout::SlabAt(int64_t index) const {
  const auto share = [](int64_t total, int64_t parts, int64_t i) {
    const int64_t first = total / parts * i + std::min(i, total % parts);
    return Range{first, first + total / parts + (i < total % parts ? 1 : 0)};
  };
  if (parts_ == 1) {
    const Range segments = share(segments_, slabs, index);
    return {segments.first, segments.size(), 0, segment_length_, segments.first * segment_length_};
  }
  const int64_t segment = index / parts_;
  const Range part = share(segment_length_, parts_, index % parts_);
  return {segment, 1, part.first, part.size(), segment * segment_length_ + part.first};
}

template <typename T>
Prepared PackConvWeights(const CpuDevice& device, const ConvPlan& plan, const T* weights) {
  const RowKernels<T>& simd = device.simd<T>();
  const ConvLayout layout(plan, simd);
  std::shared_ptr<void> packed =
      AllocateAligned(plan.groups * layout.packed_per_group() * sizeof(Accumulator<T>));
  const Cost cost{.bytes = 8 * layout.packed_per_group() / layout.slabs};
  device.ParallelFor(plan.groups * layout.slabs, cost, [&](int64_t first, int64_t last) {
    for (; first < last; ++first) {
      const int64_t group = first / layout.slabs;
      const ConvLayout::Slab slab = layout.SlabAt(first % layout.slabs);
      for (int64_t i = 0; i < layout.strips; ++i) {
        const Range strip = layout.StripAt(i);
        simd.conv.pack(
            weights + slab.first_term * plan.filters + group * plan.group_filters() + strip.first,
            plan.filters, slab.terms(), strip.size(),
            static_cast<Accumulator<T>*>(packed.get()) + layout.PackedOffset(group, slab, strip));
      }
    }
  });
  return packed;
}

template <typename T>
void RunConv(const CpuDevice& device, const ConvPlan& plan, const Operands& io) {
  Convolution<T>(device, plan, io).Run(device);
}

void RegisterConv(CpuTable& table) { table.Add<ConvFunctor>("tiles", kFloatTypes); }

}  // namespace opkiln::cpu
