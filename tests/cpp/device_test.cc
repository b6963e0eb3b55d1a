#include "backends/cpu/device.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "processes.h"

namespace opkiln::test {
namespace {

using RangeList = std::vector<std::pair<int64_t, int64_t>>;

CpuDevice DeviceWith(int threads, bool ignores_thresholds = false) {
  return {SupportedSimdTables().front(), threads, ignores_thresholds};
}

// What ParallelFor hands to its body, in ascending order.
RangeList RangesOf(const CpuDevice& device, int64_t count, Cost cost) {
  std::mutex mutex;
  RangeList ranges;
  device.ParallelFor(count, cost, [&](int64_t first, int64_t last) {
    const std::scoped_lock lock(mutex);
    ranges.emplace_back(first, last);
  });
  std::ranges::sort(ranges);
  return ranges;
}

// Whether the ranges cover [0, count) once, none is empty, and each starts on a grain.
bool Partitions(const RangeList& ranges, int64_t count, int64_t grain) {
  int64_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first != next || last <= first || first % grain != 0) return false;
    next = last;
  }
  return next == count;
}

TEST(ParallelFor, PartitionsTheRangeOnGrains) {
  for (const int threads : {1, 2, 3, 5}) {
    for (const int64_t count : {0, 1, 2, 3, 63, 64, 65, 129, 1000, 100'003}) {
      for (const int64_t grain : {1, 7, 64}) {
        for (const int64_t cycles : {0, 1, 100, 1'000'000}) {
          for (const bool ignores_thresholds : {false, true}) {
            const Cost cost{.cycles = cycles, .grain = grain};
            ASSERT_TRUE(Partitions(RangesOf(DeviceWith(threads, ignores_thresholds), count, cost),
                                   count, grain))
                << Join(count, " x ", cycles, " cycles, grain ", grain, ", ", threads, " threads");
          }
        }
      }
    }
  }
}

TEST(ParallelFor, SurvivesACostThatOverflowsAnInteger) {
  constexpr int64_t kCount = (int64_t{1} << 62) + 1;
  const RangeList ranges = RangesOf(DeviceWith(3), kCount, {.bytes = 1 << 20, .grain = 64});
  EXPECT_GT(ranges.size(), 1U);
  EXPECT_TRUE(Partitions(ranges, kCount, 64));
}

TEST(ParallelFor, DividesOnlyWorkThatPaysForThreads) {
  EXPECT_EQ(RangesOf(DeviceWith(4), 100, {.bytes = 8, .cycles = 1}).size(), 1U);
  EXPECT_EQ(RangesOf(DeviceWith(1), 1 << 20, {.cycles = 100}).size(), 1U);
  EXPECT_GE(RangesOf(DeviceWith(4), 1 << 20, {.cycles = 100}).size(), 4U);
  EXPECT_GE(RangesOf(DeviceWith(4), 1 << 20, {.bytes = 100}).size(), 4U);
  EXPECT_GE(RangesOf(DeviceWith(4, /*ignores_thresholds=*/true), 100, {.bytes = 8}).size(), 4U);
}

TEST(ParallelFor, RunsANestedLoopInline) {
  const CpuDevice device = DeviceWith(3, /*ignores_thresholds=*/true);
  device.ParallelFor(6, {}, [&](int64_t, int64_t) {
    const std::thread::id outer = std::this_thread::get_id();
    int64_t covered = 0;
    device.ParallelFor(100, {}, [&](int64_t first, int64_t last) {
      EXPECT_EQ(std::this_thread::get_id(), outer);
      covered += last - first;
    });
    EXPECT_EQ(covered, 100);
  });
}

TEST(ParallelFor, ServesConcurrentCallers) {
  OnThreads(4, [](int) {
    for (int64_t count = 0; count < 300; ++count) {
      ASSERT_TRUE(
          Partitions(RangesOf(DeviceWith(3, /*ignores_thresholds=*/true), count, {}), count, 1));
    }
  });
}

}  // namespace
}  // namespace opkiln::test
