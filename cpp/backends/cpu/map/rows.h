// The row kernels of sums and of elementwise functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"
#include "core/scalar.h"
#include "kernels/map.h"

namespace opkiln {

// One pass of a sum: carry_in + weights[0] * src[0] + ..., into carry_out or else into dst.
template <typename T>
struct SumPass {
  static constexpr int kMaxInputs = 8;  // More streams than this defeat the prefetchers.
  const T* src[kMaxInputs];
  Accumulator<T> weights[kMaxInputs];
  int count;
  bool weighted;
  bool stream;
  const Accumulator<T>* carry_in;  // May be null.
  Accumulator<T>* carry_out;       // May be null.
  T* dst;
};

// The operands and the result of one instruction, for a row. They are untyped, so that signed
// integers can share the kernels of unsigned ones.
struct MapRow {
  const std::byte* src[kMaxArity];
  std::byte* dst;
  // A bit for each operand that is one item for the whole row. If all are set, the row is one item.
  unsigned repeated;
  bool stream;
};
using MapKernel = void (*)(const MapRow& row, int64_t n);

// The machine that runs TileCode. The tile of a value at item i lies at data + i * step.
struct TileValue {
  std::byte* data;
  int64_t step;
};
struct TileOp {
  using Function = void (*)();  // Its real type depends on the instruction set.
  static constexpr uint8_t kNone = 0xFF;

  Function run;    // Null ends the code.
  uint8_t loaded;  // The value that replaces the tile first, if any.
  uint8_t in[2];   // The function's other operands.
  uint8_t stored;  // The value that the tile is stored as afterwards, if any.
};
struct TileKernels {
  static constexpr int64_t kMaxBytes = 512;

  int64_t items;  // In a tile.
  void (*run)(const TileOp* code, const TileValue* values, int64_t first, int64_t last);
  void (*spread)(const std::byte* item, std::byte* tile);
  // Some of these are null. A function goes by which of its operands the tile is.
  TileOp::Function functions[kFnCount][kMaxArity];
  // These read or write in[0].
  TileOp::Function load_mask;
  TileOp::Function load_bytes[2];  // Unsigned, and signed.
  TileOp::Function store_bytes[2];
  TileOp::Function stream;
};

template <typename T>
struct SumKernels {
  void (*add_n)(const SumPass<T>& pass, int64_t n);
};
// Signed integers use the kernels of the unsigned ones.
inline constexpr auto kSummedTypes = Types<uint8_t, uint16_t, uint32_t, uint64_t>() + kFloatTypes;

struct MapKernels {
  MapKernel For(const Instr& instr) const {
    const auto type = static_cast<int>(instr.type);
    return instr.fn == Fn::kCast ? casts[type][static_cast<int>(instr.result)]
                                 : functions[static_cast<int>(instr.fn)][type];
  }
  MapKernel& Function(Fn fn, ScalarType type) {
    return functions[static_cast<int>(fn)][static_cast<int>(type)];
  }
  MapKernel& Cast(ScalarType from, ScalarType to) {
    return casts[static_cast<int>(from)][static_cast<int>(to)];
  }

  MapKernel functions[kFnCount][kScalarTypeCount];
  MapKernel casts[kScalarTypeCount][kScalarTypeCount];
  TileKernels tiles;
  ByType<SumKernels, decltype(kSummedTypes)> sums;
};

}  // namespace opkiln
