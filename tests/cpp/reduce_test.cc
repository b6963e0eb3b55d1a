#include <gtest/gtest.h>

#include "sweep.h"
#include "values.h"

namespace opkiln::test {
namespace {

// `x` is [outer, length, inner].
void SweepReduce(Sweep& sweep, const Array& x, Reduction kind) {
  const ReducePlan plan{
      .kind = kind, .outer = x.shape[0], .length = x.shape[1], .inner = x.shape[2]};
  const Reals items = ValuesOf(x);
  Reals values(plan.outer * plan.inner, kind == Reduction::kMean ? 0 : -kInf);
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    double& value = values[i / (plan.length * plan.inner) * plan.inner + i % plan.inner];
    value = kind == Reduction::kMean ? value + items[i] : std::max(value, items[i]);
  }
  for (double& value : values)
    value /= kind == Reduction::kMean ? static_cast<double>(plan.length) : 1;
  const Array expected = ArrayOf(x.dtype, {plan.outer, plan.inner}, values);
  sweep.Run(Describe(x), [&](GuardedContext& ctx) {
    const Tensor out = ctx.Scratch(x.dtype, DimsOf(expected.shape));
    ctx.Launch(plan, One(ctx.Place(x)), One(out));
    EXPECT_TRUE(SameValues(out, expected));
  });
}

TEST(Reduce, TakesRowsAndColumnsOfAnyLength) {
  Sweep sweep("reduce");
  for (const DType dtype : DTypesWhere(IsReal)) {
    for (const Ints& shape :
         {Ints{1, 1, 1}, Ints{19, 7, 1}, Ints{3, 389, 1}, Ints{1, 4100, 1}, Ints{2, 9, 35}}) {
      const Array x = WholeNumbers(dtype, shape, Layout::kDense, 0);
      SweepReduce(sweep, x, Reduction::kMax);
      if (IsFloat(dtype)) SweepReduce(sweep, x, Reduction::kMean);
    }
  }
  sweep.ExpectEveryCandidateRan();
}

}  // namespace
}  // namespace opkiln::test
