#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/errors.h"

namespace opkiln {

// Input 0 is dense [outer, length, run_bytes], of any dtype. Input 1 is `count` dense, aligned
// indices. The output is dense [outer, count, run_bytes]. A negative index counts from the end.
// `count` is positive. The other sizes may be zero, and the indices are checked even then.
//
// With `columns`, each run of the output has an index of its own. Input 0 is then [outer, length,
// columns, run_bytes], the indices are [outer, count], and run i of the `count` is in column
// i % columns.
//
// The kernel checks all the indices before it writes anything, and calls FailOnIndex with the first
// that is out of range.
struct GatherPlan {
  static constexpr const char* kName = "gather";
  int64_t outer;
  int64_t length;
  int64_t run_bytes;
  int64_t count;
  ScalarType index_type;  // int32, int64 or uint64.
  int64_t columns = 0;
  // Not those that an op has made, since a device would have to wait. None of those is negative.
  bool checks_indices = true;

  int64_t index_count() const { return columns > 0 ? outer * count : count; }
};

[[noreturn]] inline void FailOnIndex(const GatherPlan& plan, int64_t index) {
  const std::string shown =
      plan.index_type == ScalarType::kUInt64 ? Join(static_cast<uint64_t>(index)) : Join(index);
  Fail<IndexError>("indices holds ", shown, ", which is out of bounds for an axis of length ",
                   plan.length);
}

}  // namespace opkiln
