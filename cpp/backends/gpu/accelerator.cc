#include "backends/gpu/accelerator.h"

#include <bit>

namespace opkiln::gpu {
namespace {

// Waiting now and then bounds the memory that a driver spends on commands that have yet to run.
constexpr int kMaxUnfinishedLaunches = 256;

// Sizes round up by at most an eighth, so that near sizes share buffers.
int64_t SizeClass(int64_t bytes) {
  return RoundUp(bytes,
                 std::max<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 8), 256));
}

}  // namespace

Accelerator::Accelerator(std::string id, const Driver& driver, int32_t index,
                         const DeviceFacts& facts)
    : id_(std::move(id)),
      driver_(driver),
      index_(index),
      facts_(facts),
      cache_limit_(std::min(facts.memory_bytes / 4,
                            int64_t{facts.kind == DeviceKind::kCpu ? 1 : 4} << 30)) {}

bool Accelerator::Computes(DType dtype) const {
  if (dtype.scalar == ScalarType::kFloat16) return facts_.has_float16;
  if (dtype.scalar == ScalarType::kFloat64) return facts_.has_float64;
  return IsInteger(dtype) || IsFloat(dtype);
}

void Accelerator::Check(Status status, const char* action) const {
  if (status == Status::kOk) return;
  if (status == Status::kOutOfMemory)
    Fail<MemoryError>(id_, " ran out of memory ", action, ": ", driver_.last_error());
  Fail<DeviceError>(id_, " failed ", action, ": ", driver_.last_error());
}

// A buffer may get its memory only when it is first used, so any call can run out.
template <typename Action>
void Accelerator::CheckWithRetry(Action action, const char* what) {
  Status status = action();
  if (status == Status::kOutOfMemory) {
    Trim(0);
    status = action();
  }
  Check(status, what);
}

// SYCL reports a failure only once.
void Accelerator::FinishQuietly() noexcept {
  if (driver_.finish(device_) != Status::kOk) has_unreported_failure_ = true;
}

void* Accelerator::Open() {
  Require<DeviceError>(!forked_, id_,
                       " belongs to the parent of this forked process; start the child with "
                       "'spawn', or fork before using devices");
  if (device_ == nullptr) {
    const std::scoped_lock lock(queue_mutex_);
    void* device = device_;
    if (device == nullptr) Check(driver_.open(index_, &device), "to open");
    device_ = device;
  }
  return device_;
}

std::optional<Accelerator::Block> Accelerator::TakeIdle(int64_t capacity) {
  const std::scoped_lock lock(memory_mutex_);
  const auto [oldest, end] = idle_by_capacity_.equal_range(capacity);
  if (oldest == end) return std::nullopt;
  const auto newest = std::prev(end);
  const Block block = *newest->second;
  idle_.erase(newest->second);
  idle_by_capacity_.erase(newest);
  idle_bytes_ -= capacity;
  return block;
}

Buffer Accelerator::Allocate(int64_t bytes) {
  void* device = Open();
  bytes = std::max<int64_t>(bytes, 1);  // DLPack's consumers refuse a null address.
  Require<MemoryError>(bytes <= facts_.max_buffer_bytes, "cannot allocate ", bytes, " bytes on ",
                       id_, ", whose largest buffer is ", facts_.max_buffer_bytes);
  // With no cache to share them, buffers are exact, and a checker sees every overrun.
  const int64_t capacity =
      cache_limit_ == 0 ? bytes : std::min(SizeClass(bytes), facts_.max_buffer_bytes);
  std::optional<Block> block = TakeIdle(capacity);
  if (!block) {
    // Some drivers promise any amount, and fail or are killed when it is first used.
    if (held_bytes_ + capacity > facts_.memory_bytes) Trim(0);
    Require<MemoryError>(held_bytes_ + capacity <= facts_.memory_bytes, "cannot allocate ", bytes,
                         " bytes on ", id_, ", where ", held_bytes_.load(), " of ",
                         facts_.memory_bytes, " are in use");
    void* handle = nullptr;
    CheckWithRetry([&] { return driver_.allocate(device, capacity, &handle); },
                   Join("allocating ", bytes, " bytes").c_str());
    held_bytes_ += capacity;
    const uintptr_t address = facts_.dlpack_id >= 0
                                  ? reinterpret_cast<uintptr_t>(handle)
                                  : next_address_.fetch_add(RoundUp(capacity, 64));
    block = Block{{handle, address}, capacity};
  }
  return std::shared_ptr<Block>(new Block(*block), [this](const Block* dropped) {
    Recycle(*dropped);
    delete dropped;
  });
}

