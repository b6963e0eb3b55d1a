#include "arrays.h"

#include <algorithm>
#include <random>

namespace opkiln::test {
namespace {

Ints StridesFor(const Ints& shape, int64_t item_bytes, Layout layout) {
  const int rank = static_cast<int>(shape.size());
  Ints strides(rank);
  int64_t stride = layout == Layout::kStepped ? 2 * item_bytes : item_bytes;
  for (int i = 0; i < rank; ++i) {
    const int axis = layout == Layout::kTransposed ? i : rank - 1 - i;
    if (i == 0 && layout == Layout::kLastBroadcast) continue;
    strides[axis] = stride;
    stride *= shape[axis] + (i == 0 && layout == Layout::kSliced ? 3 : 0);
  }
  if (layout == Layout::kFirstBroadcast) strides.front() = 0;
  if (layout == Layout::kFirstReversed) strides.front() *= -1;
  if (layout == Layout::kLastReversed) strides.back() *= -1;
  return strides;
}

}  // namespace

Bytes RandomBytes(int64_t count, uint64_t seed) {
  std::minstd_rand random(seed + 1);
  Bytes bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  return bytes;
}

Array RandomArray(DType dtype, const Ints& shape, Layout layout, uint64_t seed) {
  Array x{dtype, shape, StridesFor(shape, dtype.bytes, layout), 0, {}};
  if (DimsOf(shape).Product() == 0) return x;
  int64_t end = dtype.bytes;
  for (size_t i = 0; i < shape.size(); ++i) {
    (x.strides[i] < 0 ? x.offset : end) += std::abs(x.strides[i]) * (shape[i] - 1);
  }
  x.storage = RandomBytes(x.offset + end, seed);
  return x;
}

Bytes Elements(const Array& x) {
  const int64_t count = DimsOf(x.shape).Product();
  Bytes elements(count * x.dtype.bytes);
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = x.offset;
    int64_t rest = i;
    for (size_t axis = x.shape.size(); axis-- > 0; rest /= x.shape[axis]) {
      offset += rest % x.shape[axis] * x.strides[axis];
    }
    std::memcpy(&elements[i * x.dtype.bytes], &x.storage[offset], x.dtype.bytes);
  }
  return elements;
}

testing::AssertionResult SameBytes(std::span<const std::byte> actual,
                                   std::span<const std::byte> expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " bytes, not " << expected.size();
  }
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  const auto [found, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  return testing::AssertionFailure()
         << Join("byte ", found - actual.begin(), " of ", actual.size(), " is ",
                 std::to_integer<int>(*found), ", not ", std::to_integer<int>(*wanted));
}

std::string Describe(const Array& x) {
  return Join(x.dtype, DimsOf(x.shape), " of ", x.dtype.bytes, "-byte items with strides ",
              DimsOf(x.strides));
}

}  // namespace opkiln::test
