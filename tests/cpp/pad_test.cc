#include <gtest/gtest.h>

#include <utility>

#include "ops/layout_ops.h"
#include "sweep.h"

namespace opkiln::test {
namespace {

Bytes PaddedElements(const Array& x, const std::vector<Margin>& margins) {
  Ints shape = x.shape;
  for (size_t i = 0; i < margins.size(); ++i) shape[i / 2] += margins[i].width;
  Bytes padded;
  for (int64_t i = 0; i < DimsOf(shape).Product(); ++i) {
    const std::byte* item = nullptr;
    int64_t offset = x.offset;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0 && item == nullptr; rest /= shape[axis]) {
      const int64_t index = rest % shape[axis] - margins[2 * axis].width;
      if (index < 0 || index >= x.shape[axis]) item = margins[2 * axis + (index < 0 ? 0 : 1)].item;
      offset += index * x.strides[axis];
    }
    if (item == nullptr) item = &x.storage[offset];
    padded.insert(padded.end(), item, item + x.dtype.bytes);
  }
  return padded;
}

enum class Items : uint8_t { kOnePerMargin, kShared };

// `widths` has two per axis.
void SweepPad(Sweep& sweep, const Array& x, const Ints& widths, Items kind) {
  const Bytes items = RandomBytes(std::ssize(widths) * x.dtype.bytes, 7);
  std::vector<Margin> margins(widths.size());
  for (size_t i = 0; i < widths.size(); ++i)
    margins[i] = {widths[i], &items[kind == Items::kShared ? 0 : i * x.dtype.bytes]};
  const Bytes expected = PaddedElements(x, margins);
  sweep.Run(Join(Describe(x), " by ", DimsOf(widths)), [&](GuardedContext& ctx) {
    EXPECT_TRUE(SameBytes(BytesOf(Pad(ctx, ctx.Place(x), margins, x.dtype)), expected));
  });
}

void SweepPads(const std::string& kernel, const std::vector<std::pair<Ints, Ints>>& cases,
               Items kind = Items::kOnePerMargin) {
  Sweep sweep(kernel);
  for (const int32_t width : {1, 4, 6}) {
    for (const auto& [shape, widths] : cases) {
      for (const Layout layout : {Layout::kDense, Layout::kLastReversed}) {
        SweepPad(sweep, RandomArray(OpaqueOf(width), shape, layout, width), widths, kind);
      }
    }
  }
}

TEST(Pad, JoinsTheThinMarginsOfOneAxis) {
  SweepPads("concat", {{{5}, {2, 3}},
                       {{0}, {1, 1}},
                       {{300, 3}, {0, 0, 0, 1}},
                       {{300, 1}, {0, 0, 2, 2}},
                       {{4, 33, 3}, {0, 0, 1, 2, 0, 0}}});
}

TEST(Pad, GivesTheCornersToLaterAxes) {
  SweepPads("copy", {{{3, 4}, {0, 0, 0, 0}},
                     {{0, 2}, {1, 2, 3, 4}},
                     {{2, 3}, {0, 0, 4100, 1}},
                     {{300, 3}, {1, 0, 1, 1}},
                     {{2, 5, 9, 3}, {0, 0, 1, 2, 2, 1, 0, 0}},
                     {{2, 2, 2}, {1, 2, 3, 4, 5, 6}}});
}

TEST(Pad, JoinsWhatTheTopAndBottomOfOneItemLeave) {
  SweepPads("concat",
            {{{300, 3}, {1, 2, 1, 1}},
             {{0, 2}, {1, 2, 3, 4}},
             {{3, 0}, {1, 2, 3, 4}},
             {{3, 4}, {2, 1, 0, 0}},
             {{2, 3}, {1, 0, 4100, 1}},
             {{1, 5, 9, 3}, {1, 1, 1, 2, 2, 1, 0, 0}},
             {{1, 1, 4}, {0, 2, 3, 0, 1, 1}},
             {{2, 2, 2}, {1, 2, 3, 4, 5, 6}}},
            Items::kShared);
}

}  // namespace
}  // namespace opkiln::test