Buffer Accelerator::Adopt(void* address, std::function<void()> give_back) {
  Open();
  return {new Memory{address, reinterpret_cast<uintptr_t>(address)},
          [this, give_back = std::move(give_back)](const Memory* dropped) {
            delete dropped;
            if (forked_) return;
            FinishQuietly();
            give_back();
          }};
}

Buffer Accelerator::Lend(Buffer buffer) {
  if (driver_.finish_all == nullptr) return buffer;
  Memory* memory = buffer.get();
  return {memory, [this, buffer = std::move(buffer)](const Memory*) {
            if (!forked_ && driver_.finish_all(device_) != Status::kOk)
              has_unreported_failure_ = true;
          }};
}

void Accelerator::Recycle(const Block& block) noexcept {
  if (forked_) return;
  const int64_t limit = cache_limit_;
  {
    const std::scoped_lock lock(memory_mutex_);
    // One that is over the limit by itself goes first, and alone.
    idle_by_capacity_.emplace(
        block.capacity, idle_.insert(block.capacity > limit ? idle_.begin() : idle_.end(), block));
    idle_bytes_ += block.capacity;
    if (idle_bytes_ <= limit) return;
  }
  Trim(limit);
}

void Accelerator::Trim(int64_t bytes) noexcept {
  if (forked_) return;
  std::list<Block> evicted;
  {
    const std::scoped_lock lock(memory_mutex_);
    while (idle_bytes_ > bytes) {
      auto entry = idle_by_capacity_.lower_bound(idle_.front().capacity);
      while (entry->second != idle_.begin()) ++entry;
      idle_by_capacity_.erase(entry);
      idle_bytes_ -= idle_.front().capacity;
      evicted.splice(evicted.end(), idle_, idle_.begin());
    }
  }
  if (evicted.empty()) return;
  FinishQuietly();
  for (const Block& block : evicted) {
    driver_.release(device_, block.handle);
    held_bytes_ -= block.capacity;
  }
}

void Accelerator::set_cache_limit(int64_t bytes) {
  cache_limit_ = bytes;
  Trim(bytes);
}

int64_t Accelerator::idle_bytes() {
  if (forked_) return 0;
  const std::scoped_lock lock(memory_mutex_);
  return idle_bytes_;
}

void Accelerator::Upload(const void* src, const Memory& dst, int64_t bytes) {
  void* device = Open();
  if (bytes > 0)
    CheckWithRetry([&] { return driver_.upload(device, src, dst.handle, bytes); }, "in an upload");
}

void Accelerator::Download(const Memory& src, void* dst, int64_t bytes) {
  void* device = Open();
  if (bytes > 0) {
    unfinished_launches_ = 0;  // It waits for them.
    Check(driver_.download(device, src.handle, dst, bytes), "in a download");
  }
  if (has_unreported_failure_) Finish();
}

void Accelerator::Launch(const KernelLaunch& launch) {
  void* device = Open();
  if (++unfinished_launches_ > kMaxUnfinishedLaunches) Finish();
  const auto enqueue = [&] {
    const std::scoped_lock lock(queue_mutex_);
    return driver_.launch(device, &launch);
  };
  CheckWithRetry(enqueue, "in a launch");
}

void Accelerator::Finish() {
  if (device_ == nullptr && !forked_) return;
  unfinished_launches_ = 0;
  Check(driver_.finish(Open()), "in queued work");
  Require<DeviceError>(!has_unreported_failure_.exchange(false), id_,
                       " failed in earlier queued work");
}

void Accelerator::StopForExit() noexcept {
  if (forked_) return;
  queue_mutex_.lock();
  if (device_ != nullptr) driver_.finish(device_);
}

}  // namespace opkiln::gpu
