#pragma once

#include <initializer_list>
#include <span>

#include "backends/gpu/driver.h"
#include "backends/gpu/params.h"
#include "kernels/kernel_table.h"

namespace opkiln::gpu {

// What the `buffer` of a tensor on a device points to.
struct alignas(16) Memory {
  void* handle;
  // The real one if the driver tells. Otherwise made up: aligned, and apart from all others.
  uintptr_t address;
};

// A place in device memory.
struct Pointer {
  const Memory* memory = nullptr;
  int64_t offset = 0;

  Pointer() = default;
  explicit Pointer(const Memory* memory, int64_t offset = 0) : memory(memory), offset(offset) {}
  Pointer(const Tensor& x) : Pointer(static_cast<Memory*>(x.buffer), x.offset) {}  // NOLINT

  Pointer operator+(int64_t bytes) const { return Pointer(memory, offset + bytes); }
  int64_t address() const {
    return memory == nullptr ? 0 : static_cast<int64_t>(memory->address) + offset;
  }
};

// Where a functor's launches go: to a driver, or into an explanation.
class Queue {
 public:
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  virtual void Launch(const KernelLaunch& launch) = 0;
  // Memory for the launches of this functor. It holds `contents`, if that is not null.
  virtual Pointer Temporary(int64_t bytes, const void* contents) = 0;
  // Waits for the launches so far, and copies the start of a temporary to `dst`. A queue that runs
  // nothing gives zeros, so a status must use those for "no error".
  virtual void Read(Pointer temporary, void* dst, int64_t bytes) = 0;

 protected:
  Queue() = default;
  ~Queue() = default;
};

inline constexpr int32_t kGroupSize = 256;
// The steps that an item takes on a CPU: few enough that its neighbours find their lines in L1.
inline constexpr int64_t kCpuSteps = 64;

// What a GPU functor runs on. It is a cheap value.
class GpuDevice {
 public:
  // For tests: any device can run the kernels for a GPU, for a CPU, or for huge arrays.
  struct Pretence {
    bool gpu = false;
    bool huge = false;
    bool cpu = false;
  };

  GpuDevice(const DeviceFacts& facts, Queue& queue, Pretence pretence)
      : facts_(facts), queue_(queue), pretence_(pretence) {}

  const DeviceFacts& facts() const { return facts_; }
  Queue& queue() const { return queue_; }

  // A CPU runs a group's items as a loop. It wants wide vectors, long items and no barriers.
  bool is_cpu() const {
    return pretence_.cpu || (facts_.kind == DeviceKind::kCpu && !pretence_.gpu);
  }
  // About how many items keep the device busy.
  int64_t parallelism() const { return units() * (is_cpu() ? 4 : 1024); }
  // The GPU of a pretence is a large one.
  int64_t units() const { return pretence_.gpu ? 132 : facts_.compute_units; }

  // Whether positions up to `reach` need 64 bits. It leaves room for the kernels' sums of two.
  bool NeedsLongIndex(int64_t reach) const { return pretence_.huge || reach > kMaxShortReach; }
  static constexpr int64_t kMaxShortReach = (int64_t{1} << 30) - 1;

  // The kernel that moves the widest word that divides `sizes`, an OR of byte counts and addresses.
  KernelId ForWords(Body body, int64_t sizes, int64_t reach_bytes) const;
  // The kernel with the widest vector that divides `lengths`, an OR of element counts, and that
  // `addresses`, another OR, are aligned for.
  KernelId ForElements(Body body, DType dtype, int64_t lengths, int64_t addresses,
                       int64_t reach) const;
  // The same for a body that can finish a run of `length` elements with a partial or overlapping
  // vector. A CPU's wide vectors need no alignment, so they serve any run that is as long.
  KernelId ForRuns(Body body, DType dtype, int64_t length, int64_t strides, int64_t addresses,
                   int64_t reach) const;

  template <typename Params>
  void LaunchItems(KernelId kernel, const Params& params, std::span<const Pointer> slots,
                   int32_t group_size = kGroupSize) const {
    // Smaller groups, down to a warp, spread few items over more of a GPU's units.
    while (!is_cpu() && group_size > 32 && params.count < group_size * units()) group_size /= 2;
    Launch({kernel, &params, sizeof(Params), 0, nullptr, params.count, false, group_size}, slots);
  }
  // `group_size` is for a GPU. On a CPU, a group is one item.
  template <typename Params>
  void LaunchGroups(KernelId kernel, const Params& params, std::span<const Pointer> slots,
                    int64_t groups, int32_t group_size = kMaxGroupSize) const {
    Launch({kernel, &params, sizeof(Params), 0, nullptr, groups, true, is_cpu() ? 1 : group_size},
           slots);
  }

 private:
  void Launch(KernelLaunch launch, std::span<const Pointer> slots) const;

  const DeviceFacts& facts_;
  Queue& queue_;
  Pretence pretence_;
};

// From this size, wide vectors for most of an array are worth another launch for its ragged end.
inline constexpr int64_t kMinSplitBytes = int64_t{256} << 10;

constexpr int64_t VectorBytes(KernelId kernel) {
  return int64_t{DTypeOf(kernel.element).bytes} * kernel.width;
}

// An OR of the tensors' addresses.
inline int64_t AddressesOf(Tensors tensors) {
  int64_t addresses = 0;
  for (const Tensor& x : tensors) addresses |= Pointer(x).address();
  return addresses;
}

using GpuTable = KernelTable<GpuDevice>;

}  // namespace opkiln::gpu
