// All that the GPU back end asks of SYCL or OpenCL. It is plain data and function pointers, because
// a driver may be a plugin that another compiler built. No exception crosses it.
#pragma once

#include <cstdint>

#include "core/scalar.h"
#include "kernels/reduce.h"
#include "kernels/types.h"

namespace opkiln::gpu {

enum class DeviceKind : uint8_t { kCpu, kGpu, kAccelerator };

struct DeviceFacts {
  char name[256];
  DeviceKind kind;
  bool has_float16;
  bool has_float64;
  int32_t compute_units;
  int32_t max_group_size;
  int32_t dlpack_id;  // Negative if buffers are handles, not addresses.
  int64_t local_bytes;
  int64_t memory_bytes;
  int64_t max_buffer_bytes;
  int32_t dlpack_type = 14;    // kDLOneAPI
  bool is_integrated = false;  // It shares the host's memory.
};

enum class Body : uint8_t {
#define BODY(Name, ...) k##Name,
#include "backends/gpu/bodies.def"
#undef BODY
};

inline constexpr TypeSet kBytes = SetOf(ScalarType::kInt8, ScalarType::kUInt8);
inline constexpr TypeSet kWord32 = SetOf(ScalarType::kUInt32);
inline constexpr TypeSet kWords = SetFrom(ScalarType::kUInt8, ScalarType::kUInt32);
inline constexpr TypeSet kLongWords = SetFrom(ScalarType::kUInt32, ScalarType::kUInt64);
inline constexpr TypeSet kIndexTypes =
    SetOf(ScalarType::kInt32, ScalarType::kInt64, ScalarType::kUInt64);
// A signed sum has the bits of the unsigned one.
inline constexpr TypeSet kWrappingTypes = SetFrom(ScalarType::kUInt8, ScalarType::kFloat64);
// The kernel for float32 serves bfloat16 too. The one for float16 serves all three.
inline constexpr TypeSet kMapTypes = kReals & ~SetOf(ScalarType::kBFloat16);

// The types of which 16 fit a cache line.
constexpr TypeSet Narrow(TypeSet types) {
  return types & ~SetOf(ScalarType::kInt64, ScalarType::kUInt64, ScalarType::kFloat64);
}

// A row of bodies.def.
struct BodyInfo {
  const char* name;
  TypeSet by1;
  TypeSet by2;
  TypeSet by4;
  TypeSet by16;
  bool long_vectors;
  uint8_t first_variant;
  uint8_t last_variant;
};

inline constexpr BodyInfo kBodies[] = {
#define BODY(Name, name, ...) {#name, __VA_ARGS__},
#include "backends/gpu/bodies.def"
#undef BODY
};

constexpr const BodyInfo& InfoOf(Body body) { return kBodies[static_cast<int>(body)]; }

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

constexpr bool Exists(KernelId id) {
  const BodyInfo& body = InfoOf(id.body);
  const TypeSet types = id.width == 1    ? body.by1
                        : id.width == 2  ? body.by2
                        : id.width == 4  ? body.by4
                        : id.width == 16 ? body.by16
                                         : 0;
  return Holds(types, id.element) && (id.width == 1 || !id.long_index || body.long_vectors) &&
         id.variant >= body.first_variant && id.variant <= body.last_variant;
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
  // Waits for other libraries' queues on the device too. Null if the driver cannot.
  Status (*finish_all)(void* device) = nullptr;
};

// What a plugin exports, under this name, as `extern "C" const Driver* ()`.
inline constexpr const char* kPluginEntry = "opkiln_driver";

}  // namespace opkiln::gpu
