// Nested loops over several operands, folded as core/fold.h folds those over two.
#pragma once

#include <cstdint>
#include <span>

#include "core/fold.h"
#include "core/tensor.h"

namespace opkiln {

// One loop, with the bytes by which each operand advances. The strides of absent operands are 0.
struct NestLoop {
  static constexpr int kMaxOperands = 8;
  int64_t size;
  int64_t stride[kMaxOperands];
};

// Outermost first. There is at least one loop, and only a sole loop has a single step.
using Nest = std::span<const NestLoop>;

// The fewest loops that visit the elements of `operands`, which all have `shape`, in row-major
// order. The shape is not empty.
inline Nest FoldNest(Arena& arena, Dims shape, Tensors operands) {
  const std::span<NestLoop> loops = arena.New<NestLoop>(std::max(shape.rank(), 1));
  size_t count = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    NestLoop loop{shape[axis], {}};
    bool merges = count > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      loop.stride[i] = operands[i].strides[axis];
      merges = merges && loops[count - 1].stride[i] == loop.stride[i] * loop.size;
    }
    if (merges) loop.size *= loops[--count].size;
    loops[count++] = loop;
  }
  if (count == 0) loops[count++] = {1, {}};
  return loops.first(count);
}

using NestOdometer = OdometerOf<NestLoop>;

}  // namespace opkiln
