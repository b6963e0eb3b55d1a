#include "ops/window.h"

#include <gtest/gtest.h>

#include <functional>

#include "arrays.h"

namespace opkiln::test {
namespace {

// The arguments along the width, of images that are one row high.
struct AxisCase {
  int64_t input;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  bool same;
  bool ceil_mode;

  int64_t Cell(int64_t output, int64_t tap) const {
    return output * stride - before + tap * dilation;
  }

  Ints TapsInside(int64_t output, int64_t first, int64_t last) const {
    Ints taps;
    for (int64_t tap = 0; tap < size; ++tap) {
      if (Cell(output, tap) >= first && Cell(output, tap) < last) taps.push_back(tap);
    }
    return taps;
  }

  // With explicit padding. ceil_mode adds a window if cells are left over and it starts in time.
  int64_t CountWindows() const {
    int64_t count = 0;
    while (Cell(count, size - 1) < input + after) ++count;
    const bool left_over = Cell(count - 1, size - 1) < input + after - 1;
    return count + (ceil_mode && left_over && Cell(count, 0) < input ? 1 : 0);
  }

  Window Make() const {
    const Ints shape = {1, 1, input, 1};
    const Tensor x{nullptr, 0, DTypeOf(ScalarType::kFloat32), DimsOf(shape), shape.data()};
    return MakeWindow(x, {1, size}, "window",
                      {{1, stride}, {1, dilation}, {same, {0, before}, {0, after}}, ceil_mode});
  }
};

// All small cases with explicit padding, up to the test's first failure.
void ForEachAxisCase(const std::function<void(const AxisCase&)>& body) {
  for (int64_t code = 0; code < int64_t{7} * 4 * 3 * 4 * 4 * 4 * 2; ++code) {
    int64_t rest = code;
    const auto digit = [&](int64_t base) { return std::exchange(rest, rest / base) % base; };
    const AxisCase c{1 + digit(7), 1 + digit(4), 1 + digit(3), 1 + digit(4),
                     digit(4),     digit(4),     false,        digit(2) == 1};
    body(c);
    ASSERT_FALSE(testing::Test::HasFailure())
        << Join("input ", c.input, ", size ", c.size, ", stride ", c.stride, ", dilation ",
                c.dilation, ", padding (", c.before, ", ", c.after, "), ceil_mode ", c.ceil_mode);
  }
}

Ints IntsIn(Range range) {
  Ints ints;
  for (int64_t i = range.first; i < range.last; ++i) ints.push_back(i);
  return ints;
}

TEST(Window, CountsTheWindowsThatFit) {
  ForEachAxisCase([](const AxisCase& c) {
    if (c.CountWindows() == 0) {
      EXPECT_THROW(c.Make(), ValueError);
    } else {
      EXPECT_EQ(c.Make().columns.output, c.CountWindows());
    }
  });
}

TEST(Window, FindsTheTapsInTheInputAndInItsPadding) {
  ForEachAxisCase([](const AxisCase& c) {
    if (c.CountWindows() == 0) return;
    const WindowAxis axis = c.Make().columns;
    for (int64_t o = 0; o < axis.output; ++o) {
      EXPECT_EQ(IntsIn(axis.Taps(o)), c.TapsInside(o, 0, c.input));
      EXPECT_EQ(axis.PaddedTaps(o), std::ssize(c.TapsInside(o, -c.before, c.input + c.after)));
    }
  });
}

TEST(Window, InteriorHoldsTheWindowsWithinTheSlack) {
  ForEachAxisCase([](const AxisCase& c) {
    if (c.CountWindows() == 0) return;
    const WindowAxis axis = c.Make().columns;
    for (const int64_t slack : {0, 1, 3}) {
      Ints inside;
      for (int64_t o = 0; o < axis.output; ++o) {
        if (std::ssize(c.TapsInside(o, -slack, c.input + slack)) == c.size) inside.push_back(o);
      }
      EXPECT_EQ(IntsIn(axis.Interior(slack)), inside);
    }
  });
}

TEST(Window, RefusesAPoolWindowThatMissesTheInput) {
  ForEachAxisCase([](const AxisCase& c) {
    if (c.CountWindows() == 0) return;
    bool misses = false;
    for (int64_t o = 0; o < c.CountWindows(); ++o) misses |= c.TapsInside(o, 0, c.input).empty();
    if (misses) {
      EXPECT_THROW(RequireInputInEachWindow(c.Make()), ValueError);
    } else {
      EXPECT_NO_THROW(RequireInputInEachWindow(c.Make()));
    }
  });
}

TEST(Window, SamePaddingIsTheLeastThatServesAndPutsTheOddCellLast) {
  ForEachAxisCase([](AxisCase c) {
    if (c.before + c.after > 0) return;
    c.same = true;
    const WindowAxis axis = c.Make().columns;
    EXPECT_EQ(axis.output, CeilDiv(c.input, c.stride));
    int64_t total = 0;
    while (c.Cell(axis.output - 1, c.size - 1) >= c.input + total) ++total;
    EXPECT_EQ(axis.before, total / 2);
    EXPECT_EQ(axis.after, total - total / 2);
  });
}

TEST(Window, TakesOrRefusesHugeArgumentsWithoutOverflow) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  for (const bool flag : {false, true}) {
    EXPECT_EQ((AxisCase{5, 2, kHuge, 1, 0, 0, flag, !flag}.Make().columns.output), 1);
    EXPECT_EQ((AxisCase{5, 1, 1, kHuge, 0, 0, flag, !flag}.Make().columns.output), 5);
    EXPECT_THROW((AxisCase{5, kHuge, 1, 1, 0, 0, flag, !flag}.Make()), ValueError);
    EXPECT_THROW((AxisCase{5, 3, 1, kHuge, 0, 0, flag, !flag}.Make()), ValueError);
  }
  EXPECT_THROW((AxisCase{5, 3, 1, 1, kHuge, kHuge, false, false}.Make()), ValueError);
}

}  // namespace
}  // namespace opkiln::test
