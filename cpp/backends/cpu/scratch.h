#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace opkiln::cpu {

// Small enough to stay in L1 beside the rows that it is made from.
inline constexpr int64_t kStagingBytes = 8192;

inline constexpr int64_t kScratchBytes = int64_t{64} << 10;  // What most kernels keep to.
inline constexpr int64_t kMaxScratchBytes = int64_t{192} << 10;

// The calling thread's working memory, for one kernel at a time. It is not on the stack, because a
// Python thread's may be smaller.
template <typename T = std::byte>
T* ThreadScratch() {
  if constexpr (std::is_same_v<T, std::byte>) {
    alignas(64) thread_local std::byte scratch[kMaxScratchBytes];
    std::byte* address = scratch;
    // gcc would look it up again inside a kernel's loops, by a call that spills every vector.
    asm("" : "+r"(address));
    return address;
  } else {
    return reinterpret_cast<T*>(ThreadScratch());
  }
}

}  // namespace opkiln::cpu
