#include "backends/gpu/arguments.h"

#include <bit>
#include <cmath>

namespace opkiln::gpu {

// Granlund and Montgomery's method. A divisor that is too large for it means 64-bit indices.
Divider DividerOf(int64_t divisor) {
  if (divisor >= int64_t{1} << 31) return {divisor, 0, 0};
  const auto d = static_cast<uint64_t>(divisor);
  const auto shift = static_cast<Uint>(std::bit_width(d - 1));
  return {divisor, static_cast<Uint>((((uint64_t{1} << shift) - d) << 32) / d + 1), shift};
}

LoopNest NestOf(Loops loops, int64_t unit) {
  LoopNest nest{};
  nest.rank = static_cast<Int>(loops.size());
  for (size_t i = 0; i < loops.size(); ++i) {
    const Loop& loop = loops[loops.size() - 1 - i];
    nest.size[i] = DividerOf(loop.size);
    nest.first_stride[i] = loop.stride[0] / unit;
    nest.second_stride[i] = loop.stride[1] / unit;
  }
  return nest;
}

int64_t Reach(Loops loops) {
  int64_t reach[2] = {0, 0};
  for (const Loop& loop : loops) {
    for (int i = 0; i < 2; ++i) reach[i] += std::abs(loop.stride[i]) * (loop.size - 1);
  }
  return std::max(reach[0], reach[1]);
}

Ulong BitsOf(double value, DType dtype) {
  return dtype.scalar == ScalarType::kFloat64 ? std::bit_cast<uint64_t>(value)
                                              : std::bit_cast<uint32_t>(static_cast<float>(value));
}

Ulong BitsOf(Scalar value, DType dtype) {
  if (dtype.scalar == ScalarType::kBFloat16) return value.bits << 16;
  if (dtype.scalar != ScalarType::kFloat16) return value.bits;
  const auto exponent = static_cast<int>(value.bits >> 10 & 31);
  const auto fraction = static_cast<double>(value.bits & 1023);
  const double size = exponent == 31  ? (fraction == 0 ? HUGE_VAL : std::nan(""))
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(1024 + fraction, exponent - 25);
  return BitsOf((value.bits & SignBit(dtype)) != 0 ? -size : size, dtype);
}

DType Wrapping(DType dtype) {
  constexpr int kApart = static_cast<int>(ScalarType::kUInt8) - static_cast<int>(ScalarType::kInt8);
  return IsSignedInteger(dtype)
             ? DTypeOf(static_cast<ScalarType>(static_cast<int>(dtype.scalar) + kApart))
             : dtype;
}

static_assert(kHardSwishActivation == static_cast<int>(Activation::kHardSwish));

EpilogueParams EpilogueOf(const Epilogue& epilogue) {
  return {.has_bias = epilogue.has_bias ? 1 : 0,
          .has_residual = epilogue.has_residual ? 1 : 0,
          .activation = static_cast<Long>(epilogue.activation)};
}

std::array<Pointer, 5> ProductSlots(const Epilogue& epilogue, const Operands& io) {
  return {io.inputs[0], io.inputs[1], epilogue.has_bias ? Pointer(io.inputs[2]) : Pointer(),
          epilogue.has_residual ? Pointer(io.inputs.back()) : Pointer(), io.outputs[0]};
}

}  // namespace opkiln::gpu
