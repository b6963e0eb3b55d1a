// How the GPU back end cuts a map into stages and launches, and what it compiles for them.
#include "backends/gpu/map_stages.h"
#include "backends/gpu/source.h"
#include "gpu_selectors.h"

namespace opkiln::test::selectors {
namespace {

using GpuMap = GpuSelectors;

// The element of each stage's kernel.
std::vector<ScalarType> StageElements(const std::vector<ScalarType>& inputs,
                                      const std::vector<Instr>& code) {
  std::vector<ScalarType> elements;
  for (const gpu::MapStage& stage : gpu::StagesOf({inputs, {}, code, {}}))
    elements.push_back(stage.element);
  return elements;
}

TEST(GpuMapStages, ConvertAsTheyLoadAndStore) {
  EXPECT_EQ(StageElements({kUInt8, kFloat32}, {{Fn::kCast, kUInt8, kFloat32, {0}},
                                               {Fn::kMultiply, kFloat32, kFloat32, {2, 1}},
                                               {Fn::kCast, kFloat32, kInt64, {3}}}),
            std::vector{kFloat32});
  EXPECT_EQ(StageElements({kInt32, kFloat32}, {{Fn::kCast, kInt32, kFloat64, {0}},
                                               {Fn::kCast, kFloat32, kFloat64, {1}},
                                               {Fn::kLess, kFloat64, kBool, {2, 3}}}),
            std::vector{kFloat64});
}

TEST(GpuMapStages, MentionFloat16AndFloat64OnlyIfThePlanDoes) {
  for (int from = 0; from <= static_cast<int>(kFloat64); ++from) {
    const auto type = static_cast<ScalarType>(from);
    const ScalarType expected = type == kFloat16 || type == kFloat64 ? type : kFloat32;
    EXPECT_EQ(StageElements({type}, {{Fn::kCast, type, kFloat32, {0}}}), std::vector{expected});
    EXPECT_EQ(StageElements({kFloat32}, {{Fn::kCast, kFloat32, type, {0}}}), std::vector{expected});
  }
}

TEST(GpuMapStages, ComputeOnOneTypeEach) {
  const auto masked = [](ScalarType mask) {
    return StageElements({mask, kFloat32}, {{Fn::kEqual, mask, kBool, {0, 0}},
                                            {Fn::kWhere, kFloat32, kFloat32, {2, 1, 1}}});
  };
  EXPECT_EQ(masked(kFloat32), std::vector{kFloat32});
  EXPECT_EQ(masked(kInt64), (std::vector{kInt64, kFloat32}));
}

TEST(GpuMapStages, KeepOnlyResultsThatTheNextStepDoesNotFinishWith) {
  const ScalarType inputs[] = {kFloat32};
  const Instr code[] = {{Fn::kSqrt, kFloat32, kFloat32, {0}},
                        {Fn::kErf, kFloat32, kFloat32, {1}},
                        {Fn::kAdd, kFloat32, kFloat32, {1, 2}}};
  const gpu::MapCode stage = gpu::StagesOf({inputs, {}, code, {}}).at(0).code;
  EXPECT_EQ(stage.steps[0].is_kept, 1);
  EXPECT_EQ(stage.steps[1].is_kept, 0);
}

TEST_F(GpuMap, ChoosesCandidatesByLayout) {
  EXPECT_EQ(Add(100), "map.flat");
  EXPECT_EQ(AddBias(100'000, 3), "map.rows");
  EXPECT_EQ(only().count, 300'000 / 4);
  facts = kProcessor;
  EXPECT_EQ(AddBias(100'000, 3), "map.narrow");
  EXPECT_EQ(AddBias(100, 3), "map.rows");
  EXPECT_EQ(Map(Fn::kAdd, {{100'000, {12, 4}}, {3, {4, 0}}}), "map.rows");
}

TEST_F(GpuMap, NarrowsItsVectorsOnlyForTheOutputOfAGpu) {
  Add(1001);
  EXPECT_EQ(only().kernel.width, 4);
  Map(Fn::kAdd, {{5, {36, 32}}, {8, {4, 4}}});
  EXPECT_EQ(only().kernel.width, 4);
  EXPECT_EQ(only().As<gpu::MapParams>().aligned, 0b10);
  element = kInt8;
  Add(1001);
  EXPECT_EQ(only().kernel.width, 16);
  offset = 1;
  Add(1001);
  EXPECT_EQ(only().kernel.width, 1);
  facts = kProcessor;
  Add(1001);
  EXPECT_EQ(only().kernel.width, 16);
}

TEST_F(GpuMap, CutsAHugeDenseArrayIntoStretchesWithShortIndices) {
  constexpr int64_t kCount = (int64_t{1} << 32) + 5;
  Add(kCount);
  int64_t done = 0;
  for (const Recorded& launch : queue.launches) {
    EXPECT_FALSE(launch.kernel.long_index);
    EXPECT_EQ(launch.slots_copy.front().offset, done * 4);
    EXPECT_EQ(launch.slots_copy.back().offset, done * 4);
    done += launch.As<gpu::MapParams>().plane_size;
  }
  EXPECT_EQ(done, kCount);
  EXPECT_LE(queue.launches.size(), 5U);
}

TEST_F(GpuMap, UsesLongIndicesForAFarStepInEitherDirection) {
  for (const int64_t stride : {int64_t{1} << 32, -(int64_t{1} << 32)}) {
    Map(Fn::kAdd, {{2, {4, stride}}});
    EXPECT_TRUE(only().kernel.long_index);
  }
}

TEST_F(GpuMap, LaunchesEachStepOfTheLoopsThatDoNotFit) {
  Map(Fn::kAdd, std::vector<NestLoop>(gpu::kMaxLoops + 1, {2, {4, -8}}));
  ASSERT_EQ(queue.launches.size(), 2U);
  EXPECT_EQ(queue.launches[1].slots_copy[1].offset, -8);
  EXPECT_EQ(queue.launches[1].slots_copy.back().offset, 4 << gpu::kMaxLoops);
}

TEST_F(GpuMap, CompilesForTheCodeAndNotForShapesOrConstants) {
  const auto compiled = [&](Fn fn, uint64_t bits, const std::vector<NestLoop>& loops) {
    const ScalarType inputs[] = {kFloat32};
    const MapConstant constants[] = {{kFloat32, {bits}}};
    const Instr code[] = {{fn, kFloat32, kFloat32, {0, 1}}};
    Run(MapPlan{inputs, constants, code, loops}, {Flat(1)}, {Flat(1)});
    gpu::KernelLaunch launch = static_cast<const gpu::KernelLaunch&>(only());
    const auto params = only().As<gpu::MapParams>();
    launch.params = &params;
    return std::pair(gpu::SourceKey(launch), gpu::SourceOf(launch, "backends/opencl/prelude.inc"));
  };
  const auto first = compiled(Fn::kAdd, 1, {{8, {4}}});
  EXPECT_TRUE(first == compiled(Fn::kAdd, 2, {{3, {-400}}, {7, {8}}}));
  const auto other = compiled(Fn::kMultiply, 1, {{8, {4}}});
  EXPECT_TRUE(first.first != other.first && first.second != other.second);
}

}  // namespace
}  // namespace opkiln::test::selectors
