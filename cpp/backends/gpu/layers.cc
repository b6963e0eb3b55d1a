// The norms, attention and resampling.
#include <bit>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

constexpr int32_t kAttentionItems = 64;  // In a group, where each has a query.

static_assert(kLogSoftmaxRows == static_cast<int>(Normalization::kLogSoftmax) &&
              kRmsNormRows == static_cast<int>(Normalization::kRms) &&
              kGuardedSoftmax == static_cast<int>(Softmaxed::kGuarded) &&
              kMaskAdds == static_cast<int>(MaskKind::kAdds) &&
              kMaskKeeps == static_cast<int>(MaskKind::kKeeps));

void RunNormalize(const GpuDevice& device, const NormalizePlan& plan, const Operands& io) {
  const DType dtype = io.outputs[0].dtype;
  const KernelId kernel =
      device.ForElements(Body::kNormalize, dtype, plan.length,
                         AddressesOf(io.inputs) | AddressesOf(io.outputs), plan.rows * plan.length);
  const NormalizeParams params{.length = plan.length,
                               .kind = static_cast<Long>(plan.kind),
                               .epsilon = BitsOf(plan.epsilon, dtype),
                               .has_weight = plan.has_weight ? 1 : 0,
                               .has_bias = plan.has_bias ? 1 : 0};
  const Pointer slots[] = {io.inputs[0], plan.has_weight ? Pointer(io.inputs[1]) : Pointer(),
                           plan.has_bias ? Pointer(io.inputs.back()) : Pointer(), io.outputs[0]};
  const auto sharing =
      std::bit_ceil<uint64_t>(std::min<int64_t>(plan.length / kernel.width, kMaxGroupSize));
  device.LaunchGroups(kernel, params, slots, plan.rows, static_cast<int32_t>(sharing));
}

Refusal CheckAttentionGroups(const GpuDevice& device, const AttentionPlan& plan) {
  if (device.is_cpu()) return "barriers are slow on a CPU";
  if (device.facts().local_bytes < 16 << 10) return "local memory is small";
  if (plan.keys < kAttentionLanes) return "there are few keys";
  return IterationCount(plan.heads) * plan.queries < kAttentionItems * device.units()
             ? kAccept
             : "there are queries for all groups";
}

