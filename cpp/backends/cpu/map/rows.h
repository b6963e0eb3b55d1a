// The row kernels of sums and of elementwise functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/simd/tables.h"
#include "core/scalar.h"
#include "kernels/elementwise.h"

namespace opkiln {

// One pass of a sum: carry_in + weights[0] * src[0] + ..., into carry_out or else into dst.
template <typename T>
struct SumPass {
  static constexpr int kMaxInputs = 8;  // More streams than this defeat the prefetchers.
  const T* src[kMaxInputs];
  Accumulator<T> weights[kMaxInputs];
  int count;
  bool weighted;
  bool stream;
  const Accumulator<T>* carry_in;  // May be null.
  Accumulator<T>* carry_out;       // May be null.
  T* dst;
};

// Untyped, so that signed integers can share the unsigned ones' sums and products.
struct BinaryRow {
  const std::byte* a;
  const std::byte* b;
  std::byte* dst;
  bool b_is_scalar;
  bool stream;
};
using BinaryKernel = void (*)(const BinaryRow& row, int64_t n);

template <typename T>
struct UnaryRow {
  const T* src;
  T* dst;
  Scalar low;
  Scalar high;
  Accumulator<T> slope;
  const Accumulator<T>* slopes;  // One per element, in place of `slope`. May be null.
  bool stream;
  Accumulator<T> offset{};
};

template <typename T>
struct SumKernels {
  void (*add_n)(const SumPass<T>& pass, int64_t n);
};
// Signed integers use the kernels of the unsigned ones.
inline constexpr auto kSummedTypes = Types<uint8_t, uint16_t, uint32_t, uint64_t>() + kFloatTypes;

template <typename T>
struct ElementwiseKernels {
  BinaryKernel binary[kBinaryOpCount];
  void (*unary[kUnaryOpCount])(const UnaryRow<T>& row, int64_t n);
};
inline constexpr auto kNumberTypes = kRealTypes + kComplexTypes;

struct MapKernels {
  ByType<SumKernels, decltype(kSummedTypes)> sums;
  ByType<ElementwiseKernels, decltype(kNumberTypes)> elementwise;
};

}  // namespace opkiln
