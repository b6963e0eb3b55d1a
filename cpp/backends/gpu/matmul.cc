#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/product.h"

namespace opkiln::gpu {
namespace {

// A is read one element at a time, so only the other operands have to suit a vector.
KernelId ProductKernel(const GpuDevice& device, Body body, const MatMulPlan& plan,
                       const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  int64_t addresses = AddressesOf(io.inputs.subspan(1)) | AddressesOf(io.outputs);
  for (const Loop& loop : plan.batch) addresses |= loop.stride[1];
  const int64_t in_matrix =
      std::max(std::abs(plan.lda) * (plan.m - 1) + std::abs(plan.a_step) * plan.k,
               std::abs(plan.ldb) * (plan.k - 1) + std::abs(plan.b_step) * plan.n);
  const int64_t reach = std::max(Reach(plan.batch) / dtype.bytes + in_matrix,
                                 IterationCount(plan.batch) * plan.m * plan.n);
  if (plan.b_step != 1) return device.ForElements(body, dtype, 1, 0, reach);
  return device.ForRuns(body, dtype, plan.n, plan.ldb, addresses, reach);
}

// Calls launch(params, slots), for tasks that each take `rows` by `columns` sums. A group has
// `group_tasks` of them.
template <typename Launch>
void ForEachProduct(const GpuDevice& device, const MatMulPlan& plan, const Operands& io,
                    int64_t rows, int64_t columns, int64_t group_tasks, Launch launch) {
  const int64_t item_bytes = io.outputs[0].dtype.bytes;
  const int64_t strips = CeilDiv(plan.n, columns);
  const int64_t bands = CeilDiv(plan.m, rows);
  // Parts are laid out for one launch, so a batch that needs several stays whole.
  const int64_t tasks =
      plan.batch.size() > kMaxLoops ? INT64_MAX : IterationCount(plan.batch) * bands * strips;
  const SplitSums split(device, io.outputs[0], tasks, group_tasks, plan.k,
                        group_tasks == 1 ? 2 * kProductTileDepth : kProductTileDepth);
  const std::array<Pointer, 5> given = ProductSlots(plan.epilogue, io);
  int64_t done_bytes = 0;
  ForEachNest(plan.batch, [&](Loops inner, const Odometer& at) {
    const auto [a, b, bias, residual, dst] = given;
    const Pointer slots[] = {a + at.offset(0),      b + at.offset(1), bias,
                             residual + done_bytes, dst + done_bytes, split.slot()};
    launch(MatMulParams{.count = IterationCount(inner) * bands * strips * split.parts(),
                        .strips = DividerOf(strips),
                        .bands = DividerOf(bands),
                        .m = plan.m,
                        .n = plan.n,
                        .k = plan.k,
                        .lda = plan.lda,
                        .ldb = plan.ldb,
                        .a_step = plan.a_step,
                        .b_step = plan.b_step,
                        .batch = NestOf(inner, item_bytes),
                        .epilogue = EpilogueOf(plan.epilogue),
                        .split = split.params()},
           slots);
    done_bytes += IterationCount(inner) * plan.m * plan.n * item_bytes;
  });
  split.Finish(plan.epilogue, plan.n, given[2], given[3], io.outputs[0]);
}

// So few rows would leave most of a tile empty, and are bound by reading B.
Refusal CheckVector(const GpuDevice& device, const MatMulPlan& plan) {
  if (device.is_cpu()) return "the device is a CPU";
  if (plan.b_step != 1) return "B is transposed";
  return plan.m <= kProductItemRows ? kAccept : "there are many rows";
}

Refusal CheckMatMulTiles(const GpuDevice& device, const MatMulPlan& plan) {
  return CheckProductTiles(device, plan.n);
}

void RunMatMulTiles(const GpuDevice& device, const MatMulPlan& plan, const Operands& io) {
  const KernelId kernel = ProductKernel(device, Body::kMatMulTiles, plan, io);
  ForEachProduct(device, plan, io, kProductTileRows, kProductTileColumns, 1,
                 [&](const MatMulParams& params, std::span<const Pointer> slots) {
                   device.LaunchGroups(kernel, params, slots, params.count, kProductTileItems);
                 });
}

void RunMatMul(const GpuDevice& device, const MatMulPlan& plan, const Operands& io) {
  const KernelId kernel = ProductKernel(device, Body::kMatMul, plan, io);
  ForEachProduct(device, plan, io, ItemRows(kernel), kernel.width, ProductGroupSize(device),
                 [&](const MatMulParams& params, std::span<const Pointer> slots) {
                   device.LaunchItems(kernel, params, slots, ProductGroupSize(device));
                 });
}

}  // namespace

void RegisterMatMul(GpuTable& table) {
  table.Add<RunMatMul, CheckVector>("vector", kFloatTypes);
  table.Add<RunMatMulTiles, CheckMatMulTiles>("tiles", kFloatTypes);
  table.Add<RunMatMul>("direct", kFloatTypes + Types<uint32_t, uint64_t>());
}

}  // namespace opkiln::gpu
