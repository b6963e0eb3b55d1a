#include "ops/copy.h"

#include <gtest/gtest.h>

#include <utility>

#include "arrays.h"
#include "ops/array_ops.h"
#include "ops/layout_ops.h"
#include "sweep.h"

namespace opkiln::test {
namespace {

// `reps` has the rank of `x`.
Bytes TiledElements(const Array& x, const Ints& reps) {
  Array view{x.dtype, {}, {}, x.offset, x.storage};
  for (size_t i = 0; i < reps.size(); ++i) {
    view.shape.insert(view.shape.end(), {reps[i], x.shape[i]});
    view.strides.insert(view.strides.end(), {0, x.strides[i]});
  }
  return Elements(view);
}

void GatherEveryLayout(Sweep& sweep) {
  const Ints shapes[] = {{1},      {67},     {3, 5},   {257, 3},   {3, 300},
                         {33, 65}, {5, 600}, {70, 70}, {9, 31, 2}, {4, 3, 5, 2, 3}};
  for (const int32_t width : {1, 3, 4, 8}) {
    for (const Ints& shape : shapes) {
      for (const Layout layout : kLayouts) {
        const Array x = RandomArray(OpaqueOf(width), shape, layout, width);
        const Bytes expected = Elements(x);
        sweep.Run(Describe(x), [&](GuardedContext& ctx) {
          EXPECT_TRUE(SameBytes(BytesOf(CopyOf(ctx, ctx.Place(x), x.dtype)), expected));
        });
      }
    }
  }
}

void CopyToStridedTargets(Sweep& sweep) {
  for (const Ints& shape : {Ints{300, 3}, Ints{21, 40}, Ints{3, 600}}) {
    for (const Layout from : {Layout::kDense, Layout::kLastBroadcast, Layout::kTransposed,
                              Layout::kStepped, Layout::kLastReversed}) {
      for (const Layout to : {Layout::kSliced, Layout::kStepped, Layout::kFirstReversed,
                              Layout::kLastReversed, Layout::kTransposed}) {
        const Array src = RandomArray(OpaqueOf(4), shape, from, 1);
        const Array dst = RandomArray(OpaqueOf(4), shape, to, 2);
        const Bytes elements = Elements(src);
        Bytes expected = dst.storage;
        for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
          const int64_t offset = i / shape[1] * dst.strides[0] + i % shape[1] * dst.strides[1];
          std::memcpy(&expected[dst.offset + offset], &elements[4 * i], 4);
        }
        sweep.Run(Describe(src) + " to " + Describe(dst), [&](GuardedContext& ctx) {
          const Tensor target = ctx.Place(dst);
          CopyInto(ctx, ctx.Place(src), target);
          EXPECT_TRUE(
              SameBytes({static_cast<std::byte*>(target.buffer), expected.size()}, expected));
        });
      }
    }
  }
}

TEST(Copy, GathersEveryLayoutAndLeavesTheGapsOfAStridedTargetAlone) {
  Sweep sweep("copy");
  GatherEveryLayout(sweep);
  CopyToStridedTargets(sweep);
  sweep.ExpectEveryCandidateRan();
}

TEST(Transpose, TakesPixelsApartIntoPlanesAndBack) {
  Sweep sweep("copy");
  for (const int32_t width : {1, 2, 4}) {
    for (const Ints& shape : {Ints{2, 131, 3}, Ints{2, 3, 131}, Ints{3, 64, 7}, Ints{2, 67, 35}}) {
      const Array x = RandomArray(OpaqueOf(width), shape, Layout::kDense, width);
      Array view = x;
      std::swap(view.shape[1], view.shape[2]);
      std::swap(view.strides[1], view.strides[2]);
      const Bytes expected = Elements(view);
      sweep.Run(Describe(x), [&](GuardedContext& ctx) {
        const Tensor out = Transpose(ctx, ctx.Place(x), DimsOf({0, 2, 1}), x.dtype);
        EXPECT_TRUE(SameBytes(BytesOf(out), expected));
      });
    }
  }
}

TEST(Tile, RepeatsItemsRowsAndBlocks) {
  const std::pair<Ints, Ints> cases[] = {
      {{3}, {0}},         {{3}, {2001}},       {{9001}, {3}},
      {{300, 3}, {1, 4}}, {{261, 1}, {2, 3}},  {{40, 3}, {1, 50}},
      {{7, 5}, {130, 4}}, {{2, 2100}, {2, 2}}, {{2, 3, 2, 3}, {3, 2, 3, 2}}};
  Sweep sweep("copy");
  for (const int32_t width : {1, 4, 6}) {
    for (const std::pair<Ints, Ints>& tiling : cases) {
      for (const Layout layout : {Layout::kDense, Layout::kFirstReversed, Layout::kStepped}) {
        const Array x = RandomArray(OpaqueOf(width), tiling.first, layout, width);
        const Dims reps = DimsOf(tiling.second);
        const Bytes expected = TiledElements(x, tiling.second);
        sweep.Run(Join(Describe(x), " by ", reps), [&](GuardedContext& ctx) {
          EXPECT_TRUE(SameBytes(BytesOf(Tile(ctx, ctx.Place(x), reps, x.dtype)), expected));
        });
      }
    }
  }
}

}  // namespace
}  // namespace opkiln::test
