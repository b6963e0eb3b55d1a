// Nested loops over several operands, folded as core/fold.h folds those over two.
#pragma once

#include <cstdint>
#include <span>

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

inline int64_t IterationCount(Nest loops) {
  int64_t count = 1;
  for (const NestLoop& loop : loops) count *= loop.size;
  return count;
}

// Steps through any number of loops from any iteration, dividing only at the start.
class NestOdometer {
 public:
  NestOdometer(Nest loops, int64_t start) : loops_(loops) {
    for (size_t i = loops.size(); i-- > 0;) {
      index_[i] = start == 0 ? 0 : start % loops[i].size;
      start = start == 0 ? 0 : start / loops[i].size;
      Move(loops[i], index_[i]);
    }
  }

  int64_t offset(size_t operand) const { return offset_[operand]; }

  void Next() {
    for (size_t i = loops_.size(); i-- > 0;) {
      if (++index_[i] < loops_[i].size) return Move(loops_[i], 1);
      index_[i] = 0;
      Move(loops_[i], 1 - loops_[i].size);
    }
  }

 private:
  void Move(const NestLoop& loop, int64_t steps) {
    for (int i = 0; i < NestLoop::kMaxOperands; ++i) offset_[i] += steps * loop.stride[i];
  }

  Nest loops_;
  int64_t offset_[NestLoop::kMaxOperands] = {};
  int64_t index_[kMaxRank];
};

// Calls visit(odometer, start, count) for each stretch of iterations [first, last) that lies in one
// line. A line is `length` iterations long, and `outer` enumerates the lines.
template <typename Visit>
void ForEachNestLine(Nest outer, int64_t length, int64_t first, int64_t last, Visit visit) {
  NestOdometer line(outer, first == 0 ? 0 : first / length);
  for (int64_t start = first == 0 ? 0 : first % length;; start = 0, line.Next()) {
    const int64_t count = std::min(length - start, last - first);
    visit(line, start, count);
    first += count;
    if (first == last) return;
  }
}

}  // namespace opkiln
