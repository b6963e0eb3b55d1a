#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "backends/gpu/device.h"

namespace opkiln::gpu {

using Buffer = std::shared_ptr<Memory>;

// One device of a driver: its queue, and its memory with the cache of idle buffers. It opens on
// first use, and must outlive its buffers. Failures are DeviceError or MemoryError.
class Accelerator {
 public:
  Accelerator(std::string id, const Driver& driver, int32_t index, const DeviceFacts& facts);
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;

  const std::string& id() const { return id_; }
  const DeviceFacts& facts() const { return facts_; }
  bool is_open() const { return device_ != nullptr; }
  bool Computes(DType dtype) const;

  // A dropped buffer can be reused at once, because the queue runs in order.
  Buffer Allocate(int64_t bytes);
  // Another library's memory. `give_back` is called once no queued work uses it.
  Buffer Adopt(void* address, std::function<void()> give_back);
  // Holds a buffer for a library that uses it on another queue. Dropping this waits for that queue,
  // so that the buffer is not reused under it.
  Buffer Lend(Buffer buffer);

  void Upload(const void* src, const Memory& dst, int64_t bytes);
  void Download(const Memory& src, void* dst, int64_t bytes);
  void Launch(const KernelLaunch& launch);
  void Finish();

  // Gives the oldest idle buffers back to the driver until at most `bytes` are left.
  void Trim(int64_t bytes) noexcept;
  void set_cache_limit(int64_t bytes);
  int64_t idle_bytes();

  // A driver's threads do not survive a fork. From now on, this never calls it.
  void AbandonAfterFork() { forked_ = true; }
  // Waits for queued work, and keeps any more from starting, so that the driver can be unloaded.
  void StopForExit() noexcept;

 private:
  struct Block : Memory {
    int64_t capacity;
  };

  void* Open();
  void Check(Status status, const char* action) const;
  template <typename Action>
  void CheckWithRetry(Action action, const char* what);
  void FinishQuietly() noexcept;
  void Recycle(const Block& block) noexcept;
  std::optional<Block> TakeIdle(int64_t capacity);

  const std::string id_;
  const Driver& driver_;
  const int32_t index_;
  const DeviceFacts& facts_;
  std::atomic<bool> forked_{false};

  std::mutex queue_mutex_;
  std::atomic<void*> device_{nullptr};
  std::atomic<bool> has_unreported_failure_{false};
  std::atomic<int> unfinished_launches_{0};

  std::mutex memory_mutex_;
  std::list<Block> idle_;  // Oldest first.
  std::multimap<int64_t, std::list<Block>::iterator> idle_by_capacity_;
  int64_t idle_bytes_ = 0;
  std::atomic<int64_t> cache_limit_;
  std::atomic<int64_t> held_bytes_{0};  // Idle and in use.
  std::atomic<uintptr_t> next_address_{0};
};

}  // namespace opkiln::gpu
