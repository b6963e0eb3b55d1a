// Seeded inputs in many layouts, and exact comparison.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/tensor.h"
#include "guarded_buffer.h"

namespace opkiln::test {

using Ints = std::vector<int64_t>;

inline Dims DimsOf(const Ints& dims) { return std::span(dims); }
inline Ints IntsOf(Dims dims) { return {dims.begin(), dims.end()}; }

constexpr DType OpaqueOf(int32_t bytes) { return {ScalarType::kOpaque, bytes, nullptr}; }

enum class Layout : uint8_t {
  kDense,
  kSliced,          // x[..., :-3]
  kStepped,         // x[..., ::2]
  kFirstReversed,   // x[::-1]
  kLastReversed,    // x[..., ::-1]
  kFirstBroadcast,  // One index of the first axis, repeated.
  kLastBroadcast,   // One index of the last axis, repeated.
  kTransposed,      // Fortran order.
};
inline constexpr Layout kLayouts[] = {
    Layout::kDense,        Layout::kSliced,         Layout::kStepped,       Layout::kFirstReversed,
    Layout::kLastReversed, Layout::kFirstBroadcast, Layout::kLastBroadcast, Layout::kTransposed};

// An input that owns its bytes. They reach from its lowest element to its highest and no further.
struct Array {
  DType dtype;
  Ints shape;
  Ints strides;
  int64_t offset;
  Bytes storage;

  // The array as it would be if `buffer` held the storage.
  Tensor At(void* buffer) const { return {buffer, offset, dtype, DimsOf(shape), strides.data()}; }
};

Bytes RandomBytes(int64_t count, uint64_t seed);

// Holds random bytes. `shape` must not be empty unless the layout is dense.
Array RandomArray(DType dtype, const Ints& shape, Layout layout, uint64_t seed);

// The elements in row-major order, found one at a time.
Bytes Elements(const Array& x);

// The bytes of a dense tensor.
inline std::span<const std::byte> BytesOf(const Tensor& x) {
  return {HostAddress(x), static_cast<size_t>(x.bytes())};
}

// Reports the first difference, where EXPECT_EQ would print both in full.
testing::AssertionResult SameBytes(std::span<const std::byte> actual,
                                   std::span<const std::byte> expected);

// "float32(2, 3) of 4-byte items with strides (12, 4)"
std::string Describe(const Array& x);

}  // namespace opkiln::test
