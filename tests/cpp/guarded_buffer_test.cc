#include "guarded_buffer.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>
#include <unistd.h>

namespace opkiln::test {
namespace {

// Asks the system to read the byte, which reports a fault where a load would die of it.
bool IsReadable(const std::byte* address) {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  const bool readable = write(ends[1], address, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return readable;
}

TEST(GuardedBuffer, TouchesAnInaccessiblePage) {
  const GuardedBuffer at_start(100, Edge::kStart);
  EXPECT_TRUE(IsReadable(at_start.data()));
  EXPECT_FALSE(IsReadable(at_start.data() - 1));
  const GuardedBuffer at_end(100, Edge::kEnd);
  EXPECT_TRUE(IsReadable(at_end.data() + 99));
  EXPECT_FALSE(IsReadable(at_end.data() + 100));
}

TEST(GuardedBuffer, NoticesAWriteOnItsOtherSide) {
  EXPECT_NONFATAL_FAILURE(GuardedBuffer(100, Edge::kStart).data()[100] = {}, "a write after");
  EXPECT_NONFATAL_FAILURE(GuardedBuffer(100, Edge::kEnd).data()[-1] = {}, "a write before");
}

}  // namespace
}  // namespace opkiln::test
