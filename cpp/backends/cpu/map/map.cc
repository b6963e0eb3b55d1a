// The elementwise kernel. Its candidates differ in how they bring the inputs to the interpreter.
#include <optional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/map/interpreter.h"
#include "backends/cpu/move/copier.h"

namespace opkiln::cpu {
namespace {

constexpr int64_t kMaxUngatheredRows = 32;

int64_t ResultBytes(const MapPlan& plan) { return DTypeOf(plan.code.back().result).bytes; }

// Shorter rows are quicker to gather into blocks than to take one by one.
int64_t MinRowBytes(const CpuDevice& device, const MapPlan& plan) {
  const NestLoop& row = plan.loops.back();
  bool repeats = false;
  bool is_gathered_for_each_block = false;
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const int64_t stride = plan.loops[plan.loops.size() - 2].stride[i];
    repeats |= stride == 0 || row.stride[i] == 0;
    is_gathered_for_each_block |= stride != 0 && stride != row.size * DTypeOf(plan.inputs[i]).bytes;
  }
  // The ends of a row are not streamed, and a line written in part is read from memory first.
  if (device.ShouldStream(IterationCount(plan.loops) * ResultBytes(plan))) return 8192;
  return repeats && !is_gathered_for_each_block ? 2048 : 768;
}

Refusal CheckMapRows(const CpuDevice& device, const MapPlan& plan) {
  const NestLoop& row = plan.loops.back();
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    if (row.stride[i] != 0 && row.stride[i] != DTypeOf(plan.inputs[i]).bytes)
      return "the rows are not contiguous";
  }
  if (plan.loops.size() == 1 || IterationCount(plan.loops) <= kMaxUngatheredRows * row.size)
    return kAccept;
  return row.size * ResultBytes(plan) >= MinRowBytes(device, plan) ? kAccept : "the rows are short";
}

// One instruction on one short row, as most tiny calls are, needs neither threads nor an
// interpreter.
bool TryOneCall(const CpuDevice& device, const MapPlan& plan, const Operands& io) {
  constexpr int64_t kMaxItems = 512;
  const NestLoop& row = plan.loops[0];
  if (plan.code.size() > 1 || plan.loops.size() > 1 || row.size > kMaxItems ||
      device.ignores_thresholds())
    return false;
  const Instr& instr = plan.code[0];
  const int arity = InfoOf(instr.fn).arity;
  MapRow operands{.src = {}, .dst = Data(io.outputs[0]), .repeated = 0, .stream = false};
  for (int k = 0; k < arity; ++k) {
    const size_t value = instr.in[k];
    const bool is_input = value < plan.inputs.size();
    operands.src[k] =
        is_input
            ? Data(io.inputs[value])
            : reinterpret_cast<const std::byte*>(&plan.constants[value - plan.inputs.size()].value);
    if (!is_input || row.stride[value] == 0) operands.repeated |= 1U << k;
  }
  if (operands.repeated + 1 == 1U << arity) return false;
  device.map().For(instr)(operands, row.size);
  return true;
}

// Each input's rows are contiguous or one value.
void MapByRows(const CpuDevice& device, const MapPlan& plan, const Operands& io) {
  if (TryOneCall(device, plan, io)) return;
  const int64_t count = IterationCount(plan.loops);
  const int64_t result_bytes = ResultBytes(plan);
  const bool stream = device.ShouldStream(count * result_bytes);
  const Interpreter code(device, plan, RepeatedInputs(plan), stream);
  device.ParallelFor(count, code.element_cost(), [&](int64_t first, int64_t last) {
    code.Run(io.inputs, first, last, Data(io.outputs[0]) + first * result_bytes);
    if (stream) device.move().fence();
  });
}

// Gives one input's part of each block as a dense row.
class BlockGatherer {
 public:
  // What a thread keeps from block to block. A bias is gathered only once.
  struct Buffer {
    std::byte* bytes = nullptr;
    const std::byte* source = nullptr;
    int64_t indices = 0;
  };

