// Rewrites of a recording that leave its results as they were.
#include <bit>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "runtime/recording.h"

namespace opkiln {
namespace {

void DropUnneeded(std::vector<Step>& steps) {
  std::unordered_set<const Value*> read;
  for (size_t i = steps.size(); i-- > 0;) {
    Step& step = steps[i];
    if (std::ranges::none_of(step.outputs, [&](const Tensor& x) {
          return ValueOf(x).kind == Value::kResult || read.contains(&ValueOf(x));
        })) {
      step.outputs.clear();
      continue;
    }
    for (const Tensor& x : step.inputs) read.insert(&ValueOf(x));
  }
  std::erase_if(steps, [](const Step& step) { return step.outputs.empty(); });
}

bool IsWhole(const Tensor& x) { return IsDense(x) && x.bytes() == ValueOf(x).bytes; }

Scalar Six(DType dtype) {
  switch (dtype.scalar) {
    case ScalarType::kFloat16:
      return {0x4600};
    case ScalarType::kBFloat16:
      return {0x40C0};
    case ScalarType::kFloat32:
      return {std::bit_cast<uint32_t>(6.0F)};
    default:
      return {std::bit_cast<uint64_t>(6.0)};
  }
}

// A half type's sums are rounded between two ops, which only relu is indifferent to.
bool RoundsSums(DType dtype) { return dtype.bytes < 4; }

std::optional<Activation> AsActivation(const UnaryPlan& plan, DType dtype) {
  if (plan.op == UnaryOp::kHardSwish && !RoundsSums(dtype)) return Activation::kHardSwish;
  const bool to_six = plan.high.bits == Six(dtype).bits;
  if (plan.op == UnaryOp::kRelu && plan.high.bits == Highest(dtype).bits) return Activation::kRelu;
  if (plan.op == UnaryOp::kRelu && to_six) return Activation::kRelu6;
  if (plan.op == UnaryOp::kClip && to_six && plan.low.bits == 0 && !RoundsSums(dtype))
    return Activation::kClip6;
  return std::nullopt;
}

// Input `own` of `sum` is the convolution's output.
bool AbsorbAddition(Step& conv, const Step& sum, int own) {
  auto* plan = std::get_if<ConvPlan>(&conv.plan);
  const auto* add = std::get_if<BinaryPlan>(&sum.plan);
  const DType dtype = sum.outputs[0].dtype;
  if (plan == nullptr || add == nullptr || add->op != BinaryOp::kAdd || RoundsSums(dtype))
    return false;
  if (plan->epilogue.has_residual || plan->epilogue.activation != Activation::kNone) return false;
  if (add->loops.empty() || add->loops.back().stride[1 - own] != dtype.bytes) return false;

  const bool by_filter =
      add->loops.back().size == plan->filters &&
      (add->loops.size() == 1 || (add->loops.size() == 2 && add->loops[0].stride[1 - own] == 0));
  if (by_filter && !plan->epilogue.has_bias) {
    plan->epilogue.has_bias = true;
  } else if (add->loops.size() == 1) {
    plan->epilogue.has_residual = true;
  } else {
    return false;
  }
  conv.inputs.push_back(sum.inputs[1 - own]);
  return true;
}

bool AbsorbActivation(Step& conv, const Step& next) {
  const auto* unary = std::get_if<UnaryPlan>(&next.plan);
  auto* dense = std::get_if<ConvPlan>(&conv.plan);
  Activation& activation =
      dense != nullptr ? dense->epilogue.activation : std::get<DepthwisePlan>(conv.plan).activation;
  if (unary == nullptr || activation != Activation::kNone) return false;
  activation = AsActivation(*unary, next.outputs[0].dtype).value_or(Activation::kNone);
  return activation != Activation::kNone;
}

// A fused step takes the later one's turn, by when the other operand of an addition exists.
void Fuse(std::vector<Step>& steps) {
  std::unordered_map<const Value*, int64_t> readers;
  for (const Step& step : steps) {
    for (const Tensor& x : step.inputs) ++readers[&ValueOf(x)];
  }
  std::unordered_map<const Value*, Step*> convolutions;  // By their outputs.
  for (Step& step : steps) {
    for (int own = 0; own < std::min<int64_t>(std::ssize(step.inputs), 2); ++own) {
      const Tensor& x = step.inputs[own];
      const auto found = convolutions.find(&ValueOf(x));
      if (found == convolutions.end() || !IsWhole(x) || !IsWhole(step.outputs[0])) continue;
      Step& conv = *found->second;
      if (!AbsorbAddition(conv, step, own) && !AbsorbActivation(conv, step)) continue;
      conv.op += "+" + step.op;
      conv.outputs = step.outputs;
      step = std::exchange(conv, Step{});
      break;
    }
    const Value& output = ValueOf(step.outputs[0]);
    if ((std::holds_alternative<ConvPlan>(step.plan) ||
         std::holds_alternative<DepthwisePlan>(step.plan)) &&
        output.kind == Value::kTemporary && readers[&output] == 1) {
      convolutions[&output] = &step;
    }
  }
  std::erase_if(steps, [](const Step& step) { return step.outputs.empty(); });
}

}  // namespace

void Recording::Simplify() {
  DropUnneeded(steps);
  Fuse(steps);
}

}  // namespace opkiln
