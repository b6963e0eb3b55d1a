// Shapes and strides, and the integer arithmetic on them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iosfwd>
#include <span>

#include "core/errors.h"

namespace opkiln {

inline constexpr int kMaxRank = 64;  // NumPy's limit.

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// A view of a shape or of strides. The numbers usually live in the call's arena.
class Dims {
 public:
  Dims() = default;
  Dims(const int64_t* data, int rank) : data_(data), rank_(rank) {}
  template <typename T, size_t kExtent>
  Dims(std::span<T, kExtent> dims)  // NOLINT(google-explicit-constructor)
      : Dims(dims.data(), static_cast<int>(dims.size())) {}
  template <int kRank>
  Dims(const int64_t (&dims)[kRank]) : Dims(dims, kRank) {}  // NOLINT(google-explicit-constructor)

  int rank() const { return rank_; }
  const int64_t* data() const { return data_; }
  const int64_t* begin() const { return data_; }
  const int64_t* end() const { return data_ + rank_; }
  int64_t operator[](int axis) const { return data_[axis]; }
  int64_t back() const { return data_[rank_ - 1]; }
  std::span<const int64_t> span() const { return {begin(), end()}; }

  Dims Slice(int first, int last) const { return {data_ + first, last - first}; }
  Dims From(int first) const { return Slice(first, rank_); }

  // Unchecked: a shape that passed CheckedBytes has no partial product that overflows.
  int64_t Product() const {
    int64_t product = 1;
    for (const int64_t size : *this) product *= size;
    return product;
  }

  friend bool operator==(Dims a, Dims b) {
    if (a.rank_ != b.rank_) return false;
    if (a.data_ == b.data_) return true;
    for (int i = 0; i < a.rank_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  const int64_t* data_;
  int rank_;
};

// Prints a Python tuple.
std::ostream& operator<<(std::ostream& out, Dims dims);

// The size of a dense array. As in NumPy, the non-zero dimensions of an empty array must not
// overflow either.
inline int64_t CheckedBytes(Dims shape, int64_t item_bytes) {
  Require<ValueError>(shape.rank() <= kMaxRank, "the result would have ", shape.rank(),
                      " dimensions; the limit is ", kMaxRank);
  int64_t bytes = std::max<int64_t>(item_bytes, 1);
  bool empty = item_bytes == 0;
  for (const int64_t size : shape) {
    Require<ValueError>(size >= 0, "shape ", shape, " has a negative dimension");
    empty |= size == 0;
    Require<ValueError>(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes),
                        "shape ", shape, " with ", item_bytes, "-byte items is too large");
  }
  return empty ? 0 : bytes;
}

// Maps an axis in [-rank, rank) to [0, rank).
inline int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) [[unlikely]] {
    throw AxisError(axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace opkiln