  // `loops` has room for those of the block, and must outlive the gatherer.
  void Prepare(const CpuDevice& device, Nest block, size_t input, int64_t item_bytes, int64_t uses,
               Loop* loops) {
    indices_ = block[0].size;
    int64_t dense_stride = item_bytes;
    for (size_t i = block.size(); i-- > 0; dense_stride *= block[i].size)
      loops[i] = {block[i].size, {block[i].stride[input], dense_stride}};
    size_t count = block.size();
    while (count > 0 && loops[count - 1].stride[kSrc] == loops[count - 1].stride[kDst]) --count;
    if (count == 0) return;
    const CopyPlan plan{.run_bytes = loops[count - 1].stride[kDst], .loops = {loops, count}};
    copier_.emplace(Copier::FirstToAccept(device, plan, uses), device, plan);
  }

  // `indices` is how many steps of the block's outermost loop there are.
  const std::byte* operator()(const std::byte* source, int64_t indices, Buffer& buffer) const {
    if (!copier_) return source;
    if (source != buffer.source || indices > buffer.indices) {
      (*copier_)(source, buffer.bytes, 0, indices*(copier_->unit_count() / indices_));
      buffer.source = source;
      buffer.indices = indices;
    }
    return buffer.bytes;
  }

 private:
  int64_t indices_ = 0;
  std::optional<Copier> copier_;
};

// Cuts the output into blocks that fit L1, and lays out densely each input that is not so there.
// With a bias of three channels, say, the vectors are then still full.
void MapByBlocks(const CpuDevice& device, const MapPlan& plan, const Operands& io) {
  // Every loop of a block but the first has two or more steps, and a block has at most 2^13 items.
  constexpr size_t kMaxBlockLoops = 14;
  static_assert(kStagingBytes <= 1 << (kMaxBlockLoops - 1));
  const int64_t result_bytes = ResultBytes(plan);
  const bool stream = device.ShouldStream(IterationCount(plan.loops) * result_bytes);
  const Interpreter run(device, plan, 0, stream);
  const int64_t most_items = kStagingBytes / run.widest_bytes();

  size_t cut = plan.loops.size() - 1;
  int64_t inner = 1;  // Elements per step of the cut loop.
  for (; cut > 0 && inner * plan.loops[cut].size <= most_items; --cut)
    inner *= plan.loops[cut].size;
  const NestLoop& line = plan.loops[cut];
  int64_t step = std::min(most_items / inner, line.size);
  if (step > kLineGrain && step < line.size) step -= step % kLineGrain;
  const int64_t per_line = CeilDiv(line.size, step);
  const Nest outer = plan.loops.first(cut);
  const int64_t blocks = IterationCount(outer) * per_line;

  NestLoop block_loops[kMaxBlockLoops];
  const Nest block(block_loops, std::ranges::copy(plan.loops.subspan(cut), block_loops).out);
  block_loops[0].size = step;
  Loop copy_loops[MapPlan::kMaxInputs][kMaxBlockLoops];
  BlockGatherer gather[MapPlan::kMaxInputs];
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    gather[i].Prepare(device, block, i, DTypeOf(plan.inputs[i]).bytes,
                      line.stride[i] == 0 ? blocks / per_line : blocks, copy_loops[i]);
  }
  const Cost cost{.bytes = run.element_cost().bytes * step * inner,
                  .cycles = run.element_cost().cycles * step * inner};
  device.ParallelFor(blocks, cost, [&](int64_t first, int64_t last) {
    BlockGatherer::Buffer buffers[MapPlan::kMaxInputs];
    for (size_t i = 0; i < plan.inputs.size(); ++i)
      buffers[i].bytes = ThreadScratch() + i * kStagingBytes;
    std::byte* dst =
        Data(io.outputs[0]) +
        (first / per_line * line.size + first % per_line * step) * inner * result_bytes;
    ForEachLine<NestLoop>(
        outer, per_line, first, last, [&](const NestOdometer& at, int64_t start, int64_t count) {
          for (int64_t index = start * step; count > 0; --count, index += step) {
            const int64_t indices = std::min(step, line.size - index);
            const std::byte* inputs[MapPlan::kMaxInputs];
            for (size_t i = 0; i < plan.inputs.size(); ++i) {
              inputs[i] = gather[i](Data(io.inputs[i]) + at.offset(i) + index * line.stride[i],
                                    indices, buffers[i]);
            }
            run(inputs, dst, indices * inner);
            dst += indices * inner * result_bytes;
          }
        });
    if (stream) device.move().fence();
  });
}

}  // namespace

void RegisterMap(CpuTable& table) {
  table.Add<MapByRows, CheckMapRows>("rows", kAnyType);
  table.Add<MapByBlocks>("staged", kAnyType);
}

}  // namespace opkiln::cpu
