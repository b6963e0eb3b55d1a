// Pools and convolutions.
#include <cmath>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/product.h"
#include "backends/gpu/reduce.h"

namespace opkiln::gpu {
namespace {

AxisParams ParamsOf(const WindowAxis& a) {
  return {0, a.input, a.output, a.size, a.stride, a.dilation, a.before, a.after};
}

// One long running sum would drift.
int64_t PerSubtotal(int64_t terms) { return std::max<int64_t>(256, std::lround(std::sqrt(terms))); }

KernelId KernelFor(const GpuDevice& device, Body body, const Window& window, const Operands& io,
                   int64_t lengths) {
  int64_t addresses = Pointer(io.outputs[0]).address();
  int64_t reach = std::max(io.outputs[0].size(), ReachOf(window));
  for (const Tensor& x : io.inputs) {
    addresses |= Pointer(x).address();
    reach = std::max(reach, x.size());
  }
  return device.ForRuns(body, io.outputs[0].dtype, lengths, 0, addresses, reach);
}

// An item takes `item_channels` of `tile_rows` by `tile_columns` pixels.
WindowParams ParamsOf(const Window& window, int64_t out_channels, int64_t item_channels,
                      int64_t tile_rows = 1, int64_t tile_columns = 1) {
  const int64_t vectors = CeilDiv(out_channels, item_channels);
  WindowParams params{};
  params.out_channels = out_channels;
  params.vectors = DividerOf(vectors);
  params.across = DividerOf(CeilDiv(window.columns.output, tile_columns));
  params.down = DividerOf(CeilDiv(window.rows.output, tile_rows));
  params.count = window.batch * params.down.divisor * params.across.divisor * vectors;
  params.rows = ParamsOf(window.rows);
  params.columns = ParamsOf(window.columns);
  params.channels = window.channels;
  return params;
}

Refusal CheckGlobalPool(const GpuDevice& device, const PoolPlan& plan) {
  const Window& w = plan.window;
  if (plan.kind == PoolKind::kMaxAndIndices) return "indices are wanted";
  if (!w.IsGlobal()) return "the window is not the image";
  if (w.rows.input * w.columns.input < 32) return "the image is small";
  if (device.facts().local_bytes < int64_t{32} * kMaxGroupSize) return "local memory is small";
  return w.batch * w.channels < device.parallelism() ? kAccept : "there are channels for all items";
}

void RunGlobalPool(const GpuDevice& device, const PoolPlan& plan, const Operands& io) {
  const Window& w = plan.window;
  const int64_t pixels = w.rows.input * w.columns.input;
  const double cells =
      plan.kind == PoolKind::kAverageWithPad
          ? static_cast<double>(w.rows.PaddedTaps(0)) * static_cast<double>(w.columns.PaddedTaps(0))
          : static_cast<double>(pixels);
  const ReducePlan images{.kind = plan.is_average() ? Reduction::kSum : Reduction::kMax,
                          .type = io.scalar(),
                          .outer = w.batch,
                          .length = pixels,
                          .inner = w.channels,
                          .divisor = cells};
  ReduceColumns(device, images, io);
}

Refusal CheckSlidingPool(const GpuDevice&, const PoolPlan& plan) {
  return plan.kind == PoolKind::kMaxAndIndices ? "indices are wanted" : kAccept;
}

void RunSlidingPool(const GpuDevice& device, const PoolPlan& plan, const Operands& io) {
  const Window& w = plan.window;
  const KernelId kernel = KernelFor(device, Body::kPool, w, io, w.channels);
  const int64_t pixels = w.batch * w.rows.output * w.columns.output;
  const bool whole_pixels =
      device.is_cpu() && pixels >= int64_t{kGroupSize} * device.facts().compute_units;
  WindowParams params = ParamsOf(w, w.channels, whole_pixels ? w.channels : kernel.width);
  params.vectors_per_item = whole_pixels ? CeilDiv(w.channels, kernel.width) : 1;
  params.kind = plan.kind == PoolKind::kMax       ? kMaxOfWindow
                : plan.kind == PoolKind::kAverage ? kMeanOfInput
                                                  : kMeanWithPadding;
  params.per_subtotal = PerSubtotal(w.MostTaps());
  const Pointer slots[] = {io.inputs[0], io.outputs[0]};
  device.LaunchItems(kernel, params, slots);
}

Refusal CheckPoolIndices(const GpuDevice&, const PoolPlan& plan) {
  return plan.kind == PoolKind::kMaxAndIndices ? kAccept : "no indices are wanted";
}

void RunPoolIndices(const GpuDevice& device, const PoolPlan& plan, const Operands& io) {
  const Pointer slots[] = {io.inputs[0], io.outputs[0], io.outputs[1]};
  device.LaunchItems(KernelFor(device, Body::kPoolIndices, plan.window, io, 1),
                     ParamsOf(plan.window, plan.window.channels, 1), slots);
}

void LaunchDepthwise(const GpuDevice& device, const DepthwisePlan& plan, const Operands& io,
                     KernelId kernel, WindowParams params) {
  const bool has_bias = io.inputs.size() > 2;
  params.kind = static_cast<Long>(plan.activation);
  params.has_bias = has_bias ? 1 : 0;
  params.multiplier = DividerOf(plan.multiplier);
  const Pointer slots[] = {io.inputs[0], io.inputs[1], has_bias ? Pointer(io.inputs[2]) : Pointer(),
                           io.outputs[0]};
  device.LaunchItems(kernel, params, slots);
}

template <int kStride>
Refusal CheckDepthwiseTiles(const GpuDevice&, const DepthwisePlan& plan) {
  for (const WindowAxis& axis : {plan.window.rows, plan.window.columns}) {
    if (axis.size != 3 || axis.dilation != 1) return "the window is not 3x3";
    if (axis.stride != kStride) return "the stride is another";
  }
  return plan.multiplier == 1 ? kAccept : "there is a channel multiplier";
}

void RunDepthwiseTiles(const GpuDevice& device, const DepthwisePlan& plan, const Operands& io) {
  const Window& w = plan.window;
  KernelId kernel = KernelFor(device, Body::kDepthwiseTiles, w, io, w.channels);
  kernel.variant = static_cast<uint8_t>(w.rows.stride);
  LaunchDepthwise(device, plan, io, kernel,
                  ParamsOf(w, w.channels, kernel.width, kTileRows, kTileColumns));
}

void RunDepthwise(const GpuDevice& device, const DepthwisePlan& plan, const Operands& io) {
  const Window& w = plan.window;
  const KernelId kernel =
      KernelFor(device, Body::kDepthwise, w, io, plan.multiplier == 1 ? w.channels : 1);
  LaunchDepthwise(device, plan, io, kernel,
                  ParamsOf(w, w.channels * plan.multiplier, kernel.width));
}

Refusal CheckConvTiles(const GpuDevice& device, const ConvPlan& plan) {
  return CheckProductTiles(device, plan.group_filters());
}

void RunConvTiles(const GpuDevice& device, const ConvPlan& plan, const Operands& io) {
  ConvParams params = ConvParamsOf(plan, kProductTileRows, kProductTileColumns);
  const SplitSums split(device, io.outputs[0], params.count, 1, plan.depth(),
                        int64_t{2} * kProductTileDepth);
  params.split = split.params();
  const auto [x, weights, bias, residual, dst] = ProductSlots(plan.epilogue, io);
  const Pointer slots[] = {x, weights, bias, residual, dst, split.slot()};
  device.LaunchGroups(KernelFor(device, Body::kConvTiles, plan.window, io, 1), params, slots,
                      params.count * split.parts(), kProductTileItems);
  split.Finish(plan.epilogue, plan.filters, bias, residual, io.outputs[0]);
}

void RunConv(const GpuDevice& device, const ConvPlan& plan, const Operands& io) {
  const KernelId kernel = KernelFor(device, Body::kConv, plan.window, io, plan.group_filters());
  const ConvParams params = ConvParamsOf(plan, ItemRows(kernel), kernel.width);
  device.LaunchItems(kernel, params, ProductSlots(plan.epilogue, io), ProductGroupSize(device));
}

}  // namespace

ConvParams ConvParamsOf(const ConvPlan& plan, int64_t tile_pixels, int64_t strip_filters) {
  const Window& w = plan.window;
  const int64_t strips = CeilDiv(plan.group_filters(), strip_filters);
  return {.count = CeilDiv(plan.pixels(), tile_pixels) * plan.groups * strips,
          .strips = DividerOf(strips),
          .groups = DividerOf(plan.groups),
          .across = DividerOf(w.columns.output),
          .down = DividerOf(w.rows.output),
          .group_channels = DividerOf(plan.group_channels()),
          .window_columns = DividerOf(w.columns.size),
          .rows = ParamsOf(w.rows),
          .columns = ParamsOf(w.columns),
          .pixels = plan.pixels(),
          .depth = plan.depth(),
          .channels = w.channels,
          .filters = plan.filters,
          .group_filters = plan.group_filters(),
          .epilogue = EpilogueOf(plan.epilogue),
          .split = {}};
}

void RegisterWindows(GpuTable& table) {
  table.Add<RunGlobalPool, CheckGlobalPool>("global", kRealTypes);
  table.Add<RunSlidingPool, CheckSlidingPool>("sliding", kRealTypes);
  table.Add<RunPoolIndices, CheckPoolIndices>("indices", kRealTypes);
  table.Add<RunDepthwiseTiles, CheckDepthwiseTiles<1>>("3x3", kFloatTypes);
  table.Add<RunDepthwiseTiles, CheckDepthwiseTiles<2>>("3x3s2", kFloatTypes);
  table.Add<RunDepthwise>("general", kFloatTypes);
  table.Add<RunConvTiles, CheckConvTiles>("tiles", kFloatTypes);
  table.Add<RunConv>("direct", kFloatTypes);
}

}  // namespace opkiln::gpu
