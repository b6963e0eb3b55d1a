#include "backends/gpu/map_stages.h"

#include <bitset>

#include "backends/gpu/arguments.h"

namespace opkiln::gpu {
namespace {

static_assert(kMaxMapInputs == MapPlan::kMaxInputs && kMaxMapConstants == MapPlan::kMaxConstants &&
              kMaxMapSteps == MapPlan::kMaxInstrs);
static_assert(kBoolType == static_cast<int>(ScalarType::kBool) &&
              kUInt8Type == static_cast<int>(ScalarType::kUInt8) &&
              kFloat16Type == static_cast<int>(ScalarType::kFloat16) &&
              kFloat64Type == static_cast<int>(ScalarType::kFloat64));

// The type of an input, of a constant or of an instruction's result.
ScalarType TypeOfValue(const MapPlan& plan, int value) {
  const size_t index = value;
  if (index < plan.inputs.size()) return plan.inputs[index];
  const size_t constant = index - plan.inputs.size();
  return constant < plan.constants.size() ? plan.constants[constant].type
                                          : plan.code[constant - plan.constants.size()].result;
}

// OpenCL would find a missing expression only when a user first called the function.
constexpr bool EveryFunctionHasAnExpression() {
  TypeSet written[kFnCount] = {};
#define ON_FLOATS(Name, expression) written[static_cast<int>(Fn::k##Name)] |= kFloats;
#define ON_INTEGERS(Name, expression) written[static_cast<int>(Fn::k##Name)] |= kIntegers;
#define ON_REALS(Name, expression) written[static_cast<int>(Fn::k##Name)] |= kReals;
#include "backends/gpu/kernels/map_expressions.inc"
#undef ON_FLOATS
#undef ON_INTEGERS
#undef ON_REALS
  for (int fn = 0; fn < kFnCount; ++fn) {
    const TypeSet types = kFunctions[fn].types;
    const TypeSet needed = (types & kReals) != 0 ? types & kReals : kIntegers;
    if ((needed & ~written[fn]) != 0) return false;
  }
  return true;
}
static_assert(EveryFunctionHasAnExpression(), "add the function to kernels/map_expressions.inc");

using ValueSet = std::bitset<MapPlan::kMaxValues>;

// The type that holds a value of `type` while a kernel works on it.
ScalarType RegisterType(ScalarType type) {
  const bool half = type == ScalarType::kFloat16 || type == ScalarType::kBFloat16;
  return half ? ScalarType::kFloat32 : type;
}

bool CanHold(ScalarType registers, ScalarType type) {
  return type == ScalarType::kBool || RegisterType(type) == registers;
}

// Only a kernel for floats converts floats, and only the one for float64 mentions that type.
bool CanConvert(ScalarType registers, ScalarType type) {
  if (type == ScalarType::kFloat64) return registers == type;
  return !Holds(kFloats, type) || Holds(kFloats, registers);
}

// Loading such a cast's operand as a float32 would round it twice, so the store must convert it.
bool CastsWideToBFloat16(const Instr& instr) {
  return instr.result == ScalarType::kBFloat16 && instr.type != ScalarType::kFloat32 &&
         DTypeOf(instr.type).bytes >= 4;
}

// Whether a kernel can run the instruction and keep its result.
bool CanRun(ScalarType registers, const Instr& instr) {
  if (!CanHold(registers, instr.result) || CastsWideToBFloat16(instr)) return false;
  // The load converts a cast's operand, which might lose what makes it true.
  if (instr.fn == Fn::kCast && instr.result != ScalarType::kBool)
    return CanConvert(registers, instr.type);
  if (instr.type != ScalarType::kBool) return CanHold(registers, instr.type);
  // A function of bools uses the expression for the kernel's own type, if it has one.
  return Holds(kIntegers, registers) || Holds(InfoOf(instr.fn).types, registers);
}

class StagePlanner {
 public:
  explicit StagePlanner(const MapPlan& plan)
      : plan_(plan),
        first_constant_(static_cast<int>(plan.inputs.size())),
        first_result_(first_constant_ + static_cast<int>(plan.constants.size())) {}

  std::vector<MapStage> Plan() && {
    AddStage(first_result_ + static_cast<int>(plan_.code.size()) - 1);
    return std::move(stages_);
  }

 private:
  // The values that a stage computes, and those that it reads from memory.
  struct Cut {
    ValueSet computed;
    ValueSet loaded;
  };

