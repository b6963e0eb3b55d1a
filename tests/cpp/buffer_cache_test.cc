#include "runtime/buffer_cache.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <limits>
#include <thread>

#include "processes.h"

namespace opkiln::test {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

TEST(BufferCache, GivesAlignedMemoryThatIsWritableToItsCapacity) {
  BufferCache cache;
  for (const size_t bytes : {size_t{1}, size_t{4097}, kMebibyte, 2 * kMebibyte + 1}) {
    void* buffer = cache.Allocate(bytes);
    ASSERT_NE(buffer, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer) % 4096, 0U);
    const size_t capacity = BufferCache::Capacity(buffer);
    EXPECT_GE(capacity, bytes);
    std::memset(buffer, 0xFF, capacity);
    EXPECT_EQ(BufferCache::Capacity(buffer), capacity);
    cache.Release(buffer);
  }
}

TEST(BufferCache, ReusesTheNewestBufferThatFits) {
  BufferCache cache;
  void* const buffers[] = {cache.Allocate(kMebibyte), cache.Allocate(kMebibyte),
                           cache.Allocate(4 * kMebibyte)};
  for (void* buffer : buffers) cache.Release(buffer);
  EXPECT_EQ(cache.idle_bytes(), 6 * kMebibyte);

  EXPECT_EQ(cache.Allocate(kMebibyte), buffers[1]);
  EXPECT_EQ(cache.Allocate(kMebibyte - 100'000), buffers[0]);
  EXPECT_EQ(cache.Allocate(4 * kMebibyte), buffers[2]);
  EXPECT_EQ(cache.idle_bytes(), 0U);
  for (void* buffer : buffers) cache.Release(buffer);
}

TEST(BufferCache, PassesOverABufferThatIsTooSmallOrFarTooLarge) {
  BufferCache cache;
  void* idle = cache.Allocate(kMebibyte);
  const size_t capacity = BufferCache::Capacity(idle);
  cache.Release(idle);
  for (const size_t bytes : {capacity + 1, capacity / 2}) {
    void* buffer = cache.Allocate(bytes);
    EXPECT_NE(buffer, idle);
    cache.Release(buffer);
  }
}

TEST(BufferCache, DropsTheOldestBuffersToStayWithinItsLimit) {
  BufferCache cache;
  cache.set_limit(2 * kMebibyte);
  void* buffers[5];
  for (void*& buffer : buffers) buffer = cache.Allocate(kMebibyte);
  for (void* buffer : buffers) cache.Release(buffer);
  EXPECT_EQ(cache.idle_bytes(), 2 * kMebibyte);

  cache.Release(cache.Allocate(3 * kMebibyte));  // Too large to keep, so it displaces nothing.
  EXPECT_EQ(cache.idle_bytes(), 2 * kMebibyte);

  cache.set_limit(kMebibyte);
  EXPECT_EQ(cache.idle_bytes(), kMebibyte);
  EXPECT_EQ(cache.Allocate(kMebibyte), buffers[4]);
  cache.Release(buffers[4]);
  cache.Trim(0);
  EXPECT_EQ(cache.idle_bytes(), 0U);
}

TEST(BufferCache, ReturnsNullForAnImpossibleSize) {
  BufferCache cache;
  EXPECT_EQ(cache.Allocate(std::numeric_limits<size_t>::max()), nullptr);
  EXPECT_EQ(cache.Allocate(size_t{1} << 62), nullptr);
}

TEST(BufferCache, NeverLendsOneBufferToTwoThreads) {
  BufferCache cache;
  cache.set_limit(kMebibyte / 2);
  OnThreads(4, [&](int owner) {
    for (size_t round = 0; round < 300; ++round) {
      auto* buffer = static_cast<volatile int*>(cache.Allocate((1 + round % 3) << 16));
      ASSERT_TRUE(buffer != nullptr);
      *buffer = owner;
      std::this_thread::yield();
      ASSERT_TRUE(*buffer == owner);
      cache.Release(const_cast<int*>(buffer));
    }
  });
  EXPECT_LE(cache.idle_bytes(), kMebibyte / 2);
}

TEST(BufferCache, WorksInAChildForkedWhileAnotherThreadUsesIt) {
  const auto cycle = [] {
    void* buffer = BufferCache::Shared().Allocate(kMebibyte);
    if (buffer != nullptr) BufferCache::Shared().Release(buffer);
    return buffer != nullptr;
  };
  ASSERT_TRUE(cycle());
  std::atomic<bool> started = false;
  std::atomic<bool> stop = false;
  std::thread user([&] {
    while (!stop) {
      cycle();
      BufferCache::Shared().Trim(0);  // Holds the lock for as long as a system call takes.
      started = true;
    }
  });
  while (!started) std::this_thread::yield();
  for (int i = 0; i < 20 && !HasFailure(); ++i) EXPECT_TRUE(HoldsInForkedChild(cycle));
  stop = true;
  user.join();
}

TEST(BufferCache, ReleasesOnlyTheIdleBuffersOfAnOwner) {
  constexpr size_t kBytes = size_t{256} << 10;
  BufferCache cache;
  const int owner = 0;
  void* buffers[] = {cache.Allocate(kBytes), cache.Allocate(kBytes), cache.Allocate(kBytes)};
  BufferCache::SetOwner(buffers[1], &owner);
  BufferCache::SetOwner(buffers[2], &owner);
  for (void* buffer : buffers) cache.Release(buffer);
  cache.Release(cache.Allocate(kBytes));  // The newest now has no owner.

  cache.ReleaseIdleOf(&owner);

  EXPECT_EQ(cache.idle_bytes(), 2 * kBytes);
}

}  // namespace
}  // namespace opkiln::test
