// Which tables a thread keeps. The tests of the ops cover what a shuffle moves.
#include "backends/cpu/move/shuffle.h"

#include <gtest/gtest.h>

#include <set>

namespace opkiln::test {
namespace {

using cpu::Shuffle;
using Kept = std::shared_ptr<const Shuffle>;

Kept Taking(const MoveKernels& kernels, int64_t offset, int64_t bytes, int64_t stride) {
  const Shuffle::Run run{0, offset, 0, 0, bytes};
  return Shuffle::For(kernels, {&run, 1}, {&stride, 1}, {&bytes, 1});
}

TEST(Shuffle, IsSharedOnlyByTheSameLayoutAndInstructionSet) {
  std::set<Kept> distinct;
  for (const SimdTables& tables : SupportedSimdTables()) {
    if (!tables.move->CanShuffle()) continue;
    const auto layouts = [&] {
      return std::array{Taking(*tables.move, 0, 3, 5), Taking(*tables.move, 1, 3, 5),
                        Taking(*tables.move, 0, 2, 5), Taking(*tables.move, 0, 3, -5)};
    };
    const auto first = layouts();
    EXPECT_EQ(layouts(), first);
    for (const Kept& shuffle : first) EXPECT_TRUE(distinct.insert(shuffle).second);
  }
}

TEST(Shuffle, IsDroppedUnlessItStaysInUse) {
  const MoveKernels& kernels = *SupportedSimdTables().front().move;
  if (!kernels.CanShuffle()) GTEST_SKIP() << "the processor cannot permute bytes";
  const std::weak_ptr idle = Taking(kernels, 0, 1, 2);
  const std::weak_ptr busy = Taking(kernels, 1, 1, 2);
  for (int64_t stride = 3; stride < 40; ++stride) {
    Taking(kernels, 0, 1, stride);
    Taking(kernels, 1, 1, 2);
  }
  EXPECT_TRUE(idle.expired());
  EXPECT_FALSE(busy.expired());
}

}  // namespace
}  // namespace opkiln::test
