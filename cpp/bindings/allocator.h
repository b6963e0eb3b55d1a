#pragma once

#include "bindings/python.h"
#include "core/dims.h"
#include "core/dtype.h"

namespace opkiln {

// From this size, malloc may return memory to the system between calls.
inline constexpr int64_t kMinCachedBytes = int64_t{128} << 10;

// A new reference to a C-contiguous array that owns its uninitialised memory. A large one takes it
// from the buffer cache.
PyObject* NewArray(DType dtype, Dims shape);

// The same, of zeros, on pages that are not touched until they are used.
PyObject* NewZeroArray(DType dtype, Dims shape);

}  // namespace opkiln
