#include "backends/gpu/device.h"

#include <bit>

namespace opkiln::gpu {

// 16 bytes is a GPU's widest load, and 64 a CPU's.
KernelId GpuDevice::ForWords(Body body, int64_t sizes, int64_t reach_bytes) const {
  int bytes = 1 << std::countr_zero(static_cast<uint64_t>(sizes | 64));
  if (bytes == 32 || (bytes == 64 && (!is_cpu() || InfoOf(body).by16 == 0))) bytes = 16;
  using enum ScalarType;
  return {.body = body,
          .element = bytes == 1   ? kUInt8
                     : bytes == 2 ? kUInt16
                                  : kUInt32,
          .width = static_cast<uint8_t>(std::max(bytes / 4, 1)),
          .long_index = NeedsLongIndex(reach_bytes / bytes)};
}

KernelId GpuDevice::ForElements(Body body, DType dtype, int64_t lengths, int64_t addresses,
                                int64_t reach) const {
  KernelId kernel{.body = body,
                  .element = dtype.scalar,
                  .long_index = NeedsLongIndex(reach),
                  .variant = InfoOf(body).first_variant};
  for (const uint8_t width : {uint8_t{16}, uint8_t{4}}) {
    kernel.width = width;
    const bool suits = is_cpu() || width == 4 || dtype.bytes == 1;
    if (suits && Exists(kernel) && lengths % width == 0 && addresses % VectorBytes(kernel) == 0)
      return kernel;
  }
  kernel.width = 1;
  return kernel;
}

KernelId GpuDevice::ForRuns(Body body, DType dtype, int64_t length, int64_t strides,
                            int64_t addresses, int64_t reach) const {
  const KernelId widest = ForElements(body, dtype, 0, 0, reach);
  if (widest.width == 16 && dtype.bytes > 1 && length >= 16) return widest;
  return ForElements(body, dtype, length | strides, addresses, reach);
}

void GpuDevice::Launch(KernelLaunch launch, std::span<const Pointer> slots) const {
  BufferArgument arguments[kMaxPieces + 2];
  for (size_t i = 0; i < slots.size(); ++i) {
    arguments[i] = slots[i].memory == nullptr
                       ? BufferArgument{}
                       : BufferArgument{slots[i].memory->handle, slots[i].offset};
  }
  launch.slots = arguments;
  launch.slot_count = static_cast<int32_t>(slots.size());
  launch.group_size = std::min(
      launch.group_size, static_cast<int32_t>(std::bit_floor<uint32_t>(facts_.max_group_size)));
  queue_.Launch(launch);
}

}  // namespace opkiln::gpu
