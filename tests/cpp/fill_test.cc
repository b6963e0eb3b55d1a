#include <gtest/gtest.h>

#include "arrays.h"
#include "ops/array_ops.h"
#include "sweep.h"

namespace opkiln::test {
namespace {

TEST(Fill, RepeatsAnItemOfAnyWidth) {
  Sweep sweep("fill");
  for (const int32_t width : {1, 2, 3, 4, 8, 12, 16, 17, 100, 9000}) {
    for (const int64_t count : {0, 1, 3, 15, 64, 65, 195, 1000, 8193}) {
      if (width * count > 150'000) continue;
      const Array item = RandomArray(OpaqueOf(width), {}, Layout::kDense, width);
      const Bytes expected = Elements({item.dtype, {count}, {0}, 0, item.storage});
      sweep.Run(Join(count, " items of ", width, " bytes"), [&](GuardedContext& ctx) {
        const Tensor out = Fill(ctx, DimsOf({count}), BytesOf(ctx.Place(item)), item.dtype);
        EXPECT_TRUE(SameBytes(BytesOf(out), expected));
      });
    }
  }
  sweep.ExpectEveryCandidateRan();
}

}  // namespace
}  // namespace opkiln::test