template <bool kByGroups>
void RunAttention(const GpuDevice& device, const AttentionPlan& plan, const Operands& io) {
  using enum AttentionPlan::Input;
  const DType dtype = io.outputs[0].dtype;
  const Nest inner = plan.heads.last(std::min<size_t>(plan.heads.size(), kMaxLoops));
  const Nest outer = plan.heads.first(plan.heads.size() - inner.size());
  const auto nest_of = [&](size_t first) {
    Loop loops[kMaxLoops];
    for (size_t i = 0; i < inner.size(); ++i) {
      const int64_t second_bytes = io.inputs[std::min(first + 1, io.inputs.size() - 1)].dtype.bytes;
      loops[i] = {
          inner[i].size,
          {inner[i].stride[first] / dtype.bytes, inner[i].stride[first + 1] / second_bytes}};
    }
    return NestOf({loops, inner.size()}, 1);
  };
  int64_t addresses = AddressesOf(io.inputs.first(3)) | AddressesOf(io.outputs);
  int64_t reach = io.outputs[0].size();
  for (size_t input = 0; input < io.inputs.size(); ++input) {
    const int64_t item_bytes = io.inputs[input].dtype.bytes;
    const int64_t rows = input == kQ || input == kMask ? plan.queries : plan.keys;
    int64_t items = std::abs(plan.row_strides[input]) * (rows - 1) +
                    (input == kMask ? std::abs(plan.mask_key_stride) * plan.keys
                                    : plan.depth + plan.value_depth);
    int64_t strides = plan.row_strides[input] * item_bytes;
    for (const NestLoop& loop : plan.heads) {
      items += std::abs(loop.stride[input]) / item_bytes * (loop.size - 1);
      strides |= loop.stride[input];
    }
    if (input != kMask) addresses |= strides;
    reach = std::max(reach, items);
  }
  KernelId kernel =
      device.ForElements(Body::kAttention, dtype, plan.depth | plan.value_depth, addresses, reach);
  kernel.variant = kByGroups ? 1 : 0;
  const int64_t strips = CeilDiv(plan.value_depth, kAttentionColumns);
  const int64_t rows = IterationCount(inner) * plan.queries;
  const bool splits = kByGroups && rows * strips < device.units();
  const int64_t parts = splits ? std::clamp<int64_t>(CeilDiv(2 * device.units(), rows * strips), 1,
                                                     CeilDiv(plan.keys, kAttentionLanes))
                               : 1;
  const AttentionParams params{.count = rows * strips * parts,
                               .strips = DividerOf(strips),
                               .queries = DividerOf(plan.queries),
                               .keys = plan.keys,
                               .depth = plan.depth,
                               .value_depth = plan.value_depth,
                               .q_stride = plan.row_strides[kQ],
                               .k_stride = plan.row_strides[kK],
                               .v_stride = plan.row_strides[kV],
                               .mask_stride = plan.row_strides[kMask],
                               .mask_key_stride = plan.mask_key_stride,
                               .mask = static_cast<Int>(plan.mask),
                               .causal = plan.causal ? 1 : 0,
                               .softmax = static_cast<Int>(plan.softmax),
                               .parts = static_cast<Int>(parts),
                               .merged_parts = 0,
                               .scale = BitsOf(plan.scale, dtype),
                               .masked_score = BitsOf(plan.masked_score, dtype),
                               .q_and_k = nest_of(kQ),
                               .v_and_mask = nest_of(kV)};
  AttentionParams merge = params;
  merge.count = rows * strips;
  merge.parts = 1;
  merge.merged_parts = parts;
  const int64_t state_bytes = (kAttentionColumns + int64_t{2} * kernel.width) * dtype.bytes;
  const Pointer states =
      parts > 1 ? device.queue().Temporary(params.count * state_bytes, nullptr) : Pointer();
  NestOdometer at(outer, 0);
  for (int64_t done = 0; done < IterationCount(outer); ++done, at.Next()) {
    Pointer slots[6];
    slots[5] = states;
    for (size_t i = 0; i < io.inputs.size(); ++i) slots[i] = Pointer(io.inputs[i]) + at.offset(i);
    slots[4] = Pointer(io.outputs[0]) + done * rows * plan.value_depth * dtype.bytes;
    if (kByGroups) {
      device.LaunchGroups(kernel, params, slots, params.count, kAttentionLanes);
      if (parts > 1) device.LaunchGroups(kernel, merge, slots, merge.count, kAttentionLanes);
    } else {
      device.LaunchItems(kernel, params, slots, kAttentionItems);
    }
  }
}

void RunResample(const GpuDevice& device, const ResamplePlan& plan, const Operands& io) {
  const ResampleParams params{.count = io.outputs[0].size(),
                              .inner = DividerOf(plan.inner),
                              .outputs = DividerOf(plan.count),
                              .length = plan.length,
                              .most_taps = plan.most_taps,
                              .reads_bytes = io.inputs[0].dtype.bytes == 1 ? 1 : 0,
                              .writes_bytes = io.outputs[0].dtype.bytes == 1 ? 1 : 0};
  const int64_t reach = std::max({params.count, io.inputs[0].size(), io.inputs[2].size()});
  const Pointer slots[] = {io.inputs[0], io.inputs[1], io.inputs[2], io.outputs[0]};
  device.LaunchItems(device.ForElements(Body::kResample, io.inputs[2].dtype, 1, 0, reach), params,
                     slots);
}

}  // namespace

void RegisterNormalize(GpuTable& table) { table.Add<RunNormalize>("groups", kFloatTypes); }

void RegisterAttention(GpuTable& table) {
  table.Add<RunAttention<true>, CheckAttentionGroups>("groups", kWideFloatTypes);
  table.Add<RunAttention<false>>("queries", kWideFloatTypes);
}

void RegisterResample(GpuTable& table) {
  table.Add<RunResample>("samples", Types<uint8_t>() + kWideFloatTypes);
}

}  // namespace opkiln::gpu
