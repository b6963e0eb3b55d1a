#include "kernels/kernel_table.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace opkiln::test {
namespace {

// Functors write their name and element width here.
struct NotingDevice {
  std::string* note;
};

template <typename Device, typename T>
struct EvenFunctor {
  using Plan = FillPlan;
  static Refusal Check(const Device&, const Plan& plan) {
    return plan.count % 2 == 0 ? kAccept : "odd";
  }
  void operator()(const Device& device, const Plan& plan, const Operands&) const {
    *device.note = Join("even of ", plan.count, " x ", sizeof(T));
  }
};

template <typename Device, typename T>
struct ShortFunctor {
  using Plan = FillPlan;
  static Refusal Check(const Device&, const Plan& plan) {
    return plan.count < 10 ? kAccept : "long";
  }
  void operator()(const Device&, const Plan&, const Operands&) const {}
};

template <typename Device, typename T>
struct GeneralFunctor {
  using Plan = FillPlan;
  void operator()(const Device&, const Plan&, const Operands&) const {}
};

class KernelTableTest : public testing::Test {
 protected:
  KernelTableTest() {
    table.Add<EvenFunctor>("even", Types<float, double>{});
    table.Add<ShortFunctor>("short", kAnyType);
    table.Add<GeneralFunctor>("general", kFloatTypes);
  }

  // Each refusal, and then the choice.
  std::string Select(const Plan& plan, ScalarType scalar = ScalarType::kFloat32) {
    std::string story;
    const auto* chosen = table.Select(device, plan, scalar, [&](const auto& refused, Refusal why) {
      story += refused.name + ": " + why + "; ";
    });
    if (chosen == nullptr) return story + "none";
    chosen->run(device, plan, {});
    return story + chosen->name;
  }

  static FillPlan FillOf(int64_t count) { return {.item = {}, .count = count}; }

  std::string note;
  NotingDevice device{&note};
  KernelTable<NotingDevice> table;
};

TEST_F(KernelTableTest, ChoosesTheFirstToAcceptAndReportsEarlierRefusals) {
  EXPECT_EQ(Select(FillOf(4)), "fill.even");
  EXPECT_EQ(Select(FillOf(5)), "fill.even: odd; fill.short");
  EXPECT_EQ(Select(FillOf(11)), "fill.even: odd; fill.short: long; fill.general");
}

TEST_F(KernelTableTest, RunsTheFunctorOfTheElementType) {
  Select(FillOf(4), ScalarType::kFloat32);
  EXPECT_EQ(note, "even of 4 x 4");
  Select(FillOf(6), ScalarType::kFloat64);
  EXPECT_EQ(note, "even of 6 x 8");
}

TEST_F(KernelTableTest, OffersACandidateOnlyItsOwnKernelAndTypes) {
  EXPECT_EQ(Select(FillOf(4), ScalarType::kOpaque), "fill.short");
  EXPECT_EQ(Select(FillOf(12), ScalarType::kFloat16), "fill.short: long; fill.general");
  EXPECT_EQ(Select(FillOf(12), ScalarType::kInt32), "fill.short: long; none");
  EXPECT_EQ(Select(CopyPlan{}), "none");
}

TEST_F(KernelTableTest, ListsEachNameOnceInOrder) {
  EXPECT_EQ(table.names(), (std::vector<std::string>{"fill.even", "fill.short", "fill.general"}));
}

TEST_F(KernelTableTest, RunsThePreferredCandidateOnlyWhereItAccepts) {
  table.Prefer("fill.short");
  EXPECT_EQ(Select(FillOf(4)), "fill.short");
  EXPECT_EQ(Select(FillOf(12)), "fill.even");
  table.Prefer("");
  EXPECT_EQ(Select(FillOf(4)), "fill.even");
}

}  // namespace
}  // namespace opkiln::test
