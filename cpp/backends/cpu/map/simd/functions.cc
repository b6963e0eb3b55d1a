// A row kernel for each function and type of kernels/functions.def.
#include "backends/cpu/map/simd/expressions.h"
#include "backends/cpu/map/simd/row_loop.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

template <Fn kFn, typename Expression, typename T>
MapKernel RowKernelOf() {
  constexpr FnInfo kInfo = InfoOf(kFn);
  using Result = std::conditional_t<kInfo.signature == Signature::kPredicate, bool, T>;
  using First = std::conditional_t<kInfo.signature == Signature::kSelection, bool, T>;
  using Other = std::conditional_t<kInfo.signature == Signature::kWideFactors, Accumulator<T>, T>;
  if constexpr (!Holds(kInfo.types, kScalarTypeOf<T>) || kFn == Fn::kCast) {
    return nullptr;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T> &&
                       Expression::kSign == expression::Signedness::kIgnored) {
    return RowKernelOf<kFn, Expression, std::make_unsigned_t<T>>();
  } else if constexpr (kInfo.arity == 1) {
    return RowLoop<Expression, T, 1, Result, First>::Run;
  } else if constexpr (kInfo.arity == 2) {
    return RowLoop<Expression, T, 1, Result, First, Other>::Run;
  } else {
    return RowLoop<Expression, T, 1, Result, First, Other, Other>::Run;
  }
}

template <Fn kFn, typename Expression, typename... Ts>
void AddFunction(MapKernels& map, Types<Ts...>) {
  ((map.Function(kFn, kScalarTypeOf<Ts>) = RowKernelOf<kFn, Expression, Ts>()), ...);
}

template <typename T>
void AddComplexFunctions(MapKernels& map) {
  constexpr ScalarType kType = kScalarTypeOf<std::complex<T>>;
  map.Function(Fn::kAdd, kType) = RowLoop<expression::Add, T, 2, T, T, T>::Run;
  map.Function(Fn::kSubtract, kType) = RowLoop<expression::Subtract, T, 2, T, T, T>::Run;
  map.Function(Fn::kMultiply, kType) = RowLoop<expression::ComplexMultiply, T, 2, T, T, T>::Run;
}

}  // namespace

void AddSumKernels(MapKernels& map);
void AddCastKernels(MapKernels& map);
void AddTileKernels(MapKernels& map);

MapKernels* NewMapKernels() {
  auto* map = new MapKernels{};
#define FN(Name, ...) AddFunction<Fn::k##Name, expression::Name>(*map, kRealTypes);
#include "kernels/functions.def"
#undef FN
  map->Function(Fn::kWhere, ScalarType::kBool) = map->Function(Fn::kWhere, ScalarType::kUInt8);
  AddComplexFunctions<float>(*map);
  AddComplexFunctions<double>(*map);
  AddCastKernels(*map);
  AddSumKernels(*map);
  AddTileKernels(*map);
  return map;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
