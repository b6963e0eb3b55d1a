#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "core/errors.h"

namespace opkiln {

// Places arrays in one stretch of memory as they come and go. Each takes the smallest gap that
// fits, the lowest of those, so that large gaps stay whole and the same cache lines serve step
// after step.
class Gaps {
 public:
  Gaps() { Insert(0, kUnbounded); }

  int64_t Take(int64_t bytes) {
    const auto gap = by_size_.lower_bound({bytes, 0});
    Require<MemoryError>(gap != by_size_.end(), "the intermediate arrays are too large");
    const auto [room, first] = *gap;
    Erase(by_first_.find(first));
    if (room > bytes) Insert(first + bytes, room - bytes);
    size_ = std::max(size_, first + bytes);
    return first;
  }

  void GiveBack(int64_t first, int64_t bytes) {
    if (const auto after = by_first_.find(first + bytes); after != by_first_.end()) {
      bytes += after->second;
      Erase(after);
    }
    if (const auto next = by_first_.lower_bound(first); next != by_first_.begin()) {
      if (const auto before = std::prev(next); before->first + before->second == first) {
        first = before->first;
        bytes += before->second;
        Erase(before);
      }
    }
    Insert(first, bytes);
  }

  // The end of the highest array so far.
  int64_t size() const { return size_; }

 private:
  static constexpr int64_t kUnbounded = int64_t{1} << 62;

  void Insert(int64_t first, int64_t bytes) {
    by_first_.emplace(first, bytes);
    by_size_.emplace(bytes, first);
  }
  void Erase(std::map<int64_t, int64_t>::iterator gap) {
    by_size_.erase({gap->second, gap->first});
    by_first_.erase(gap);
  }

  std::map<int64_t, int64_t> by_first_;  // To their sizes.
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

}  // namespace opkiln
