// Convolutions and matrix products of 8-bit integers. Whatever their types, x is taken as unsigned
// and the weights as signed: flipping the top bit shifts a number and its zero alike.
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/spills.h"

namespace opkiln::cpu {
namespace {

using enum IntegerConvPlan::Input;

uint8_t FlipOf(const Tensor& x) { return x.dtype.scalar == ScalarType::kInt8 ? 0x80 : 0; }
uint8_t UnsignedZero(const Operands& io) {
  return static_cast<uint8_t>(*Data<int32_t>(io.inputs[kXZero])) ^ FlipOf(io.inputs[kX]);
}

void StoreIntegerSums(const CpuDevice& device, const IntegerConvPlan& plan, const Operands& io,
                      const DotSums& done, const ZeroTerms& zeros) {
  const ScalarType type = io.outputs[0].dtype.scalar;
  const float* scales = type != ScalarType::kInt32 ? Data<float>(io.inputs[kScales]) : nullptr;
  const float* bias = plan.conv.epilogue.has_bias ? Data<float>(io.inputs[kBias]) : nullptr;
  device.matmul().narrow.store_integers(plan, type, Destination(plan.conv, io, done, scales, bias),
                                        zeros);
}

template <typename Device, typename T>
struct IntegerDots {
  using Plan = IntegerConvPlan;

  struct Packed {
    const DotKernels* simd;
    std::shared_ptr<void> weights;
    std::vector<int32_t> column_sums;
    Spills spills;
  };

  static uint8_t FlipOfWeights(const Plan& plan) { return plan.has_signed_weights ? 0 : 0x80; }

  static Packed Pack(const Device& device, const DotKernels& simd, const Plan& plan,
                     const void* weights) {
    const DotProduct product(device, simd, plan.conv, plan.conv.group_channels());
    Packed packed{.simd = &simd,
                  .weights = AllocateAligned(product.packed_bytes()),
                  .column_sums = std::vector<int32_t>(plan.conv.groups * product.padded_columns()),
                  .spills = {}};
    product.Pack<int8_t>(static_cast<const uint8_t*>(weights), packed.weights.get(),
                         [flip = FlipOfWeights(plan), sums = packed.column_sums.data()](
                             uint8_t weight, int64_t column) {
                           const auto item = static_cast<int8_t>(weight ^ flip);
                           sums[column] += item;
                           return item;
                         });
    return packed;
  }

  static Prepared Prepare(const Device& device, const Plan& plan, const DenseWeights& dense) {
    // A spilled vector is multiplied twice. Beyond this share of them, that loses to Pairs (Zen 3).
    constexpr double kMostSpilled = 0.3;
    const NarrowKernels& simd = device.matmul().narrow;
    const Prepared weights = dense();
    const bool forced = device.ignores_thresholds();
    if (simd.add_spills != nullptr && (!simd.integers.is_native || forced)) {
      const double share =
          ShareThatSaturates(static_cast<const uint8_t*>(weights.get()), plan.conv.depth(),
                             plan.conv.filters, FlipOfWeights(plan));
      const int64_t lanes = simd.saturating.lanes;
      if (share * 2 * static_cast<double>(lanes) <= kMostSpilled || forced) {
        Packed packed = Pack(device, simd.saturating, plan, weights.get());
        const DotProduct product(device, simd.saturating, plan.conv, plan.conv.group_channels());
        if (share > 0) packed.spills = Spills(product, lanes, packed.weights.get());
        return std::make_shared<Packed>(std::move(packed));
      }
    }
    return std::make_shared<Packed>(Pack(device, simd.integers, plan, weights.get()));
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const NarrowKernels& simd = device.matmul().narrow;
    const Packed own = io.prepared == nullptr
                           ? Pack(device, simd.integers, plan, Data(io.inputs[kWeights]))
                           : Packed{};
    const Packed& packed = io.prepared == nullptr ? own : *static_cast<const Packed*>(io.prepared);
    const DotProduct product(device, *packed.simd, plan.conv, plan.conv.group_channels());
    const int32_t* zeros = Data<int32_t>(io.inputs[kWeightZeros]);
    const int32_t shift = plan.has_signed_weights ? 0 : 128;
    const Tensor& x = io.inputs[kX];
    const Window& w = plan.conv.window;
    const DotProduct::Source source{
        .x = x,
        .end = Data(x) + w.batch * w.rows.input * w.columns.input * w.channels,
        .flip = FlipOf(x),
        .zero = UnsignedZero(io),
        .sums_rows = std::count(zeros, zeros + plan.conv.filters, shift) < plan.conv.filters};
    const int32_t a_zero = packed.simd->staged_zero(source.zero);
    product.Run(source, packed.weights.get(), [&](const DotSums& done) {
      const int64_t column = done.group * product.padded_columns() + done.columns.first;
      packed.spills.AddTo(simd, *done.block, column);
      StoreIntegerSums(
          device, plan, io, done,
          {.a_zero = a_zero,
           .column_sums = &packed.column_sums[column],
           .b_zeros = zeros + done.group * plan.conv.group_filters() + done.columns.first,
           .b_shift = shift,
           .row_sums = source.sums_rows ? done.row_sums : nullptr});
    });
  }
};

// Vectors run along the channels. A table says where each tap of a pixel lies, in x or in a row of
// x's zero.
template <typename Device, typename T>
struct IntegerDepthwise {
  using Plan = IntegerConvPlan;
  static constexpr int64_t kMaxTaps = 256;
  static constexpr int64_t kPixels = 32;
  static constexpr int64_t kChannels = 64;
  struct Scratch {
    int32_t sums[kPixels * kChannels];
    const uint8_t* cells[kPixels * kMaxTaps];
  };

