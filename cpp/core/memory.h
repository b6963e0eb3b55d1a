#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "core/errors.h"

namespace opkiln {

inline constexpr size_t kHugePage = size_t{2} << 20;

// Uninitialised host memory that lasts: a program's weights and its workspace. It starts on a cache
// line. A large block is mapped, so that freeing it always gives it back, and starts on a huge
// page.
inline std::shared_ptr<void> AllocateAligned(int64_t bytes) {
  constexpr size_t kMinMappedBytes = size_t{256} << 10;
  const auto size = static_cast<size_t>(bytes);
  void* memory = nullptr;
  if (size < kMinMappedBytes) {
    Require<MemoryError>(posix_memalign(&memory, 64, size + 1) == 0, "cannot allocate ", bytes,
                         " bytes");
    return {memory, std::free};
  }
  const size_t length = size + (size < kHugePage ? 0 : kHugePage);
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require<MemoryError>(mapping != MAP_FAILED, "cannot allocate ", bytes, " bytes");
  memory = mapping;
  if (size_t room = length; size >= kHugePage) {
    // A huge page for the ragged end would be mostly waste.
    madvise(std::align(kHugePage, size, memory, room), size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return {memory, [mapping, length](void*) { munmap(mapping, length); }};
}

}  // namespace opkiln
