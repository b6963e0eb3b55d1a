#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

namespace opkiln {

// Page-aligned host memory for large results. Fresh pages cost more to fault in than most kernels
// take to fill them, so freed buffers wait here for the next result of about their size.
class BufferCache {
 public:
  static constexpr size_t kDefaultLimit = size_t{256} << 20;

  BufferCache() = default;
  BufferCache(const BufferCache&) = delete;
  BufferCache& operator=(const BufferCache&) = delete;
  ~BufferCache() { Trim(0); }

  // The process's cache. It is never destroyed, and is safe across fork.
  static BufferCache& Shared();

  void* Allocate(size_t bytes) noexcept;  // Null if memory has run out.
  void Release(void* buffer) noexcept;
  static size_t Capacity(const void* buffer);

  // Gives the oldest idle buffers back to the system until at most `bytes` are left.
  void Trim(size_t bytes) noexcept;
  // Says whose a buffer is, until it is next allocated, so that ReleaseIdleOf can find it.
  static void SetOwner(void* buffer, const void* owner) { HeaderOf(buffer)->owner = owner; }
  // Gives back to the system the idle buffers that were last that owner's.
  void ReleaseIdleOf(const void* owner) noexcept;
  void set_limit(size_t bytes);
  size_t idle_bytes();

 private:
  // Sits in the page before its buffer.
  struct Header {
    size_t capacity;
    const void* owner;
    Header* newer;
    Header* older;
  };

  static Header* HeaderOf(const void* buffer);
  static void* Map(size_t capacity);
  static void Unmap(Header* header);
  void Unlink(Header* header);

  std::mutex mutex_;
  Header* newest_ = nullptr;
  Header* oldest_ = nullptr;
  size_t idle_bytes_ = 0;
  std::atomic<size_t> limit_{kDefaultLimit};
};

}  // namespace opkiln