  static Refusal Check(const Device&, const Plan& plan) {
    const ConvPlan& conv = plan.conv;
    if (conv.groups == 1 || conv.group_channels() != 1 || conv.group_filters() != 1)
      return "there is not one filter for each channel";
    return conv.depth() <= kMaxTaps ? kAccept : "the window is large";
  }

  // [taps][step], less their zeros, and then the sum of each channel's.
  static std::vector<int32_t> CentredWeights(const Plan& plan, const Operands& io, int64_t step) {
    const int64_t channels = plan.conv.filters;
    const int64_t taps = plan.conv.depth();
    std::vector<int32_t> centred((taps + 1) * step);
    const uint8_t flip = plan.has_signed_weights ? 0x80 : 0;
    const uint8_t* weights = Data<uint8_t>(io.inputs[kWeights]);
    const int32_t* zeros = Data<int32_t>(io.inputs[kWeightZeros]);
    for (int64_t tap = 0; tap < taps; ++tap, weights += channels) {
      for (int64_t i = 0; i < channels; ++i)
        centred[taps * step + i] += centred[tap * step + i] = (weights[i] ^ flip) - flip - zeros[i];
    }
    return centred;
  }

  static void FindCells(const Window& w, Range pixels, const uint8_t* x, const uint8_t* padding,
                        const uint8_t** cells) {
    int64_t across = pixels.first % w.columns.output;
    for (int64_t line = pixels.first / w.columns.output, left = pixels.size(); left > 0; ++line) {
      const int64_t top = w.rows.Start(line % w.rows.output);
      const uint8_t* image = x + line / w.rows.output * w.rows.input * w.columns.input * w.channels;
      for (; across < w.columns.output && left > 0; ++across, --left) {
        for (int64_t i = 0, row = top; i < w.rows.size; ++i, row += w.rows.dilation) {
          int64_t column = w.columns.Start(across);
          for (int64_t k = 0; k < w.columns.size; ++k, column += w.columns.dilation) {
            const bool inside =
                row >= 0 && row < w.rows.input && column >= 0 && column < w.columns.input;
            *cells++ = inside ? image + (row * w.columns.input + column) * w.channels : padding;
          }
        }
      }
      across = 0;
    }
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const int64_t channels = plan.conv.filters;
    const int64_t taps = plan.conv.depth();
    const int64_t step = RoundUp(channels, 16);
    const std::vector<int32_t> weights = CentredWeights(plan, io, step);
    const uint8_t zero = UnsignedZero(io);
    const uint8_t flip = FlipOf(io.inputs[kX]);
    const std::vector<uint8_t> padding(channels, zero ^ flip);
    const Cost cost{.cycles = (taps + 4) * (channels / 8 + 2)};
    device.ParallelFor(plan.conv.pixels(), cost, [&](int64_t first, int64_t last) {
      Scratch& scratch = *ThreadScratch<Scratch>();
      for (; first < last; first += kPixels) {
        const Range pixels{first, std::min(first + kPixels, last)};
        FindCells(plan.conv.window, pixels, Data<uint8_t>(io.inputs[kX]), padding.data(),
                  scratch.cells);
        for (int64_t channel = 0; channel < channels; channel += kChannels) {
          const Range part{channel, std::min(channel + kChannels, channels)};
          device.matmul().narrow.depthwise({.cells = scratch.cells,
                                            .m = pixels.size(),
                                            .taps = taps,
                                            .first_channel = channel,
                                            .n = part.size(),
                                            .is_signed = flip != 0,
                                            .weights = &weights[channel],
                                            .weights_step = step,
                                            .sums = scratch.sums,
                                            .sums_step = kChannels});
          StoreIntegerSums(device, plan, io, {0, pixels, part, scratch.sums, kChannels, nullptr},
                           {zero, &weights[taps * step + channel], nullptr, 0, nullptr});
        }
      }
    });
  }
};

}  // namespace

void RegisterIntegerConv(CpuTable& table) {
  table.Add<IntegerDepthwise>("depthwise", Types<int8_t, uint8_t>());
  table.Add<IntegerDots>("dots", Types<int8_t, uint8_t>());
}

}  // namespace opkiln::cpu
