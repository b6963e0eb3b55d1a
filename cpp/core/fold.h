// Dimension folding: the fewest loops that visit the same elements in the same order.
#pragma once

#include <cstdint>
#include <span>

#include "core/arena.h"
#include "core/dims.h"

namespace opkiln {

// One loop over two operands, with the bytes by which each advances.
struct Loop {
  int64_t size;
  int64_t stride[2];

  friend bool operator==(const Loop&, const Loop&) = default;
};

using Loops = std::span<const Loop>;

// Drops axes of size 1, and merges neighbours that both operands step through evenly. Two dense
// operands give one loop; a scalar gives none. Outermost first.
inline std::span<Loop> Fold(Arena& arena, Dims shape, const int64_t* a, const int64_t* b) {
  const std::span<Loop> loops = arena.New<Loop>(shape.rank());
  size_t count = 0;
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape[i] == 1) continue;
    Loop loop{shape[i], {a[i], b[i]}};
    if (count > 0 && loops[count - 1].stride[0] == a[i] * shape[i] &&
        loops[count - 1].stride[1] == b[i] * shape[i]) {
      loop.size *= loops[--count].size;
    }
    loops[count++] = loop;
  }
  return loops.first(count);
}

template <typename AnyLoops>
int64_t IterationCount(const AnyLoops& loops) {
  int64_t count = 1;
  for (const auto& loop : loops) count *= loop.size;
  return count;
}

// Steps through nested loops from any starting iteration, dividing only at the start.
template <typename AnyLoop>
class OdometerOf {
 public:
  OdometerOf(std::span<const AnyLoop> loops, int64_t start) : loops_(loops) {
    for (size_t i = loops.size(); i-- > 0;) {
      index_[i] = start == 0 ? 0 : start % loops[i].size;
      start = start == 0 ? 0 : start / loops[i].size;
      Move(loops[i], index_[i]);
    }
  }

  int64_t offset(size_t operand) const { return offset_[operand]; }
  int64_t index(size_t loop) const { return index_[loop]; }

  void Next() {
    for (size_t i = loops_.size(); i-- > 0;) {
      if (++index_[i] < loops_[i].size) return Move(loops_[i], 1);
      index_[i] = 0;
      Move(loops_[i], 1 - loops_[i].size);
    }
  }

 private:
  static constexpr size_t kOperands = std::extent_v<decltype(AnyLoop::stride)>;

  void Move(const AnyLoop& loop, int64_t steps) {
    for (size_t i = 0; i < kOperands; ++i) offset_[i] += steps * loop.stride[i];
  }

  std::span<const AnyLoop> loops_;
  int64_t offset_[kOperands] = {};
  int64_t index_[kMaxRank];  // Folded loops have two or more steps, so 64 of them would overflow.
};
using Odometer = OdometerOf<Loop>;

// Calls visit(odometer, start, count) for each stretch of iterations [first, last) that lies in
// one line. A line is `length` iterations long, and `outer` enumerates the lines.
template <typename AnyLoop = Loop, typename Visit>
void ForEachLine(std::type_identity_t<std::span<const AnyLoop>> outer, int64_t length,
                 int64_t first, int64_t last, Visit visit) {
  OdometerOf<AnyLoop> line(outer, first == 0 ? 0 : first / length);
  int64_t start = first == 0 ? 0 : first % length;
  while (true) {
    const int64_t count = std::min(length - start, last - first);
    visit(line, start, count);
    first += count;
    if (first == last) return;
    start = 0;
    line.Next();
  }
}

}  // namespace opkiln
