#include <cstring>
#include <vector>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

static_assert(kAddOp == static_cast<int>(BinaryOp::kAdd) &&
              kDivideOp == static_cast<int>(BinaryOp::kDivide));

// There are from 1 to kMaxLoops loops. `steps` belong just inside the outermost.
void LaunchBinary(const GpuDevice& device, BinaryOp op, DType dtype, Loops loops,
                  const Pointer (&slots)[3], const Loop& steps = kOneStep) {
  const Loop inner = loops.back();
  int64_t lengths = inner.size;
  int64_t addresses = slots[2].address();
  for (int i = 0; i < 2; ++i) {
    if (inner.stride[i] == 0) continue;
    if (inner.stride[i] != dtype.bytes) lengths = 1;
    addresses |= slots[i].address() | steps.stride[i];
    for (const Loop& loop : loops.first(loops.size() - 1)) addresses |= loop.stride[i];
  }
  const int64_t count = IterationCount(loops);
  const KernelId kernel = device.ForElements(
      Body::kBinary, Commutes(op) || op == BinaryOp::kSubtract ? Wrapping(dtype) : dtype, lengths,
      addresses, std::max(count * steps.size, (Reach(loops) + Reach({&steps, 1})) / dtype.bytes));
  BinaryParams params{
      .count = count / kernel.width,
      .op = static_cast<Long>(op),
      .first_is_scalar = inner.stride[0] == 0 ? 1 : 0,
      .second_is_scalar = inner.stride[1] == 0 ? 1 : 0,
      .loops = NestOf(loops, dtype.bytes),
      .steps = StepsOf(steps, dtype.bytes),
      .step_items = DividerOf(std::max<int64_t>(count / loops[0].size / kernel.width, 1))};
  params.loops.size[0] = DividerOf(inner.size / kernel.width);
  params.loops.first_stride[0] *= kernel.width;
  params.loops.second_stride[0] *= kernel.width;
  device.LaunchItems(kernel, params, slots);
}

Refusal CheckFlat(const GpuDevice&, const BinaryPlan& plan) {
  return plan.loops.size() <= 1 ? kAccept : "an operand is broadcast along some axes";
}

void RunFlat(const GpuDevice& device, const BinaryPlan& plan, const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  const Loop all = plan.loops.empty() ? Loop{1, {0, 0}} : plan.loops[0];
  ForEachStretch(all.size, dtype, [&](int64_t first, int64_t count) {
    const Loop stretch{count, {all.stride[0], all.stride[1]}};
    LaunchBinary(device, plan.op, dtype, {&stretch, 1},
                 {Pointer(io.inputs[0]) + first * all.stride[0],
                  Pointer(io.inputs[1]) + first * all.stride[1],
                  Pointer(io.outputs[0]) + first * dtype.bytes});
  });
}

Refusal CheckNarrow(const GpuDevice& device, const BinaryPlan& plan) {
  if (!device.is_cpu()) return "a GPU's items take one step each";
  if (plan.loops.size() != 2 || plan.loops[1].size >= 16) return "the rows are not narrow";
  return plan.loops[0].size >= kCpuSteps ? kAccept : "there are few rows";
}

void RunNarrow(const GpuDevice& device, const BinaryPlan& plan, const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  const Loop rows = plan.loops[0];
  for (int64_t first = 0; first < rows.size;) {
    const Loop steps{std::min(kCpuSteps, rows.size - first), {rows.stride[0], rows.stride[1]}};
    const Loop loops[] = {{(rows.size - first) / steps.size,
                           {steps.size * rows.stride[0], steps.size * rows.stride[1]}},
                          plan.loops[1]};
    LaunchBinary(device, plan.op, dtype, loops,
                 {Pointer(io.inputs[0]) + first * rows.stride[0],
                  Pointer(io.inputs[1]) + first * rows.stride[1],
                  Pointer(io.outputs[0]) + first * loops[1].size * dtype.bytes},
                 steps);
    first += loops[0].size * steps.size;
  }
}

