#include "core/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace opkiln::test {
namespace {

bool IsInside(const Arena& arena, const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(&arena) < sizeof(arena);
}

TEST(Arena, KeepsASmallCallOffTheHeap) {
  Arena arena;
  for (int i = 0; i < 32; ++i) EXPECT_TRUE(IsInside(arena, arena.New<int64_t>(8).data()));
  EXPECT_FALSE(IsInside(arena, arena.New<int64_t>(100'000).data()));
}

TEST(Arena, HandsOutAlignedMemoryThatSurvivesGrowth) {
  Arena arena;
  std::vector<std::span<uint8_t>> spans;
  for (size_t i = 0; i < 200; ++i) {
    const size_t count = i % 50 == 49 ? 100'001 : i * 37 % 1000;
    spans.push_back(arena.New<uint8_t>(count));
    ASSERT_EQ(spans[i].size(), count);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(spans[i].data()) % alignof(int64_t), 0U);
    std::ranges::fill(spans[i], i);
  }
  for (size_t i = 0; i < spans.size(); ++i) {
    EXPECT_EQ(std::ranges::count(spans[i], i), std::ssize(spans[i]));
  }
}

TEST(Arena, CopyIsIndependentOfItsSource) {
  Arena arena;
  int items[] = {1, 2, 3};
  const std::span<int> copy = arena.Copy<int>(items);
  items[1] = 0;
  EXPECT_EQ(std::vector(copy.begin(), copy.end()), (std::vector{1, 2, 3}));
  EXPECT_TRUE(arena.Copy<int>({}).empty());
}

TEST(Arena, ScopeGivesBackOnlyWhatWasTakenInIt) {
  Arena arena;
  const std::span<int> kept = arena.New<int>(10'000);
  std::ranges::fill(kept, 7);
  const int* next = nullptr;
  {
    const Arena::Scope scope(arena);
    next = arena.New<int>(0).data();
    std::ranges::fill(arena.New<int>(100'000), 0);
  }
  EXPECT_EQ(arena.New<int>(0).data(), next);
  EXPECT_EQ(std::ranges::count(kept, 7), std::ssize(kept));
}

TEST(ArenaList, KeepsItsItemsInOrderAsItGrows) {
  Arena arena;
  ArenaList<int> list;
  EXPECT_TRUE(list.items().empty());
  for (int i = 0; i < 10'000; ++i) list.Append(arena, i);
  ASSERT_EQ(list.items().size(), 10'000U);
  for (int i = 0; i < 10'000; ++i) ASSERT_EQ(list.items()[i], i);
}

}  // namespace
}  // namespace opkiln::test
