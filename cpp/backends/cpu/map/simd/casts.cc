// The row kernels of Fn::kCast.
#include <cmath>
#include <concepts>
#include <limits>

#include "backends/cpu/map/simd/expressions.h"
#include "backends/cpu/map/simd/row_loop.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// A bool may be any byte, as in a view of a uint8 array.
template <typename T>
using CastItem = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename From, typename To>
HWY_INLINE CastItem<To> Converted(CastItem<From> x) {
  if constexpr (std::is_same_v<From, bool> || std::is_same_v<To, bool>) {
    return static_cast<CastItem<To>>(x != 0 ? 1 : 0);
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    constexpr From kPastHighest = 2 * static_cast<From>((Limits::max() >> 1) + 1);
    constexpr auto kLowest = static_cast<From>(Limits::min());
    const From number = x == x ? x : 0;  // NOLINT(misc-redundant-expression)
    const From raised = number > kLowest ? number : kLowest;
    const auto truncated = static_cast<To>(raised < kPastHighest ? raised : 0);
    return raised < kPastHighest ? truncated : Limits::max();
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): it is an int8.
  }
}

// The compiler turns a loop of a fixed length into vectors, even at -O2.
template <typename From, typename To>
HWY_INLINE void ConvertItems(const CastItem<From>* HWY_RESTRICT src, CastItem<To>* HWY_RESTRICT dst,
                             int64_t n) {
  for (; n >= kVector; n -= kVector, src += kVector, dst += kVector) {
    for (int64_t i = 0; i < kVector; ++i) dst[i] = Converted<From, To>(src[i]);
  }
  for (int64_t i = 0; i < n; ++i) dst[i] = Converted<From, To>(src[i]);
}

template <typename From, typename To>
void CastRow(const MapRow& row, int64_t n) {
  ConvertItems<From, To>(reinterpret_cast<const CastItem<From>*>(row.src[0]),
                         reinterpret_cast<CastItem<To>*>(row.dst), n);
}

// The float next to `x` whose last bit is set, or `x` itself if it is a float. Rounding that to a
// narrower type gives what rounding `x` would.
float RoundedToOdd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || !std::isfinite(nearest)) return nearest;
  const uint32_t toward_zero =
      std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}

// The same for an integer, but only where it matters: halfway between two values of bfloat16.
// Elsewhere the nearest float may be beyond the integer's range.
template <std::integral T>
float RoundedToOdd(T x) {
  const auto nearest = static_cast<float>(x);
  const auto bits = std::bit_cast<uint32_t>(nearest);
  if ((bits & 0xFFFF) != 0x8000 || static_cast<T>(nearest) == x) return nearest;
  const bool is_further_from_zero = (x > static_cast<T>(nearest)) == (nearest > 0);
  return std::bit_cast<float>(is_further_from_zero ? bits + 1 : bits - 1);
}

// From a type that float32 cannot hold to a half type, with one rounding.
template <typename From, typename Half>
void WideToHalfRow(const MapRow& row, int64_t n) {
  const auto* src = reinterpret_cast<const From*>(row.src[0]);
  for (int64_t i = 0; i < n; i += kLanes<float>) {
    const Partial access{HWY_MIN(n - i, kLanes<float>)};
    float odd[kLanes<float>] = {};
    for (int64_t j = 0; j < access.count; ++j) odd[j] = RoundedToOdd(src[i + j]);
    access.Store(Whole{}.Load(odd), reinterpret_cast<Half*>(row.dst) + i);
  }
}

template <typename From, typename To>
MapKernel CastKernelOf() {
  if constexpr (std::is_same_v<From, To>) {
    return nullptr;
  } else if constexpr (std::is_integral_v<From> && std::is_integral_v<To> && std::is_signed_v<To>) {
    return CastRow<From, std::make_unsigned_t<To>>;  // It wraps to the same bits.
  } else {
    return CastRow<From, To>;
  }
}

template <typename From, typename... Tos>
void AddCastsFrom(MapKernels& map, Types<Tos...>) {
  ((map.Cast(kScalarTypeOf<From>, kScalarTypeOf<Tos>) = CastKernelOf<From, Tos>()), ...);
}

template <typename... Ts>
void AddCastsAmong(MapKernels& map, Types<Ts...> types) {
  (AddCastsFrom<Ts>(map, types), ...);
}

template <typename Half>
void AddHalfCasts(MapKernels& map) {
  using enum ScalarType;
  map.Cast(kScalarTypeOf<Half>, kFloat32) = RowLoop<expression::Cast, float, 1, float, Half>::Run;
  map.Cast(kFloat32, kScalarTypeOf<Half>) = RowLoop<expression::Cast, float, 1, Half, float>::Run;
}

template <typename Half, typename... Froms>
void AddWideCastsTo(MapKernels& map, Types<Froms...>) {
  ((map.Cast(kScalarTypeOf<Froms>, kScalarTypeOf<Half>) = WideToHalfRow<Froms, Half>), ...);
}

}  // namespace

void AddCastKernels(MapKernels& map) {
  AddCastsAmong(map, kIntegerTypes + Types<bool, float, double>());
  AddHalfCasts<Float16>(map);
  AddHalfCasts<BFloat16>(map);
  AddWideCastsTo<Float16>(map, Types<double>());
  AddWideCastsTo<BFloat16>(map, Types<double, int32_t, uint32_t, int64_t, uint64_t>());
  AddCastsFrom<float>(map, Types<std::complex<float>>());
  AddCastsFrom<double>(map, Types<std::complex<double>>());
  AddCastsAmong(map, Types<std::complex<float>, std::complex<double>>());
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
