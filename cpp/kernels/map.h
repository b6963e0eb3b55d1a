// The elementwise kernel: a few instructions that run once for each element of the output.
#pragma once

#include <cstdint>
#include <iterator>
#include <span>

#include "core/nest.h"
#include "core/scalar.h"
#include "kernels/types.h"

namespace opkiln {

enum class Fn : uint8_t {
#define FN(Name, ...) k##Name,
#include "kernels/functions.def"
#undef FN
};

// The types of a function's operands and result, given the type that it computes on.
enum class Signature : uint8_t {
  kSameType,
  kPredicate,    // The result is a bool.
  kSelection,    // The first operand is a bool.
  kWideFactors,  // Beside a half type, the operands after the first are float32.
  kConversion,   // The instruction gives the result's type.
};

struct FnInfo {
  const char* name;
  int arity;
  TypeSet types;
  Signature signature;
  int cycles;
};

inline constexpr FnInfo kFunctions[] = {
#define FN(Name, name, arity, types, signature, cycles) \
  {#name, arity, types, Signature::signature, cycles},
#include "kernels/functions.def"
#undef FN
};
inline constexpr int kFnCount = std::size(kFunctions);

constexpr const FnInfo& InfoOf(Fn fn) { return kFunctions[static_cast<int>(fn)]; }

// The type that operand `index` of `fn` has when it computes on `type`.
constexpr ScalarType OperandType(Fn fn, ScalarType type, int index) {
  const Signature signature = InfoOf(fn).signature;
  if (signature == Signature::kSelection && index == 0) return ScalarType::kBool;
  const bool half = type == ScalarType::kFloat16 || type == ScalarType::kBFloat16;
  return signature == Signature::kWideFactors && index > 0 && half ? ScalarType::kFloat32 : type;
}

inline constexpr int kMaxArity = 3;

// An operand is the number of a value. A plan's inputs come first, then its constants, and then the
// result of each instruction.
struct Instr {
  Fn fn;
  ScalarType type;  // What it computes on. For a cast, what it reads.
  ScalarType result;
  uint8_t in[kMaxArity];

  friend bool operator==(const Instr&, const Instr&) = default;
};

struct MapConstant {
  ScalarType type;  // Never a complex one.
  Scalar value;
};

// Runs `code` once for each iteration of `loops`, and writes the last instruction's result to a
// dense output. The loops have the strides of each input, which is aligned; there may be none.
// The output may be the same memory as an input whose items have its size.
//
// relu(x + bias) for a float32 x of shape (5, 3) has two inputs, the constant infinity, and
//
//   code    {kAdd, {0, 1}}, {kRelu, {3, 2}}
//   loops   {5, {12, 0}}, {3, {4, 4}}
struct MapPlan {
  static constexpr const char* kName = "map";
  static constexpr int kMaxInputs = NestLoop::kMaxOperands;
  static constexpr int kMaxConstants = 16;
  static constexpr int kMaxInstrs = 32;
  static constexpr int kMaxValues = kMaxInputs + kMaxConstants + kMaxInstrs;

  std::span<const ScalarType> inputs;
  std::span<const MapConstant> constants;
  std::span<const Instr> code;  // Not empty.
  Nest loops;
};

// Whether each input is contiguous or one value along the innermost loop, and that loop is the only
// one or fills a few vectors. Such rows need no staging.
inline constexpr int64_t kMinPlainRow = 32;
inline bool HasPlainRows(const MapPlan& plan) {
  const NestLoop& row = plan.loops.back();
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    if (row.stride[i] != 0 && row.stride[i] != DTypeOf(plan.inputs[i]).bytes) return false;
  }
  return plan.loops.size() == 1 || row.size >= kMinPlainRow;
}

}  // namespace opkiln
