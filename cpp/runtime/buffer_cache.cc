#include "runtime/buffer_cache.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/memory.h"

namespace opkiln {
namespace {

// From this size, an idle buffer's pages are offered to the system, which takes them only if it
// runs short. The system call would be a visible share of a smaller result's time.
constexpr size_t kMinOfferedBytes = size_t{32} << 20;

const size_t kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));

size_t AlignUp(size_t value, size_t power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

}  // namespace

BufferCache& BufferCache::Shared() {
  static BufferCache* const cache = [] {
    const auto unlock = [] { Shared().mutex_.unlock(); };
    pthread_atfork([] { Shared().mutex_.lock(); }, unlock, unlock);
    return new BufferCache;
  }();
  return *cache;
}

BufferCache::Header* BufferCache::HeaderOf(const void* buffer) {
  return static_cast<Header*>(const_cast<void*>(buffer)) - 1;
}

size_t BufferCache::Capacity(const void* buffer) { return HeaderOf(buffer)->capacity; }

// Large buffers start on a huge page, which makes their faults about six times cheaper.
void* BufferCache::Map(size_t capacity) {
  const size_t alignment = capacity >= kHugePage ? kHugePage : kPage;
  const size_t length = capacity + alignment;
  void* mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;

  const auto address = reinterpret_cast<uintptr_t>(mapping);
  const size_t lead = AlignUp(address + kPage, alignment) - address;
  std::byte* buffer = static_cast<std::byte*>(mapping) + lead;
  if (lead > kPage) munmap(mapping, lead - kPage);
  if (lead < alignment) munmap(buffer + capacity, alignment - lead);
  HeaderOf(buffer)->capacity = capacity;
  if (alignment == kHugePage) madvise(buffer, capacity, MADV_HUGEPAGE);
  return buffer;
}

void BufferCache::Unmap(Header* header) {
  munmap(reinterpret_cast<std::byte*>(header + 1) - kPage, header->capacity + kPage);
}

void BufferCache::Unlink(Header* header) {
  (header->newer != nullptr ? header->newer->older : newest_) = header->older;
  (header->older != nullptr ? header->older->newer : oldest_) = header->newer;
  idle_bytes_ -= header->capacity;
}

void* BufferCache::Allocate(size_t bytes) noexcept {
  if (bytes > std::numeric_limits<size_t>::max() / 2) return nullptr;
  const size_t capacity = AlignUp(bytes, kPage);
  {
    // A buffer fits if it has at most a quarter to spare. The newest that does is the likeliest to
    // be in the processor's caches.
    const std::scoped_lock lock(mutex_);
    for (Header* header = newest_; header != nullptr; header = header->older) {
      if (header->capacity < capacity || header->capacity > capacity + capacity / 4) continue;
      Unlink(header);
      header->owner = nullptr;
      return header + 1;
    }
  }
  // Spare room, which costs nothing until it is touched, lets a result that grows from call to
  // call (a key-value cache) reuse its predecessors' buffers.
  if (void* buffer = Map(AlignUp(capacity, std::max(std::bit_floor(capacity) / 16, kPage))))
    return buffer;
  Trim(0);
  return Map(capacity);
}

void BufferCache::Release(void* buffer) noexcept {
  Header* header = HeaderOf(buffer);
  const size_t limit = limit_;
  if (header->capacity > limit) return Unmap(header);
  if (header->capacity >= kMinOfferedBytes) madvise(buffer, header->capacity, MADV_FREE);
  {
    const std::scoped_lock lock(mutex_);
    header->newer = nullptr;
    header->older = newest_;
    (newest_ != nullptr ? newest_->newer : oldest_) = header;
    newest_ = header;
    idle_bytes_ += header->capacity;
    if (idle_bytes_ <= limit) return;
  }
  Trim(limit);
}

void BufferCache::Trim(size_t bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  while (idle_bytes_ > bytes) {
    Header* header = oldest_;
    Unlink(header);
    Unmap(header);
  }
}

void BufferCache::ReleaseIdleOf(const void* owner) noexcept {
  const std::scoped_lock lock(mutex_);
  for (Header* next = newest_; next != nullptr;) {
    Header* header = std::exchange(next, next->older);
    if (header->owner != owner) continue;
    Unlink(header);
    Unmap(header);
  }
}

void BufferCache::set_limit(size_t bytes) {
  limit_ = bytes;
  Trim(bytes);
}

size_t BufferCache::idle_bytes() {
  const std::scoped_lock lock(mutex_);
  return idle_bytes_;
}

}  // namespace opkiln
