// Vectors and their loads and stores, with the meaning that OpenCL C gives them.
#pragma once

#include <limits>
#include <sycl/sycl.hpp>

#include "backends/gpu/params.h"
#include "core/dtype.h"

namespace opkiln::gpu {

// OpenCL's names.
using uchar = uint8_t;
using ushort = uint16_t;
using uint = uint32_t;
using ulong = uint64_t;

// Clang's own vectors have OpenCL's operators, which sycl::vec lacks.
template <typename T, int kWidth>
struct VectorOf {
  using Type = T __attribute__((ext_vector_type(kWidth)));
};
template <typename T>
struct VectorOf<T, 1> {
  using Type = T;
};

template <typename Element, int kWidth>
struct Lanes {
  template <typename T>
  using Wide = typename VectorOf<T, kWidth>::Type;
  using Stored = std::conditional_t<std::is_same_v<Element, Float16>, _Float16,
                                    std::conditional_t<kIsHalf<Element>, uint16_t, Element>>;
  using Acc = Accumulator<Element>;
  using Vec = Wide<Acc>;
  using Ring = Wide<typename std::conditional_t<std::is_integral_v<Acc>, std::make_unsigned<Acc>,
                                                std::type_identity<Acc>>::type>;
  static constexpr size_t kAlignment =
      sizeof(Stored) * (kWidth == 16 && sizeof(Stored) > 1 ? 1 : kWidth);
  using InMemory __attribute__((aligned(kAlignment))) = Wide<Stored>;

  template <typename To, typename From>
  static Wide<To> Convert(From v) {
    if constexpr (kWidth == 1) {
      return static_cast<To>(v);
    } else {
      return __builtin_convertvector(v, Wide<To>);
    }
  }

  static Vec Load(const Stored* src) {
    const Wide<Stored> stored = *reinterpret_cast<const InMemory*>(src);
    if constexpr (std::is_same_v<Element, BFloat16>) {
      return __builtin_bit_cast(Vec, Convert<uint32_t>(stored) << 16);
    } else {
      return Convert<Acc>(stored);
    }
  }

  static void Store(Vec v, Stored* dst) {
    if constexpr (std::is_same_v<Element, BFloat16>) {
      const auto bits = __builtin_bit_cast(Wide<uint32_t>, v);
      const Wide<uint32_t> rounded = v != v ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16 & 1U);
      *reinterpret_cast<InMemory*>(dst) = Convert<Stored>(rounded >> 16);
    } else {
      *reinterpret_cast<InMemory*>(dst) = Convert<Stored>(v);
    }
  }

  static Acc FromBits(Ulong bits) {
    if constexpr (std::is_same_v<Acc, float>) {
      return sycl::bit_cast<float>(static_cast<uint32_t>(bits));
    } else if constexpr (std::is_same_v<Acc, double>) {
      return sycl::bit_cast<double>(bits);
    } else {
      return static_cast<Acc>(bits);
    }
  }

  // Applies one of SYCL's functions.
  template <typename Function, typename... Vecs>
  static Vec Apply(Function function, Vecs... vs) {
    if constexpr (kWidth == 1) {
      return function(vs...);
    } else {
      return sycl::bit_cast<Vec>(function(sycl::bit_cast<sycl::vec<Acc, kWidth>>(vs)...));
    }
  }
};

}  // namespace opkiln::gpu
