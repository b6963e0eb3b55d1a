#pragma once

#include "backends/cpu/map/rows.h"

namespace opkiln::cpu {

// A MapPlan's code for a machine with one accumulator, a tile of float32 that stays in registers.
// Only a value that is needed later goes to memory. (a - b) * (a - b) + c becomes
//
//   load a and subtract b, multiply by itself, add c and store
//
// The inputs are read a few cache lines at a time, so the arithmetic hides the wait for memory.
class TileCode {
 public:
  static constexpr int64_t kScratchBytes = MapPlan::kMaxValues * TileKernels::kMaxBytes;

  // False if the machine lacks one of the types or functions. `repeated` has a bit for each input
  // that is one item for a whole row.
  bool Compile(const TileKernels& simd, const MapPlan& plan, unsigned repeated, bool stream);

  // Does the items [first, last) of a row, which are whole tiles. If it streams, they are aligned.
  void Run(const std::byte* const* inputs, std::byte* dst, int64_t first, int64_t last,
           std::byte* scratch) const;

 private:
  static constexpr uint8_t kOutput = MapPlan::kMaxValues;

  const TileKernels* simd_;
  const MapPlan* plan_;
  unsigned repeated_;
  uint64_t kept_;  // A bit for each value that goes to the scratch.
  TileOp ops_[2 * MapPlan::kMaxInstrs + 2];
};

}  // namespace opkiln::cpu
