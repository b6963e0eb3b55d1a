#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/arena.h"
#include "core/dims.h"
#include "core/dtype.h"

namespace opkiln {

// A view of an array. It owns nothing. Only a back end knows what `buffer` is: on the host, an
// address. Offsets and strides are in bytes, so a field of a packed record is an ordinary tensor.
struct Tensor {
  void* buffer;
  int64_t offset;
  DType dtype;
  Dims shape;
  const int64_t* strides;

  int rank() const { return shape.rank(); }
  int64_t size() const { return shape.Product(); }
  int64_t bytes() const { return size() * dtype.bytes; }

  // Another arrangement of the same memory, starting `extra_offset` bytes further on.
  Tensor View(Dims new_shape, const int64_t* new_strides, int64_t extra_offset = 0) const {
    return {buffer, offset + extra_offset, dtype, new_shape, new_strides};
  }
};

using Tensors = std::span<const Tensor>;

inline Tensors One(const Tensor& tensor) { return {&tensor, 1}; }

inline std::byte* HostAddress(const Tensor& x) {
  return static_cast<std::byte*>(x.buffer) + x.offset;
}

// A quick test that two tensors differ only in where they start. It may miss: the bindings let
// neighbours in a list share their dims, so that a long list is checked once and not per item.
inline bool SharesLayout(const Tensor& a, const Tensor& b) {
  return a.shape.data() == b.shape.data() && a.strides == b.strides && a.rank() == b.rank() &&
         a.dtype == b.dtype;
}

inline const int64_t* DenseStrides(Arena& arena, Dims shape, int64_t item_bytes) {
  const std::span<int64_t> strides = arena.New<int64_t>(shape.rank());
  for (int i = shape.rank() - 1; i >= 0; --i) {
    strides[i] = item_bytes;
    item_bytes *= shape[i];
  }
  return strides.data();
}

// It has its own copy of the shape.
inline Tensor DenseTensor(Arena& arena, void* buffer, DType dtype, Dims shape) {
  return {buffer, 0, dtype, arena.Copy(shape.span()), DenseStrides(arena, shape, dtype.bytes)};
}

// The first axis from which `x` is contiguous to the end.
inline int FirstDenseAxis(const Tensor& x) {
  int64_t expected = x.dtype.bytes;
  int axis = x.rank();
  while (axis > 0 && (x.shape[axis - 1] == 1 || x.strides[axis - 1] == expected)) {
    expected *= x.shape[--axis];
  }
  return axis;
}

inline bool IsDense(const Tensor& x) { return FirstDenseAxis(x) == 0 || x.size() == 0; }

// Whether a number can be read at the tensor's first element. Strides are the caller's to check.
inline bool IsAligned(const Tensor& x) {
  const auto alignment =
      static_cast<uintptr_t>(IsComplex(x.dtype) ? x.dtype.bytes / 2 : x.dtype.bytes);
  return ((reinterpret_cast<uintptr_t>(x.buffer) + x.offset) & (alignment - 1)) == 0;
}

// Reads `x` as rows: the axes before `axis` count them, and the others make up a row. Returns the
// distance between rows, if they are contiguous and evenly spaced. `x` must not be empty.
[[gnu::always_inline]] inline std::optional<int64_t> RowStride(const Tensor& x, int axis) {
  int64_t stride = x.dtype.bytes;
  for (int i = x.rank() - 1; i >= axis; stride *= x.shape[i--]) {
    if (x.strides[i] != stride && x.shape[i] != 1) return std::nullopt;
  }
  int64_t rows = 1;
  for (int i = axis - 1; i >= 0; --i) {
    if (x.shape[i] == 1) continue;
    if (rows == 1) stride = x.strides[i];
    if (x.strides[i] != stride * rows) return std::nullopt;
    rows *= x.shape[i];
  }
  return stride;
}

// `x` repeated along the axes that it lacks or that have size 1, by NumPy's rule; nothing if the
// shapes do not agree.
std::optional<Tensor> BroadcastTo(Arena& arena, const Tensor& x, Dims shape);

}  // namespace opkiln
