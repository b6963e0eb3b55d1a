#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/product.h"

namespace opkiln::gpu {
namespace {

constexpr DType kFloat32 = DTypeOf(ScalarType::kFloat32);

RequantizeParams RequantizeOf(const Requantization& to) {
  return {static_cast<Long>(to.zero), static_cast<Long>(to.low), static_cast<Long>(to.high)};
}

Long FlipOf(const Tensor& x) { return x.dtype.scalar == ScalarType::kInt8 ? 128 : 0; }

void RunIntegerConv(const GpuDevice& device, const IntegerConvPlan& plan, const Operands& io) {
  const Tensors in = io.inputs;
  const Tensor& out = io.outputs[0];
  const Epilogue& epilogue = plan.conv.epilogue;
  const ConvParams conv = ConvParamsOf(plan.conv, kProductItemRows, 1);
  const IntegerConvParams params{.count = conv.count,
                                 .conv = conv,
                                 .x_flip = FlipOf(in[0]),
                                 .weight_flip = FlipOf(in[1]),
                                 .output_flip = FlipOf(out),
                                 .stores = out.dtype.bytes == 1 ? kStoresBytes
                                           : IsFloat(out.dtype) ? kStoresFloats
                                                                : kStoresSums,
                                 .own = RequantizeOf(plan.requantization),
                                 .own_factor = BitsOf(plan.sum.a_factor, kFloat32),
                                 .other_zero = static_cast<Long>(plan.sum.b_zero),
                                 .other_factor = BitsOf(plan.sum.b_factor, kFloat32),
                                 .total = RequantizeOf(plan.sum.result)};
  const Pointer slots[] = {in[0],
                           in[1],
                           in[2],
                           in[3],
                           params.stores != kStoresSums ? in[IntegerConvPlan::kScales] : Pointer(),
                           epilogue.has_bias ? in[IntegerConvPlan::kBias] : Pointer(),
                           epilogue.has_residual ? in.back() : Pointer(),
                           out};
  const int64_t reach =
      std::max({ReachOf(plan.conv.window), in[0].size(), in[1].size(), out.size()});
  device.LaunchItems(device.ForElements(Body::kIntegerConv, kFloat32, 1, 0, reach), params, slots,
                     ProductGroupSize(device));
}

void RunBlockMatMul(const GpuDevice& device, const BlockMatMulPlan& plan, const Operands& io) {
  const Tensors in = io.inputs;
  const int64_t items = CeilDiv(plan.m, kProductItemRows) * plan.n;
  const SplitSums split(device, io.outputs[0], items, ProductGroupSize(device), plan.k, plan.block);
  const BlockMatMulParams params{.count = items * split.parts(),
                                 .n = DividerOf(plan.n),
                                 .m = plan.m,
                                 .k = plan.k,
                                 .bits = plan.bits,
                                 .block = plan.block,
                                 .has_zeros = plan.has_zeros ? 1 : 0,
                                 .epilogue = EpilogueOf(plan.epilogue),
                                 .split = split.params()};
  const Pointer slots[] = {in[0],
                           in[1],
                           in[2],
                           plan.has_zeros ? in[3] : Pointer(),
                           plan.epilogue.has_bias ? in[plan.bias_input()] : Pointer(),
                           plan.epilogue.has_residual ? in.back() : Pointer(),
                           io.outputs[0],
                           split.slot()};
  const int64_t reach = std::max({in[0].size(), in[1].size(), io.outputs[0].size(), plan.block});
  device.LaunchItems(device.ForElements(Body::kBlockMatMul, kFloat32, 1, 0, reach), params, slots,
                     ProductGroupSize(device));
  split.Finish(plan.epilogue, plan.n, slots[4], slots[5], io.outputs[0]);
}

}  // namespace

void RegisterQuantized(GpuTable& table) {
  table.Add<RunIntegerConv>("direct", Types<int8_t, uint8_t>());
  table.Add<RunBlockMatMul>("direct", Types<float>());
}

}  // namespace opkiln::gpu
