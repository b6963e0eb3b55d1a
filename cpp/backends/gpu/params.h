// The kernels' arguments, for C++.
#pragma once

#include <cstdint>

namespace opkiln::gpu {

using Long = int64_t;
using Ulong = uint64_t;
using Int = int32_t;
using Uint = uint32_t;
using Byte = uint8_t;
#include "backends/gpu/kernels/params.h"

}  // namespace opkiln::gpu
