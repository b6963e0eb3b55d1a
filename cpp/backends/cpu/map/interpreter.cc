#include "backends/cpu/map/interpreter.h"

#include <bit>

namespace opkiln::cpu {

Interpreter::Interpreter(const CpuDevice& device, const MapPlan& plan, unsigned repeated,
                         bool stream)
    : plan_(plan),
      move_(device.move()),
      stream_(stream),
      output_bytes_(DTypeOf(plan.code.back().result).bytes),
      widest_bytes_(output_bytes_),
      cost_{.bytes = output_bytes_, .grain = kLineGrain} {
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const int64_t bytes = DTypeOf(plan.inputs[i]).bytes;
    input_steps_[i] = (repeated >> i & 1) != 0 ? 0 : bytes;
    widest_bytes_ = std::max(widest_bytes_, bytes);
  }
  const size_t first_result = plan.inputs.size() + plan.constants.size();
  uint64_t uniform = repeated | ((uint64_t{1} << plan.constants.size()) - 1) << plan.inputs.size();
  uint8_t last_reader[MapPlan::kMaxValues];
  int64_t widest_value = widest_bytes_;
  for (size_t i = 0; i < plan.code.size(); ++i) {
    const Instr& instr = plan.code[i];
    const FnInfo& info = InfoOf(instr.fn);
    Step& step = steps_[i] = {
        .kernel = device.map().For(instr), .repeated = 0, .block = 0, .is_uniform = false};
    last_reader[first_result + i] = 0;
    for (int k = 0; k < info.arity; ++k) {
      step.repeated |= (uniform >> instr.in[k] & 1) << k;
      last_reader[instr.in[k]] = static_cast<uint8_t>(i);
    }
    step.is_uniform = step.repeated == (1 << info.arity) - 1;
    if (step.is_uniform) uniform |= uint64_t{1} << (first_result + i);
    widest_value = std::max<int64_t>(widest_value, DTypeOf(instr.result).bytes);
    cost_.bytes += int64_t{info.arity} * AccumulatorOf(DTypeOf(instr.type)).bytes;
    cost_.cycles += info.cycles;
  }
  is_one_call_ = plan.code.size() == 1 && plan.constants.empty() && !steps_[0].is_uniform;
  if (plan.code.size() == 1) return;

  const TileKernels& tiles = device.map().tiles;
  if (IterationCount(plan.loops) >= tiles.items && tiles_.Compile(tiles, plan, repeated, stream))
    tile_items_ = tiles.items;

  // A block is used again once its value is dead, but never by the instruction that reads it.
  block_items_ = kBlockBytes / widest_value;
  uint32_t taken = 0;
  for (size_t i = 0; i + 1 < plan.code.size(); ++i) {
    steps_[i].block = static_cast<uint8_t>(std::countr_one(taken));
    taken |= uint32_t{1} << steps_[i].block;
    for (int k = 0; k < InfoOf(plan.code[i].fn).arity; ++k) {
      const size_t value = plan.code[i].in[k];
      if (value >= first_result && last_reader[value] == i)
        taken &= ~(uint32_t{1} << steps_[value - first_result].block);
    }
  }
}

void Interpreter::Run(Tensors inputs, int64_t first, int64_t last, std::byte* dst) const {
  const NestLoop& row = plan_.loops.back();
  ForEachLine<NestLoop>(plan_.loops.first(plan_.loops.size() - 1), row.size, first, last,
                        [&](const NestOdometer& at, int64_t start, int64_t n) {
                          const std::byte* rows[MapPlan::kMaxInputs];
                          for (size_t i = 0; i < inputs.size(); ++i)
                            rows[i] = Data(inputs[i]) + at.offset(i) + start * row.stride[i];
                          (*this)(rows, dst, n);
                          dst += n * output_bytes_;
                        });
}

void Interpreter::RunLast(const std::byte* const* values, std::byte* dst, int64_t n) const {
  const uint8_t* in = plan_.code.back().in;
  const Step& step = steps_[plan_.code.size() - 1];
  MapRow row{{values[in[0]], values[in[1]], values[in[2]]}, dst, step.repeated, stream_};
  if (!step.is_uniform) return step.kernel(row, n);
  alignas(16) std::byte item[16];
  row.dst = item;
  step.kernel(row, 1);
  move_.fill(item, output_bytes_, dst, n * output_bytes_, stream_);
}

void Interpreter::Interpret(const std::byte* const* inputs, std::byte* dst, int64_t n) const {
  const auto to_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(dst) % 64 / sizeof(float));
  const int64_t first = stream_ ? to_line : 0;
  if (tile_items_ == 0 || n < first + tile_items_) return ByBlocks(inputs, dst, 0, n);
  const int64_t last = n - ((n - first) & (tile_items_ - 1));
  if (first > 0) ByBlocks(inputs, dst, 0, first);
  tiles_.Run(inputs, dst, first, last, ThreadScratch() + kCallerScratchBytes);
  if (last < n) ByBlocks(inputs, dst, last, n);
}

void Interpreter::ByBlocks(const std::byte* const* inputs, std::byte* dst, int64_t first,
                           int64_t last) const {
  const std::byte* values[MapPlan::kMaxValues];
  const std::byte** results = values;
  for (size_t i = 0; i < plan_.inputs.size(); ++i) *results++ = inputs[i];
  for (const MapConstant& constant : plan_.constants)
    *results++ = reinterpret_cast<const std::byte*>(&constant.value);
  if (plan_.code.size() == 1) return RunLast(values, dst, last);

  std::byte* blocks = ThreadScratch() + kCallerScratchBytes;
  for (int64_t done = first; done < last; done += block_items_) {
    const int64_t count = std::min(block_items_, last - done);
    for (size_t i = 0; i < plan_.inputs.size(); ++i) values[i] = inputs[i] + done * input_steps_[i];
    for (size_t i = 0; i + 1 < plan_.code.size(); ++i) {
      const uint8_t* in = plan_.code[i].in;
      const Step& step = steps_[i];
      std::byte* block = blocks + step.block * kBlockBytes;
      step.kernel({{values[in[0]], values[in[1]], values[in[2]]}, block, step.repeated, false},
                  step.is_uniform ? 1 : count);
      results[i] = block;
    }
    RunLast(values, dst + done * output_bytes_, count);
  }
}

}  // namespace opkiln::cpu
