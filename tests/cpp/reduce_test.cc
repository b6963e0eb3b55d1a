#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

// The items of each line along the middle axis of an [outer, length, inner] array.
std::vector<Reals> LinesOf(const Array& x) {
  const Reals items = ValuesOf(x);
  const int64_t inner = x.shape[2];
  std::vector<Reals> lines(x.shape[0] * inner);
  for (int64_t i = 0; i < std::ssize(items); ++i)
    lines[i / (x.shape[1] * inner) * inner + i % inner].push_back(items[i]);
  return lines;
}

void SweepReduce(Sweep& sweep, const Array& x, const char* op, DType result,
                 double (*reference)(const Reals&)) {
  Reals values;
  for (const Reals& line : LinesOf(x)) values.push_back(reference(line));
  const Array expected = ArrayOf(result, {x.shape[0], x.shape[2]}, values);
  sweep.Run(Join(op, " of ", Describe(x)), [&](GuardedContext& ctx) {
    const std::vector<Attr> attrs = {int64_t{1}, int64_t{0}, std::monostate()};
    EXPECT_TRUE(SameValues(ctx.Call(op, {ctx.Place(x)}, x.dtype, attrs), expected));
  });
}

TEST(Reduce, TakesRowsAndColumnsOfAnyLength) {
  constexpr DType kPositions = DTypeOf(ScalarType::kInt64);
  Sweep sweep("reduce");
  for (const DType dtype : DTypesWhere(IsReal)) {
    for (const Ints& shape :
         {Ints{1, 1, 1}, Ints{67, 3, 1}, Ints{19, 7, 1}, Ints{3, 389, 1}, Ints{1, 4100, 1},
          Ints{2, 9, 35}, Ints{2, 301, 3}, Ints{1, 130, 67}}) {
      const Array x = WholeNumbers(dtype, shape, Layout::kDense, 0);
      SweepReduce(sweep, x, "max", dtype, [](const Reals& line) { return std::ranges::max(line); });
      SweepReduce(sweep, x, "argmin", kPositions, [](const Reals& line) {
        return static_cast<double>(std::ranges::min_element(line) - line.begin());
      });
      if (!IsFloat(dtype)) continue;
      SweepReduce(sweep, x, "sum", dtype, [](const Reals& line) {
        return std::accumulate(line.begin(), line.end(), -0.0);
      });
    }
  }
  sweep.ExpectEveryCandidateRan();
}

TEST(TopK, SortsTheBestOfEachRow) {
  Sweep sweep("top_k");
  for (const DType dtype : DTypesWhere(IsReal)) {
    const Array x = WholeNumbers(dtype, {3, 131, 1}, Layout::kDense, 0);
    Reals values;
    for (Reals& line : LinesOf(x)) {
      std::ranges::sort(line, std::greater());
      values.insert(values.end(), line.begin(), line.begin() + 5);
    }
    sweep.Run(Describe(x), [&](GuardedContext& ctx) {
      const Tensor out =
          ctx.Call("top_k", {ctx.Place(x)}, dtype, {int64_t{5}, int64_t{1}, int64_t{1}});
      EXPECT_EQ(ValuesOf(out), values);
    });
  }
  sweep.ExpectEveryCandidateRan();
}

}  // namespace
}  // namespace opkiln::test