  const Instr& InstrOf(int value) const { return plan_.code[value - first_result_]; }
  static std::span<const uint8_t> OperandsOf(const Instr& instr) {
    return {instr.in, static_cast<size_t>(InfoOf(instr.fn).arity)};
  }

  // The registers of the stage that ends with `value`.
  ScalarType RegistersFor(int value) const {
    const Instr& instr = InstrOf(value);
    if (CastsWideToBFloat16(instr)) return instr.type;
    if (instr.type != ScalarType::kBool) {
      const ScalarType registers = RegisterType(instr.type);
      return CanConvert(registers, instr.result) ? registers : RegisterType(instr.result);
    }
    if (instr.result != ScalarType::kBool) return RegisterType(instr.result);
    for (const int operand : OperandsOf(instr)) {
      if (operand < first_result_) continue;
      const ScalarType registers = RegistersFor(operand);
      return CanRun(registers, instr) ? registers : ScalarType::kUInt8;
    }
    return ScalarType::kUInt8;
  }

  Cut CutBefore(int output, ScalarType registers, bool fuses) const {
    Cut cut;
    cut.computed[output] = true;
    for (int value = output; value >= first_result_; --value) {
      if (!cut.computed[value]) continue;
      for (const int operand : OperandsOf(InstrOf(value))) {
        if (operand >= first_result_ && fuses && CanRun(registers, InstrOf(operand))) {
          cut.computed[operand] = true;
        } else if (operand < first_constant_ || operand >= first_result_ ||
                   !CanHold(registers, TypeOfValue(plan_, operand))) {
          cut.loaded[operand] = true;
        }
      }
    }
    return cut;
  }

  void AddStage(int output) {
    const ScalarType registers = RegistersFor(output);
    Cut cut = CutBefore(output, registers, true);
    if (cut.loaded.count() > kMaxMapInputs) cut = CutBefore(output, registers, false);
    for (int value = first_result_; value < output; ++value) {
      if (cut.loaded[value] && !written_[value]) AddStage(value);
    }
    stages_.push_back(Encode(output, registers, cut));
    written_[output] = true;
  }

  MapStage Encode(int output, ScalarType registers, const Cut& cut) const {
    MapStage stage{};
    stage.element = registers;
    stage.output = output;
    Byte operand_of[MapPlan::kMaxValues] = {};
    for (int value = 0; value <= output; ++value) {
      const ScalarType type = TypeOfValue(plan_, value);
      if (cut.loaded[value]) {
        operand_of[value] = static_cast<Byte>(stage.code.input_count);
        stage.code.input_types[stage.code.input_count] = static_cast<Byte>(type);
        stage.inputs[stage.code.input_count++] = value;
      } else if (cut.computed[value]) {
        operand_of[value] = static_cast<Byte>(kFirstMapStep + stage.code.step_count);
        AppendStep(InstrOf(value), operand_of, stage.code);
      } else {
        if (value < first_constant_ || value >= first_result_) continue;
        const int constant = value - first_constant_;
        operand_of[value] = static_cast<Byte>(kFirstMapConstant + constant);
        const Scalar scalar = plan_.constants[constant].value;
        stage.constants[constant] = type != ScalarType::kBool   ? BitsOf(scalar, DTypeOf(type))
                                    : scalar.As<uint8_t>() == 0 ? 0
                                    : Holds(kFloats, registers) ? BitsOf(1.0, DTypeOf(registers))
                                                                : 1;
        continue;
      }
      if (type == ScalarType::kFloat16 && registers == ScalarType::kFloat32) stage.element = type;
    }
    return stage;
  }

  static void AppendStep(const Instr& instr, const Byte* operand_of, MapCode& code) {
    MapStep& step = code.steps[code.step_count];
    step.fn = static_cast<Byte>(instr.fn);
    step.result = static_cast<Byte>(instr.result);
    for (const int operand : OperandsOf(instr)) {
      const int earlier = operand_of[operand] - kFirstMapStep;
      if (earlier >= 0 && earlier + 1 < code.step_count) code.steps[earlier].is_kept = 1;
      step.in[step.arity++] = operand_of[operand];
    }
    ++code.step_count;
  }

  const MapPlan& plan_;
  const int first_constant_;
  const int first_result_;
  ValueSet written_;
  std::vector<MapStage> stages_;
};

}  // namespace

std::vector<MapStage> StagesOf(const MapPlan& plan) { return StagePlanner(plan).Plan(); }

}  // namespace opkiln::gpu
