// Graphs that are built, planned and run without Python.
#include <gtest/gtest.h>

#include "graph/gaps.h"
#include "graph/program.h"
#include "runtime/eager.h"
#include "values.h"

namespace opkiln::test::graphs {
namespace {

constexpr DType kFloat = DTypeOf(ScalarType::kFloat32);
constexpr DType kIndex = DTypeOf(ScalarType::kInt64);

class Graphs : public testing::Test {
 protected:
  ValueId Input() { return graph.inputs.emplace_back(GraphInput{graph.NewValue()}).value; }

  ValueId Known(Array x) {
    return graph.NewValue(Constant::CopyOf(x.At(x.storage.data()), x.dtype));
  }

  ValueId Op(const char* name, std::vector<ValueId> inputs, const std::vector<Attr>& attrs = {}) {
    Node& node = graph.nodes.emplace_back();
    node.op = &FindOp(name);
    node.inputs = std::move(inputs);
    node.outputs = {graph.NewValue()};
    node.attrs = OwnedAttrs(attrs);
    node.label = name;
    return node.outputs[0];
  }

  Program Giving(ValueId output) {
    graph.outputs = {output};
    return {graph, nullptr};
  }

  Reals Run(const Schedule& schedule, const Tensor& x) {
    EagerContext memory;
    const Tensor result = memory.Scratch(kFloat, schedule.results()[0].shape);
    schedule.Run(workspaces, One(x), One(result));
    return ValuesOf(result);
  }

  Graph graph;
  WorkspacePool workspaces;
};

std::vector<std::string_view> OpsOf(const Schedule& schedule) {
  std::vector<std::string_view> ops;
  ops.reserve(schedule.steps().size());
  for (const Schedule::Step& step : schedule.steps()) ops.push_back(step.op);
  return ops;
}

TEST_F(Graphs, ShareOnePackedMatrixAmongAllShapes) {
  const ValueId product = Op("matmul", {Input(), Known(ArrayOf(kFloat, {2, 2}, {1, 2, 3, 4}))});
  Program program = Giving(Op("add", {product, Known(ArrayOf(kFloat, {2}, {10, 20}))}));
  Array one = ArrayOf(kFloat, {1, 2}, {1, 1});
  Array two = ArrayOf(kFloat, {2, 2}, {1, 0, 0, 1});

  const auto first = program.Plan(One(one.At(nullptr)));
  const auto second = program.Plan(One(two.At(nullptr)));

  EXPECT_EQ(Run(*first, one.At(one.storage.data())), (Reals{14, 26}));
  EXPECT_EQ(Run(*second, two.At(two.storage.data())), (Reals{11, 22, 13, 24}));
  EXPECT_EQ(OpsOf(*first), std::vector<std::string_view>{"matmul+add"});
  EXPECT_NE(first->steps()[0].prepared, nullptr);
  EXPECT_EQ(first->steps()[0].prepared, second->steps()[0].prepared);
  EXPECT_EQ(program.Find(One(one.At(nullptr))), first);
}

TEST_F(Graphs, DoArithmeticOnShapesWhilePlanning) {
  const ValueId x = Input();
  const ValueId shape = Op("onnx.shape", {x}, {int64_t{0}, int64_t{2}});
  const ValueId swapped =
      Op("onnx.take", {shape, Known(ArrayOf(kIndex, {2}, {1, 0}))}, {int64_t{0}});
  Program program = Giving(Op("sqrt", {Op("onnx.reshape", {x, swapped}, {int64_t{0}})}));
  Array input = ArrayOf(kFloat, {1, 3}, {1, 4, 9});

  const auto schedule = program.Plan(One(input.At(nullptr)));

  EXPECT_EQ(OpsOf(*schedule), std::vector<std::string_view>{"sqrt"});
  EXPECT_EQ(IntsOf(schedule->results()[0].shape), (Ints{3, 1}));
  EXPECT_EQ(Run(*schedule, input.At(input.storage.data())), (Reals{1, 2, 3}));
}

TEST_F(Graphs, LeaveWhatExceedsTheBudgetToALaterPlan) {
  const ValueId fours =
      Op("onnx.tile", {Known(ArrayOf(kFloat, {1}, {4})), Known(ArrayOf(kIndex, {1}, {1e5}))});
  Program program = Giving(Op("add", {Input(), Op("sqrt", {fours})}));
  Array input = ArrayOf(kFloat, {1}, {1});

  EXPECT_THROW(program.Plan(One(input.At(nullptr)), Budget(1e5)), Budget::Exceeded);

  const auto schedule = program.Plan(One(input.At(nullptr)));
  EXPECT_EQ(OpsOf(*schedule), std::vector<std::string_view>{"add"});
  EXPECT_EQ(Run(*schedule, input.At(input.storage.data())), Reals(100000, 3));
}

TEST(Gaps, ReuseALargeOneBehindManySmallOnes) {
  Gaps gaps;
  std::vector<int64_t> holes;
  for (int i = 0; i < 1000; ++i) {
    holes.push_back(gaps.Take(64));
    gaps.Take(64);
  }
  const int64_t large = gaps.Take(1 << 20);
  gaps.Take(64);
  const int64_t size = gaps.size();
  for (const int64_t hole : holes) gaps.GiveBack(hole, 64);
  gaps.GiveBack(large, 1 << 20);

  EXPECT_EQ(gaps.Take(1 << 20), large);
  EXPECT_EQ(gaps.Take(64), holes[0]);
  EXPECT_EQ(gaps.size(), size);
}

TEST(Gaps, JoinTheirNeighboursOnBothSides) {
  Gaps gaps;
  const int64_t places[] = {gaps.Take(64), gaps.Take(128), gaps.Take(64), gaps.Take(64)};
  gaps.GiveBack(places[0], 64);
  gaps.GiveBack(places[2], 64);
  gaps.GiveBack(places[1], 128);

  EXPECT_EQ(gaps.Take(256), 0);
}

}  // namespace
}  // namespace opkiln::test::graphs
