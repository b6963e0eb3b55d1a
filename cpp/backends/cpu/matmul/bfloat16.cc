// Float32 products at Precision::kFast: both factors are rounded to bfloat16, and the sums are
// float32.
#include <bit>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/dot_product.h"

namespace opkiln::cpu {
namespace {

// Below this, rounding the input costs what the products save.
constexpr int64_t kMinRoundedSide = 24;
constexpr int64_t kMaxRoundedDepth = 1 << 15;

uint16_t ToBFloat16(float value, int64_t /*column*/) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (std::isnan(value) ? bits | 1 << 22 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// A convolution, and the items that each of its taps reads.
std::pair<ConvPlan, int64_t> AsConv(const ConvPlan& plan) { return {plan, plan.group_channels()}; }
std::pair<ConvPlan, int64_t> AsConv(const MatMulPlan& plan) {
  return {{.window = RowsAsPixels(plan.m, plan.lda),
           .groups = 1,
           .filters = plan.n,
           .epilogue = plan.epilogue,
           .weights = plan.weights,
           .ldc = plan.ldc},
          plan.k};
}

template <typename P>
struct Rounded {
  template <typename Device, typename T>
  struct Functor {
    using Plan = P;

    static Refusal Check(const Device& device, const Plan& plan) {
      if (!plan.weights.is_constant || plan.weights.precision != Precision::kFast)
        return "the weights are not constants of a \"fast\" program";
      // Tests run it on any processor.
      if (!device.matmul().narrow.bfloat16.is_native && !device.ignores_thresholds())
        return "the processor has no bfloat16 dot product";
      if constexpr (std::is_same_v<Plan, MatMulPlan>) {
        if (plan.a_step != 1 || plan.lda < plan.k) return "the rows are not in order";
      }
      const auto [conv, channels] = AsConv(plan);
      const int64_t depth = conv.window.rows.size * conv.window.columns.size * channels;
      if (depth > kMaxRoundedDepth) return "the sums are long";
      return std::min(depth, conv.group_filters()) >= kMinRoundedSide ? kAccept
                                                                      : "the weights are narrow";
    }

    static Prepared Prepare(const Device& device, const Plan& plan, const DenseWeights& weights) {
      const auto [conv, channels] = AsConv(plan);
      const DotProduct product(device, device.matmul().narrow.bfloat16, conv, channels);
      const std::shared_ptr<void> packed = AllocateAligned(product.packed_bytes());
      product.Pack<uint16_t>(static_cast<const float*>(weights().get()), packed.get(), ToBFloat16);
      return packed;
    }

    void operator()(const Device& device, const Plan& plan, const Operands& io) const {
      const std::pair<ConvPlan, int64_t> given = AsConv(plan);
      const ConvPlan& conv = given.first;
      const NarrowKernels& simd = device.matmul().narrow;
      const Window& w = conv.window;
      const int64_t items =
          (w.batch * w.rows.input * w.columns.input - 1) * w.channels + conv.groups * given.second;
      const float* bias = conv.epilogue.has_bias ? Data<float>(io.inputs[2]) : nullptr;
      DotProduct(device, simd.bfloat16, conv, given.second)
          .Run({io.inputs[0], Data(io.inputs[0]) + 4 * items}, io.prepared,
               [&](const DotSums& done) {
                 simd.store_floats(conv.epilogue.activation,
                                   Destination(conv, io, done, nullptr, bias));
               });
    }
  };
};

}  // namespace

void RegisterBFloat16(CpuTable& table) {
  table.Add<Rounded<MatMulPlan>::Functor>("bfloat16", Types<float>());
  table.Add<Rounded<ConvPlan>::Functor>("bfloat16", Types<float>());
}

}  // namespace opkiln::cpu