Refusal CheckBroadcast(const GpuDevice&, const BinaryPlan& plan) {
  return plan.loops.empty() ? "the result is one element" : kAccept;
}

void RunBroadcast(const GpuDevice& device, const BinaryPlan& plan, const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  Pointer dst = io.outputs[0];
  ForEachNest(plan.loops, [&](Loops inner, const Odometer& at) {
    LaunchBinary(device, plan.op, dtype, inner,
                 {Pointer(io.inputs[0]) + at.offset(0), Pointer(io.inputs[1]) + at.offset(1), dst});
    dst = dst + IterationCount(inner) * dtype.bytes;
  });
}

static_assert(kReluOp == static_cast<int>(UnaryOp::kRelu) &&
              kHardSwishOp == static_cast<int>(UnaryOp::kHardSwish));

void LaunchUnary(const GpuDevice& device, const UnaryPlan& plan, const Operands& io, int64_t first,
                 int64_t count, Pointer slopes) {
  const DType dtype = io.outputs[0].dtype;
  const bool by_channel = slopes.memory != nullptr;
  const int64_t length = by_channel ? std::ssize(plan.slopes) : count;
  const Pointer slots[] = {Pointer(io.inputs[0]) + first * dtype.bytes,
                           Pointer(io.outputs[0]) + first * dtype.bytes, slopes};
  const KernelId kernel = device.ForElements(Body::kUnary, dtype, length,
                                             slots[0].address() | slots[1].address(), count);
  const UnaryParams params{.count = count / kernel.width,
                           .op = by_channel ? Long{kChannelsReluOp} : static_cast<Long>(plan.op),
                           .low = BitsOf(plan.low, dtype),
                           .high = BitsOf(plan.high, dtype),
                           .slope = plan.slopes.empty() ? 0 : BitsOf(plan.slopes[0], dtype),
                           .offset = BitsOf(plan.offset, dtype),
                           .channels = DividerOf(length / kernel.width)};
  device.LaunchItems(kernel, params, slots);
}

Refusal CheckUniform(const GpuDevice&, const UnaryPlan& plan) {
  return plan.slopes.size() <= 1 ? kAccept : "each channel has its own slope";
}

void RunUniform(const GpuDevice& device, const UnaryPlan& plan, const Operands& io) {
  ForEachStretch(plan.count, io.outputs[0].dtype, [&](int64_t first, int64_t count) {
    LaunchUnary(device, plan, io, first, count, {});
  });
}

Refusal CheckChannels(const GpuDevice&, const UnaryPlan& plan) {
  return plan.op == UnaryOp::kLeakyRelu ? kAccept : "there are no slopes by channel";
}

void RunChannels(const GpuDevice& device, const UnaryPlan& plan, const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  const int64_t bytes = AccumulatorBytes(dtype);
  std::vector<std::byte> slopes(plan.slopes.size() * bytes);
  for (size_t i = 0; i < plan.slopes.size(); ++i) {
    const Ulong bits = BitsOf(plan.slopes[i], dtype);
    std::memcpy(&slopes[i * bytes], &bits, bytes);
  }
  LaunchUnary(device, plan, io, 0, plan.count,
              device.queue().Temporary(std::ssize(slopes), slopes.data()));
}

}  // namespace

void RegisterBinaryAndUnary(GpuTable& table) {
  table.Add<RunFlat, CheckFlat>("flat", kRealTypes);
  table.Add<RunNarrow, CheckNarrow>("narrow", kRealTypes);
  table.Add<RunBroadcast, CheckBroadcast>("broadcast", kRealTypes);
  table.Add<RunUniform, CheckUniform>("uniform", kRealTypes);
  table.Add<RunChannels, CheckChannels>("channels", kFloatTypes);
}

}  // namespace opkiln::gpu
