#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "core/errors.h"

namespace opkiln {

// Uninitialised host memory that lasts: a program's weights and its arena. It starts on a cache
// line and, if it is large, on a huge page.
inline std::shared_ptr<void> AllocateAligned(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  void* memory = nullptr;
  Require<MemoryError>(posix_memalign(&memory, bytes < kHugePage ? 64 : kHugePage, bytes + 1) == 0,
                       "cannot allocate ", bytes, " bytes");
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

}  // namespace opkiln
