// Float32 rows times weights of 4 or 8 bits, which stay that small until a kernel needs them.
#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/gemm.h"

namespace opkiln::cpu {
namespace {

BlockWeights WeightsAt(const BlockMatMulPlan& plan, const Operands& io, Range terms,
                       Range columns) {
  return {.plan = plan,
          .codes = Data<uint32_t>(io.inputs[1]),
          .scales = Data<float>(io.inputs[2]),
          .zeros = plan.has_zeros ? Data<float>(io.inputs[3]) : nullptr,
          .terms = terms,
          .columns = columns};
}

const float* BiasFrom(const BlockMatMulPlan& plan, const Operands& io, int64_t column) {
  return plan.epilogue.has_bias ? Data<float>(io.inputs[plan.bias_input()]) + column : nullptr;
}

Refusal CheckOneRow(const CpuDevice&, const BlockMatMulPlan& plan) {
  if (plan.m > 1) return "there are several rows";
  return plan.k % plan.word_terms() == 0 ? kAccept : "the last word is not full";
}

// Each weight is used once, so it is widened in a register.
void MultiplyOneRow(const CpuDevice& device, const BlockMatMulPlan& plan, const Operands& io) {
  constexpr int64_t kStrip = 1024;  // Its sums stay in L1.
  const NarrowKernels& simd = device.matmul().narrow;
  const int64_t share = RoundUp(CeilDiv(plan.n, device.threads()), kLineGrain);
  const Cost cost{.cycles = plan.k / 6 + 1, .grain = std::min(share, kStrip)};
  device.ParallelFor(plan.n, cost, [&](int64_t first, int64_t last) {
    for (auto* sums = ThreadScratch<float>(); first < last; first += kStrip) {
      const Range columns{first, std::min(first + kStrip, last)};
      simd.stream_blocks(WeightsAt(plan, io, {0, plan.k}, columns), Data<float>(io.inputs[0]),
                         sums);
      simd.store_floats(
          plan.epilogue.activation,
          {.sums = sums,
           .sums_step = 0,
           .m = 1,
           .n = columns.size(),
           .scales = nullptr,
           .bias = BiasFrom(plan, io, first),
           .residual = plan.epilogue.has_residual ? Data(io.inputs.back()) + 4 * first : nullptr,
           .dst = Data(io.outputs[0]) + 4 * first,
           .ldc = 0});
    }
  });
}

// A panel's part of the weights is widened into L1, where a block of rows shares it.
void MultiplyWidened(const CpuDevice& device, const BlockMatMulPlan& plan, const Operands& io) {
  const GemmKernels<float>& simd = device.matmul().gemm.For<float>();
  const Panels panels(plan.n, simd);
  const int64_t depth = RoundUp(CeilDiv(plan.k, CeilDiv(plan.k, kMaxDepth)), 32);
  const auto run = [&](Range rows, int64_t, Range own_panels) {
    GemmScratch<float>& scratch = *ThreadScratch<GemmScratch<float>>();
    for (int64_t first = 0; first < plan.k; first += depth) {
      const Range terms{first, std::min(first + depth, plan.k)};
      for (int64_t i = 0; i < rows.size(); ++i)
        scratch.rows[i] = Data<float>(io.inputs[0]) + (rows.first + i) * plan.k + first;
      for (int64_t i = own_panels.first; i < own_panels.last; ++i) {
        const Range panel = panels.At(i);
        const int64_t at = rows.first * plan.n + panel.first;
        device.matmul().narrow.widen_blocks(WeightsAt(plan, io, terms, panel), scratch.b);
        GemmBlock<float> block{.rows = scratch.rows,
                               .m = rows.size(),
                               .segments = 1,
                               .length = terms.size(),
                               .b = scratch.b,
                               .ldb = RoundUp(panel.size(), simd.lanes),
                               .n = panel.size(),
                               .c = Data<float>(io.outputs[0]) + at,
                               .ldc = plan.n,
                               .adds_to_c = first > 0};
        if (terms.last == plan.k) {
          block.bias = BiasFrom(plan, io, panel.first);
          if (plan.epilogue.has_residual) block.residual = Data<float>(io.inputs.back()) + at;
          block.activation = plan.epilogue.activation;
        }
        simd.block(block);
      }
    }
  };
  ForEachRowBlock(device, plan.m, kMaxBlockRows, panels, 1, plan.k, run);
}

}  // namespace

void RegisterBlockMatMul(CpuTable& table) {
  table.Add<MultiplyOneRow, CheckOneRow>("row", Types<float>());
  table.Add<MultiplyWidened>("tiles", Types<float>());
}

}  // namespace opkiln::cpu
