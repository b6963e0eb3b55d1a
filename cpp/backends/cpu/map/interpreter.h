#pragma once

#include "backends/cpu/device.h"
#include "backends/cpu/map/rows.h"
#include "backends/cpu/map/tile_code.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {

// A bit for each input that is one item along the innermost loop.
inline unsigned RepeatedInputs(const MapPlan& plan) {
  unsigned repeated = 0;
  for (size_t i = 0; i < plan.inputs.size(); ++i)
    repeated |= plan.loops.back().stride[i] == 0 ? 1U << i : 0;
  return repeated;
}

// Runs a MapPlan's code on rows. One instruction is one call of its row kernel. Longer code runs as
// TileCode where it can. Otherwise it takes a row in blocks, whose values stay in L1.
class Interpreter {
 public:
  // The start of the thread's scratch is the caller's. The blocks lie after it.
  static constexpr int64_t kCallerScratchBytes = MapPlan::kMaxInputs * kStagingBytes;

  // `repeated` has a bit for each input that is one item for a whole row.
  Interpreter(const CpuDevice& device, const MapPlan& plan, unsigned repeated, bool stream);

  // `inputs` are the rows, of n items each.
  void operator()(const std::byte* const* inputs, std::byte* dst, int64_t n) const {
    if (!is_one_call_) return Interpret(inputs, dst, n);
    const uint8_t* in = plan_.code[0].in;
    steps_[0].kernel(
        {{inputs[in[0]], inputs[in[1]], inputs[in[2]]}, dst, steps_[0].repeated, stream_}, n);
  }

  // Iterations [first, last) of the plan's loops, in whose rows each input is contiguous or
  // repeats.
  void Run(Tensors inputs, int64_t first, int64_t last, std::byte* dst) const;

  // Of the bytes that an element reads and writes, and of its arithmetic.
  Cost element_cost() const { return cost_; }
  // The size of the widest input or output.
  int64_t widest_bytes() const { return widest_bytes_; }

 private:
  static constexpr int64_t kBlockBytes = 4096;
  static_assert(kCallerScratchBytes + MapPlan::kMaxInstrs * kBlockBytes <= kMaxScratchBytes);
  static_assert(TileCode::kScratchBytes <= MapPlan::kMaxInstrs * kBlockBytes);

  struct Step {
    MapKernel kernel;
    uint8_t repeated;  // As MapRow has it.
    uint8_t block;     // Where the result goes, if it is not the last.
    bool is_uniform;   // All its operands repeat, so it is computed for one item.
  };

  void Interpret(const std::byte* const* inputs, std::byte* dst, int64_t n) const;
  void ByBlocks(const std::byte* const* inputs, std::byte* dst, int64_t first, int64_t last) const;
  void RunLast(const std::byte* const* values, std::byte* dst, int64_t n) const;

  const MapPlan& plan_;
  const MoveKernels& move_;
  bool stream_;
  bool is_one_call_ = false;  // One instruction, on rows of the inputs alone.
  Step steps_[MapPlan::kMaxInstrs];
  int64_t input_steps_[MapPlan::kMaxInputs];  // Bytes from item to item.
  int64_t output_bytes_;
  int64_t widest_bytes_;
  int64_t block_items_ = 0;
  int64_t tile_items_ = 0;  // 0 if there is no TileCode.
  Cost cost_;
  TileCode tiles_;
};

}  // namespace opkiln::cpu
