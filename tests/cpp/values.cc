#include "values.h"

#include <cmath>
#include <random>

#include "numbers.h"

namespace opkiln::test {
namespace {

DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return DTypeOf(dtype.bytes == 8 ? ScalarType::kFloat32 : ScalarType::kFloat64);
}

double ValueOf(DType dtype, Scalar scalar) {
  switch (dtype.scalar) {
    case ScalarType::kFloat16:
      return Widened(scalar.As<Float16>());
    case ScalarType::kBFloat16:
      return Widened(scalar.As<BFloat16>());
    case ScalarType::kFloat32:
      return scalar.As<float>();
    case ScalarType::kFloat64:
      return scalar.As<double>();
    default:
      if (!IsSignedInteger(dtype)) return static_cast<double>(scalar.bits);
      const uint64_t extended = (scalar.bits ^ SignBit(dtype)) - SignBit(dtype);
      return static_cast<double>(static_cast<int64_t>(extended));
  }
}

Reals Decode(DType dtype, std::span<const std::byte> bytes) {
  const DType part = PartOf(dtype);
  Reals values(bytes.size() / part.bytes);
  for (size_t i = 0; i < values.size(); ++i) {
    Scalar scalar{0};
    std::memcpy(&scalar.bits, &bytes[i * part.bytes], part.bytes);
    values[i] = ValueOf(part, scalar);
  }
  return values;
}

// Sets value i of the storage to next(i).
Array Filled(Array x, const std::function<double(size_t)>& next) {
  const DType part = PartOf(x.dtype);
  for (size_t i = 0; i < x.storage.size() / part.bytes; ++i) {
    const Scalar scalar = ScalarOf(part, next(i));
    std::memcpy(&x.storage[i * part.bytes], &scalar.bits, part.bytes);
  }
  return x;
}

}  // namespace

std::vector<DType> DTypesWhere(const std::function<bool(DType)>& wanted) {
  std::vector<DType> dtypes;
  for (int i = 0; i < kScalarTypeCount; ++i) {
    const DType dtype = DTypeOf(static_cast<ScalarType>(i));
    if (wanted(dtype)) dtypes.push_back(dtype);
  }
  return dtypes;
}

Scalar ScalarOf(DType dtype, double value) {
  switch (dtype.scalar) {
    case ScalarType::kFloat16:
      return {Narrowed<Float16>(static_cast<float>(value)).bits};
    case ScalarType::kBFloat16:
      return {Narrowed<BFloat16>(static_cast<float>(value)).bits};
    case ScalarType::kFloat32:
      return {std::bit_cast<uint32_t>(static_cast<float>(value))};
    case ScalarType::kFloat64:
      return {std::bit_cast<uint64_t>(value)};
    default:
      return {static_cast<uint64_t>(static_cast<int64_t>(value)) & (2 * SignBit(dtype) - 1)};
  }
}

Array ArrayOf(DType dtype, const Ints& shape, const Reals& values) {
  return Filled(RandomArray(dtype, shape, Layout::kDense, 0),
                [&](size_t i) { return values.at(i); });
}

Array WholeNumbers(DType dtype, const Ints& shape, Layout layout, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::uniform_int_distribution uniform(IsInteger(dtype) && !IsSignedInteger(dtype) ? 0 : -31, 31);
  return Filled(RandomArray(dtype, shape, layout, seed), [&](size_t) { return uniform(random); });
}

Array SpecialValues(DType dtype, const Ints& shape, uint64_t seed) {
  // Mostly zeros and negative numbers, so that many windows hold no NaN and have a tie.
  const double values[] = {kNaN, kInf, -kInf, -kInf, 0,  0,  0,  0,  -0.0, -0.0,
                           -0.0, -0.0, 2,     -1,    -1, -2, -2, -3, -3,   -4};
  std::mt19937_64 random(seed);
  return Filled(RandomArray(dtype, shape, Layout::kDense, seed),
                [&](size_t) { return values[random() % std::size(values)]; });
}

Reals ValuesOf(const Array& x) { return Decode(x.dtype, Elements(x)); }
Reals ValuesOf(const Tensor& x) { return Decode(x.dtype, BytesOf(x)); }

testing::AssertionResult SameValues(const Tensor& actual, const Array& expected) {
  if (actual.dtype != expected.dtype || actual.shape != DimsOf(expected.shape)) {
    return testing::AssertionFailure()
           << Join(actual.dtype, actual.shape, ", not ", expected.dtype, DimsOf(expected.shape));
  }
  if (SameBytes(BytesOf(actual), expected.storage)) return testing::AssertionSuccess();
  const Reals found = ValuesOf(actual);
  const Reals wanted = Decode(expected.dtype, expected.storage);
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] == wanted[i] && std::signbit(found[i]) == std::signbit(wanted[i])) continue;
    if (std::isnan(found[i]) && std::isnan(wanted[i])) continue;
    return testing::AssertionFailure() << "value " << i << " of " << found.size() << " is "
                                       << found[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace opkiln::test
