// Lays a map's loops out over launches. map_stages.h says what each launch computes.
#include "backends/gpu/map.h"

#include <cstring>
#include <numeric>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/map_stages.h"
#include "backends/gpu/movement.h"

namespace opkiln::gpu {
namespace {

// By a launch, as an upload would wait for the queue.
Pointer ScalarInMemory(const GpuDevice& device, Scalar value) {
  const Pointer dst = device.queue().Temporary(sizeof(value), nullptr);
  FillParams params{};
  params.count = 1;
  std::memcpy(params.pattern, &value, sizeof(value));
  device.LaunchItems(device.ForWords(Body::kFill, sizeof(value), sizeof(value)), params, {&dst, 1});
  return dst;
}

// On a CPU, this many items take 4096 elements, as a group of other kernels does.
constexpr int32_t kBlockGroupSize = kGroupSize / kMapBlockVectors;
constexpr int64_t kBlockElements = int64_t{16} * kMapBlockVectors;
constexpr int64_t kMaxNarrowRow = 64;  // Keeps the copies of a row in L2.
constexpr int64_t kMinNarrowCount =
    kMaxNarrowRow * kBlockElements;  // Repays the launches that lay the rows out.

// Where the operands of a plan or of a stage start: the inputs, and then the output.
using MapSlots = std::array<Pointer, kMaxMapInputs + 1>;

int64_t InputBytes(const MapStage& stage, int input) {
  return DTypeOf(static_cast<ScalarType>(stage.code.input_types[input])).bytes;
}

int64_t OutputBytes(const MapStage& stage) {
  return DTypeOf(static_cast<ScalarType>(stage.code.steps[stage.code.step_count - 1].result)).bytes;
}

int StridesPerInput(const MapStage& stage) {
  return kMaxMapStrides / std::max(stage.code.input_count, 1);
}

bool IsDenseInput(const MapStage& stage, Nest loops, int input) {
  int64_t stride = InputBytes(stage, input);
  for (size_t i = loops.size(); i-- > 0; stride *= loops[i].size) {
    if (loops[i].stride[input] != stride) return false;
  }
  return true;
}

// The furthest element that any operand is from its first.
int64_t MapReach(const MapStage& stage, Nest loops) {
  int64_t reach = IterationCount(loops);
  for (int input = 0; input < stage.code.input_count; ++input) {
    int64_t bytes = 0;
    for (const NestLoop& loop : loops) bytes += std::abs(loop.stride[input]) * (loop.size - 1);
    reach = std::max(reach, bytes / InputBytes(stage, input));
  }
  return reach;
}

// Whether a vector can be moved at once at `addresses`, an OR of byte offsets.
bool SuitsVector(KernelId kernel, int64_t addresses, int64_t item_bytes) {
  return kernel.body == Body::kMapBlocks || addresses % (item_bytes * kernel.width) == 0;
}

// An input that does not suit a vector is read lane by lane, so it narrows nothing. The output does
// on a GPU, whose stores then coalesce better with one element to an item.
KernelId MapKernel(const GpuDevice& device, const MapStage& stage, int64_t reach,
                   int64_t output_addresses) {
  KernelId kernel{
      .body = Body::kMap, .element = stage.element, .long_index = device.NeedsLongIndex(reach)};
  if (kernel.long_index) return kernel;
  if (device.is_cpu())
    return {.body = Body::kMapBlocks, .element = stage.element, .width = 16, .variant = 1};
  bool all_bytes = OutputBytes(stage) == 1 && Holds(kBytes, stage.element);
  for (int input = 0; input < stage.code.input_count; ++input)
    all_bytes = all_bytes && InputBytes(stage, input) == 1;
  kernel.width = all_bytes ? 16 : 4;
  while (kernel.width > 1 && !SuitsVector(kernel, output_addresses, OutputBytes(stage)))
    kernel.width /= 4;
  return kernel;
}

// The parameters must have room for the loops.
void LaunchMap(const GpuDevice& device, const MapStage& stage, Nest loops, const MapSlots& slots) {
  const int rank = static_cast<int>(std::max<size_t>(loops.size(), 2));
  const auto loop = [&](int k) {
    return k < std::ssize(loops) ? loops[loops.size() - 1 - k] : NestLoop{1, {}};
  };
  const int64_t row = loop(0).size;
  const int64_t plane = row * loop(1).size;
  // Where the vectors of a dense operand start.
  const auto dense_addresses = [&](Pointer start, int64_t item_bytes) {
    return start.address() | (rank > 2 ? plane * item_bytes : 0);
  };
  const int64_t output_addresses = dense_addresses(slots.back(), OutputBytes(stage));
  const KernelId kernel = MapKernel(device, stage, MapReach(stage, loops), output_addresses);

  MapParams params{};
  params.plane_size = plane;
  params.plane_vectors = DividerOf(CeilDiv(plane, kernel.width));
  params.vectors = IterationCount(loops) / plane * params.plane_vectors.divisor;
  const bool in_blocks = kernel.body == Body::kMapBlocks;
  params.count = CeilDiv(params.vectors, in_blocks ? kMapBlockVectors : 1);
  params.rank = rank;
  params.strides_per_input = static_cast<Byte>(StridesPerInput(stage));
  params.row_magic = static_cast<Int>(CeilDiv(1 << 16, std::min<int64_t>(row, 16)));
  for (int k = 0; k + 1 < rank; ++k) params.size[k] = DividerOf(loop(k).size);
  params.output_is_aligned = SuitsVector(kernel, output_addresses, OutputBytes(stage)) ? 1 : 0;
  for (int input = 0; input < stage.code.input_count; ++input) {
    const int64_t item_bytes = InputBytes(stage, input);
    int64_t addresses = dense_addresses(slots[input], item_bytes);
    if (IsDenseInput(stage, loops, input)) {
      params.dense |= 1 << input;
    } else {
      addresses = slots[input].address() | row * item_bytes;
      for (int k = 0; k < rank; ++k) {
        params.strides[input * StridesPerInput(stage) + k] = loop(k).stride[input] / item_bytes;
        if (k > 0) addresses |= loop(k).stride[input];
      }
    }
    if (SuitsVector(kernel, addresses, item_bytes)) params.aligned |= 1 << input;
  }
  std::ranges::copy(stage.constants, params.constants);
  params.code = stage.code;
  device.LaunchItems(kernel, params, slots, in_blocks ? kBlockGroupSize : kGroupSize);
}

// One loop, in stretches that are short enough for 32-bit indices.
void LaunchStretches(const GpuDevice& device, const MapStage& stage, Nest loops, MapSlots slots) {
  constexpr int64_t kStretch = GpuDevice::kMaxShortReach / 64 * 64;
  NestLoop stretch = loops[0];
  for (int64_t left = loops[0].size; left > 0; left -= stretch.size) {
    stretch.size = std::min(left, kStretch);
    LaunchMap(device, stage, {&stretch, 1}, slots);
    for (int input = 0; input < stage.code.input_count; ++input)
      slots[input] = slots[input] + stretch.size * stretch.stride[input];
    slots.back() = slots.back() + stretch.size * OutputBytes(stage);
  }
}

// One launch for each step of the outer loops that the parameters have no room for.
void LaunchNests(const GpuDevice& device, const MapStage& stage, Nest loops, MapSlots slots) {
  const size_t room = std::min<int>(kMaxLoops, StridesPerInput(stage));
  const Nest inner = loops.last(std::min(loops.size(), room));
  const Nest outer = loops.first(loops.size() - inner.size());
  const MapSlots first = slots;
  NestOdometer at(outer, 0);
  for (int64_t left = IterationCount(outer); left > 0; --left, at.Next()) {
    for (int input = 0; input < stage.code.input_count; ++input)
      slots[input] = first[input] + at.offset(input);
    LaunchMap(device, stage, inner, slots);
    slots.back() = slots.back() + IterationCount(inner) * OutputBytes(stage);
  }
}

// Finds each stage's operands and their strides, and calls kLaunch with them.
template <auto kLaunch>
void RunStages(const GpuDevice& device, const MapPlan& plan, const MapSlots& operands) {
  const size_t inputs = plan.inputs.size();
  const std::vector<MapStage> stages = StagesOf(plan);
  Pointer written[MapPlan::kMaxValues];
  for (const MapStage& stage : stages) {
    MapSlots slots;
    NestLoop storage[kMaxRank];
    const std::span<NestLoop> loops(storage, plan.loops.size());
    for (size_t i = 0; i < loops.size(); ++i) loops[i] = {plan.loops[i].size, {}};
    for (int input = 0; input < stage.code.input_count; ++input) {
      const size_t value = stage.inputs[input];
      if (value < inputs) {
        slots[input] = operands[value];
        for (size_t i = 0; i < loops.size(); ++i)
          loops[i].stride[input] = plan.loops[i].stride[value];
      } else if (value < inputs + plan.constants.size()) {
        slots[input] = ScalarInMemory(device, plan.constants[value - inputs].value);
      } else {
        slots[input] = written[value];
        int64_t stride = InputBytes(stage, input);
        for (size_t i = loops.size(); i-- > 0; stride *= loops[i].size)
          loops[i].stride[input] = stride;
      }
    }
    slots.back() = written[stage.output] =
        &stage == &stages.back()
            ? operands.back()
            : device.queue().Temporary(IterationCount(plan.loops) * OutputBytes(stage), nullptr);
    kLaunch(device, stage, loops, slots);
  }
}

MapSlots SlotsOf(const Operands& io) {
  MapSlots slots;
  std::ranges::copy(io.inputs, slots.begin());
  slots.back() = io.outputs[0];
  return slots;
}

template <auto kLaunch>
void RunMap(const GpuDevice& device, const MapPlan& plan, const Operands& io) {
  RunStages<kLaunch>(device, plan, SlotsOf(io));
}

Refusal CheckFlatMap(const GpuDevice&, const MapPlan& plan) {
  return plan.loops.size() == 1 ? kAccept : "an input is broadcast or strided along some axes";
}

// Whether each of an input's rows starts where the last one would go on.
bool RowsRunOn(const MapPlan& plan, size_t input) {
  return plan.loops[0].stride[input] == plan.loops[1].stride[input] * plan.loops[1].size;
}

Refusal CheckNarrowMap(const GpuDevice& device, const MapPlan& plan) {
  if (!device.is_cpu()) return "a GPU reads a short row lane by lane for free";
  if (plan.loops.size() != 2 || plan.loops[1].size > kMaxNarrowRow)
    return "the rows are not narrow";
  for (size_t input = 0; input < plan.inputs.size(); ++input) {
    if (plan.loops[0].stride[input] != 0 && !RowsRunOn(plan, input))
      return "an input is neither dense nor one row";
  }
  return IterationCount(plan.loops) >= kMinNarrowCount ? kAccept : "there are few rows";
}

// Takes several rows as one, which is then whole blocks. An input of one row, such as the bias of
// three channels, is first copied as many times.
void RunNarrowMap(const GpuDevice& device, const MapPlan& plan, const Operands& io) {
  const NestLoop& rows = plan.loops[0];
  const NestLoop& row = plan.loops[1];
  const int64_t copies = kBlockElements / std::gcd(kBlockElements, row.size);
  NestLoop loops[] = {{rows.size / copies, {}}, {copies * row.size, {}}};
  const int64_t done = copies * loops[0].size;
  MapSlots slots = SlotsOf(io);
  MapSlots rest = slots;
  for (size_t input = 0; input < plan.inputs.size(); ++input) {
    rest[input] = slots[input] + done * rows.stride[input];
    loops[0].stride[input] = copies * rows.stride[input];
    loops[1].stride[input] = row.stride[input];
    if (RowsRunOn(plan, input)) continue;
    const int64_t bytes = DTypeOf(plan.inputs[input]).bytes;
    const Loop repeat[] = {{copies, {0, row.size * bytes}}, {row.size, {row.stride[input], bytes}}};
    const Pointer repeated = device.queue().Temporary(loops[1].size * bytes, nullptr);
    CopyWords(device, {bytes, repeat}, slots[input], repeated);
    slots[input] = repeated;
    loops[1].stride[input] = bytes;
  }
  MapPlan part = plan;
  part.loops = loops;
  RunStages<LaunchNests>(device, part, slots);
  if (done == rows.size) return;
  loops[0] = rows;
  loops[0].size -= done;
  loops[1] = row;
  rest.back() = slots.back() + done * row.size * io.outputs[0].dtype.bytes;
  RunStages<LaunchNests>(device, part, rest);
}

}  // namespace

Tensor MapToTemporary(const GpuDevice& device, const MapPlan& plan, Tensors inputs) {
  const DType dtype = DTypeOf(plan.code.back().result);
  const Pointer memory =
      device.queue().Temporary(IterationCount(plan.loops) * dtype.bytes, nullptr);
  const Tensor result{
      const_cast<Memory*>(memory.memory), memory.offset, dtype, {nullptr, 0}, nullptr};
  (plan.loops.size() == 1 ? RunMap<LaunchStretches> : RunMap<LaunchNests>)(device, plan,
                                                                           {inputs, One(result)});
  return result;
}

void RegisterMap(GpuTable& table) {
  table.Add<RunMap<LaunchStretches>, CheckFlatMap>("flat", kAnyType);
  table.Add<RunNarrowMap, CheckNarrowMap>("narrow", kAnyType);
  table.Add<RunMap<LaunchNests>>("rows", kAnyType);
}

}  // namespace opkiln::gpu
