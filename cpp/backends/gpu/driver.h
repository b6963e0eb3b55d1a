// All that the GPU back end asks of SYCL or OpenCL. It is plain data and function pointers, because
// a driver may be a plugin that another compiler built. No exception crosses it.
#pragma once

#include <cstdint>

#include "core/scalar.h"

namespace opkiln::gpu {

enum class DeviceKind : uint8_t { kCpu, kGpu, kAccelerator };

struct DeviceFacts {
  char name[256];
  DeviceKind kind;
  bool has_float16;
  bool has_float64;
  int32_t compute_units;
  int32_t max_group_size;
  int32_t dlpack_id;  // As a kDLOneAPI device. Negative if buffers are handles, not addresses.
  int64_t local_bytes;
  int64_t memory_bytes;
  int64_t max_buffer_bytes;
};

// Each is the file of that name in kernels/.
enum class Body : uint8_t {
  kFill,
  kCopy,
  kTranspose,
  kJoin,
  kAddN,
  kBinary,
  kUnary,
  kSoftmaxItems,
  kSoftmaxGroups,
  kPool,
  kPoolIndices,
  kPoolGlobal,
  kDepthwise,
  kDepthwiseTiles,
  kConv,
  kConvTiles,
};
inline constexpr const char* kBodyNames[] = {"fill",           "copy",
                                             "transpose",      "join",
                                             "add_n",          "binary",
                                             "unary",          "softmax_items",
                                             "softmax_groups", "pool",
                                             "pool_indices",   "pool_global",
                                             "depthwise",      "depthwise_tiles",
                                             "conv",           "conv_tiles"};

// What a body is compiled for. Shapes are arguments, so they compile nothing.
struct KernelId {
  Body body;
  ScalarType element;
  uint8_t width = 1;        // Elements in a vector.
  bool long_index = false;  // 64 bits, not 32.
  uint8_t variant = 0;

  constexpr uint32_t Key() const {
    return static_cast<uint32_t>(body) << 24 | static_cast<uint32_t>(element) << 16 |
           uint32_t{width} << 8 | uint32_t{variant} << 1 | (long_index ? 1 : 0);
  }
};

// The selectors keep to these, which bounds how many kernels SYCL compiles ahead of time.
constexpr bool Exists(KernelId id) {
  using enum Body;
  const DType dtype = DTypeOf(id.element);
  const int variant =
      id.variant - (id.body == kDepthwiseTiles ? 1 : 0);  // That one's is its stride.
  if (variant != 0 && (variant != 1 || (id.body != kDepthwiseTiles && id.body != kJoin)))
    return false;
  if (id.body <= kJoin) {  // These move words of 1 to 16 bytes, or of 64.
    if (id.body == kTranspose && id.width == 16) return false;
    if (id.element == ScalarType::kUInt32) return id.width <= 4 || id.width == 16;
    return id.width == 1 && (id.element == ScalarType::kUInt8 || id.element == ScalarType::kUInt16);
  }
  const bool unsigned_only = id.body == kAddN;
  const bool floats_only =
      id.body == kSoftmaxItems || id.body == kSoftmaxGroups || id.body >= kDepthwise;
  if (!IsFloat(dtype) &&
      (!IsInteger(dtype) || floats_only || (unsigned_only && IsSignedInteger(dtype)))) {
    return false;
  }
  if (id.width == 1) return true;
  if (id.long_index || id.body == kPoolIndices || id.body == kConvTiles) return false;
  return id.width == 4 || (id.width == 16 && dtype.bytes < 8 && id.body != kPoolGlobal);
}

struct BufferArgument {
  void* handle;  // May be null, if the kernel does not touch it.
  int64_t offset;
};

struct KernelLaunch {
  KernelId kernel;
  const void* params;
  int32_t params_bytes;
  int32_t slot_count;
  const BufferArgument* slots;
  int64_t count;       // Of work-items, or of groups.
  bool counts_groups;  // For kernels whose items work together.
  int32_t group_size;  // A power of two. The driver lowers it to one that the kernel can have.
};

enum class Status : uint8_t { kOk, kOutOfMemory, kFailed };

// A device has one in-order queue. Calls may come from any thread, but never two `launch` calls for
// one device at once.
struct Driver {
  // Stays the first member in every version: a digest of this interface and of the kernel bodies.
  const char* fingerprint;
  // Why this thread's last call failed.
  const char* (*last_error)();

  // The facts live as long as the process. With no devices, last_error says why.
  Status (*list)(const DeviceFacts** facts, int32_t* count);
  Status (*open)(int32_t index, void** device);

  // Aligned to 64 bytes.
  Status (*allocate)(void* device, int64_t bytes, void** handle);
  void (*release)(void* device, void* handle);  // No queued work uses the buffer.
  // These two return when the bytes have been copied.
  Status (*upload)(void* device, const void* src, void* handle, int64_t bytes);
  Status (*download)(void* device, void* handle, void* dst, int64_t bytes);

  Status (*launch)(void* device, const KernelLaunch* launch);
  Status (*finish)(void* device);
};

// What a plugin exports, under this name, as `extern "C" const Driver* ()`.
inline constexpr const char* kPluginEntry = "opkiln_driver";

}  // namespace opkiln::gpu
