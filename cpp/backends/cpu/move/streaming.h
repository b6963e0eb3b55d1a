#pragma once

#include <algorithm>
#include <bit>

#include "backends/cpu/device.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {

// Has write(to, first, last) produce rows [first, last) of a dense output at the address `to`.
// With `stream`, they are made in a small buffer and go from there to memory, past the caches.
template <typename Write>
void WriteRows(const MoveKernels& kernels, bool stream, std::byte* dst, int64_t row_bytes,
               int64_t first, int64_t last, const Write& write) {
  if (!stream || row_bytes > kStagingBytes) return write(dst + first * row_bytes, first, last);

  alignas(64) std::byte buffer[kStagingBytes];
  const auto step =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(kStagingBytes / row_bytes)));
  for (; first < last; first += step) {
    const int64_t count = std::min(step, last - first);
    write(buffer, first, first + count);
    kernels.stream(buffer, dst + first * row_bytes, count * row_bytes);
  }
  kernels.fence();
}

}  // namespace opkiln::cpu
