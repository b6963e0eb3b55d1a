#include "backends/cpu/map/tile_code.h"

#include <algorithm>
#include <bit>

namespace opkiln::cpu {

bool TileCode::Compile(const TileKernels& simd, const MapPlan& plan, unsigned repeated,
                       bool stream) {
  using enum ScalarType;
  const size_t first_result = plan.inputs.size() + plan.constants.size();
  const auto type_of = [&](size_t value) {
    if (value < plan.inputs.size()) return plan.inputs[value];
    return value < first_result ? plan.constants[value - plan.inputs.size()].type : kFloat32;
  };
  for (size_t value = 0; value < first_result; ++value) {
    const bool is_row = value < plan.inputs.size() && (repeated >> value & 1) == 0;
    if (!is_row && type_of(value) != kFloat32) return false;
  }
  const auto is_byte = [](ScalarType type) { return type == kUInt8 || type == kInt8; };
  // The last instruction may cast the one before it to bytes.
  const Instr& end = plan.code.back();
  const bool stores_bytes = end.fn == Fn::kCast && end.type == kFloat32 && is_byte(end.result) &&
                            plan.code.size() > 1 &&
                            end.in[0] == first_result + plan.code.size() - 2;
  if (end.result != kFloat32 && !stores_bytes) return false;
  const size_t count = plan.code.size() - (stores_bytes ? 1 : 0);

  // Which operand of each instruction is the result before it, or -1.
  int places[MapPlan::kMaxInstrs];
  kept_ = 0;
  for (size_t i = 0; i < count; ++i) {
    const Instr& instr = plan.code[i];
    const std::span<const uint8_t> in(instr.in, InfoOf(instr.fn).arity);
    if (instr.fn == Fn::kCast ? !is_byte(instr.type) || instr.result != kFloat32
                              : instr.type != kFloat32)
      return false;
    const auto found = std::ranges::find(in, first_result + i - 1);
    const bool loads = i == 0 || found == in.end() || type_of(in[0]) != kFloat32;
    places[i] = loads ? -1 : static_cast<int>(found - in.begin());
    const bool is_twice = in.size() == 2 && in[0] == in[1];
    for (int k = 0; k < std::ssize(in); ++k) {
      if (in[k] >= first_result && k != places[i] && (loads || !is_twice))
        kept_ |= uint64_t{1} << in[k];
    }
  }

  constexpr uint8_t kNone = TileOp::kNone;
  TileOp* next = ops_;
  for (size_t i = 0; i < count; ++i) {
    const Instr& instr = plan.code[i];
    const uint8_t* in = instr.in;
    const bool converts = type_of(in[0]) != kFloat32;
    if (converts) {
      const TileOp::Function load =
          instr.fn == Fn::kCast ? simd.load_bytes[instr.type == kInt8 ? 1 : 0] : simd.load_mask;
      *next++ = {load, kNone, {in[0]}, kNone};
    }
    if (instr.fn != Fn::kCast) {
      const int place = std::max(places[i], 0);
      const bool is_twice = InfoOf(instr.fn).arity == 2 && in[0] == in[1];
      // The place of an unread operand is computed too, so it must be a value that has one.
      const auto other = [&](int k) {
        return k < InfoOf(instr.fn).arity && !is_twice ? in[k] : kOutput;
      };
      *next++ = {.run = simd.functions[static_cast<int>(instr.fn)][is_twice ? 2 : place],
                 .loaded = places[i] < 0 && !converts ? in[0] : kNone,
                 .in = {other(place == 0 ? 1 : 0), other(place == 2 ? 1 : 2)},
                 .stored = kNone};
    }
    const auto result = static_cast<uint8_t>(first_result + i);
    if ((kept_ >> result & 1) != 0) next[-1].stored = result;
  }
  if (stores_bytes) {
    *next++ = {simd.store_bytes[end.result == kInt8 ? 1 : 0], kNone, {kOutput}, kNone};
  } else if (stream) {
    *next++ = {simd.stream, kNone, {kOutput}, kNone};
  } else {
    next[-1].stored = kOutput;
  }
  *next = {};
  simd_ = &simd;
  plan_ = &plan;
  repeated_ = repeated;
  return std::ranges::find(ops_, next, nullptr, &TileOp::run) == next;
}

void TileCode::Run(const std::byte* const* inputs, std::byte* dst, int64_t first, int64_t last,
                   std::byte* scratch) const {
  TileValue values[kOutput + 1];
  const auto in_scratch = [&](size_t value) {
    return (values[value] = {scratch + value * TileKernels::kMaxBytes, 0}).data;
  };
  size_t value = 0;
  for (; value < plan_->inputs.size(); ++value) {
    if ((repeated_ >> value & 1) != 0) {
      simd_->spread(inputs[value], in_scratch(value));
    } else {
      values[value] = {const_cast<std::byte*>(inputs[value]), DTypeOf(plan_->inputs[value]).bytes};
    }
  }
  for (const MapConstant& constant : plan_->constants)
    simd_->spread(reinterpret_cast<const std::byte*>(&constant.value), in_scratch(value++));
  for (uint64_t left = kept_; left != 0; left &= left - 1) in_scratch(std::countr_zero(left));
  values[kOutput] = {dst, DTypeOf(plan_->code.back().result).bytes};
  simd_->run(ops_, values, first, last);
}

}  // namespace opkiln::cpu
