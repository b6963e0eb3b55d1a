#include "backends/opencl/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

namespace opkiln::opencl {
namespace {

// Of a list, the first item.
template <typename T>
T Info(cl_device_id device, cl_uint name) {
  const std::string bytes = QueryBytes("clGetDeviceInfo", [&](auto... result) {
    return Cl().clGetDeviceInfo(device, name, result...);
  });
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof(T), bytes.size()));
  return value;
}

std::string Text(cl_device_id device, cl_uint name) {
  return QueryText("clGetDeviceInfo",
                   [&](auto... result) { return Cl().clGetDeviceInfo(device, name, result...); });
}

std::string Text(cl_platform_id platform, cl_uint name) {
  return QueryText("clGetPlatformInfo", [&](auto... result) {
    return Cl().clGetPlatformInfo(platform, name, result...);
  });
}

// Why the kernels cannot run on the device, or null.
const char* Unfitness(cl_device_id device) {
  const std::string version = Text(device, CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1"))
    return "is older than OpenCL 1.2";
  if (Info<cl_uint>(device, CL_DEVICE_AVAILABLE) == 0) return "is not available";
  if (Info<cl_uint>(device, CL_DEVICE_COMPILER_AVAILABLE) == 0) return "has no compiler";
  if (Info<cl_uint>(device, CL_DEVICE_ENDIAN_LITTLE) == 0) return "is big-endian";
  if (Info<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) < 1024)
    return "takes less than 1024 bytes of kernel arguments";
  if (Info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE) < 4096)
    return "has less than 4 KiB of local memory";
  if (Info<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) < 512)
    return "aligns buffers to less than 64 bytes";
  const bool has_longs =
      Text(device, CL_DEVICE_PROFILE) == "FULL_PROFILE" ||
      Text(device, CL_DEVICE_EXTENSIONS).find("cles_khr_int64") != std::string::npos;
  return has_longs ? nullptr : "has no 64-bit integers";
}

FoundDevice Describe(cl_platform_id platform, cl_device_id device) {
  const std::string name = Text(device, CL_DEVICE_NAME);
  const auto type = Info<cl_ulong>(device, CL_DEVICE_TYPE);
  const auto single = Info<cl_ulong>(device, CL_DEVICE_SINGLE_FP_CONFIG);
  const auto size = [&](cl_uint query) {
    return static_cast<int64_t>(
        std::min<cl_ulong>(Info<cl_ulong>(device, query), cl_ulong{1} << 60));
  };
  using enum gpu::DeviceKind;
  gpu::DeviceFacts facts{
      .name = {},
      .kind = (type & CL_DEVICE_TYPE_GPU) != 0   ? kGpu
              : (type & CL_DEVICE_TYPE_CPU) != 0 ? kCpu
                                                 : kAccelerator,
      .has_float16 = true,
      .has_float64 = Info<cl_ulong>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
      .compute_units = static_cast<int32_t>(Info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .max_group_size =
          static_cast<int32_t>(std::min({size(CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                         size(CL_DEVICE_MAX_WORK_ITEM_SIZES), int64_t{1} << 20})),
      .dlpack_id = -1,
      .local_bytes = size(CL_DEVICE_LOCAL_MEM_SIZE),
      .memory_bytes = size(CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_buffer_bytes = size(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .is_integrated = Info<cl_uint>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0};
  name.copy(facts.name, sizeof(facts.name) - 1);
  if (Info<cl_uint>(device, CL_DEVICE_ADDRESS_BITS) <
      64) {  // A launch may have an item for each byte.
    facts.max_buffer_bytes = std::min(facts.max_buffer_bytes, int64_t{1} << 31);
  }
  return {platform, device,
          Join(Text(platform, CL_PLATFORM_NAME), "\n", Text(platform, CL_PLATFORM_VERSION), "\n",
               name, "\n", Text(device, CL_DEVICE_VERSION), "\n", Text(device, CL_DRIVER_VERSION)),
          (single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0, facts};
}

// A driver that is installed may still be hidden from the loader.
const char* Remedy() {
  const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
  if (exists("/dev/nvidiactl") && !exists("/etc/OpenCL/vendors/nvidia.icd"))
    return "; for the NVIDIA GPU, use \"cuda\", or put libnvidia-opencl.so.1 in "
           "/etc/OpenCL/vendors/nvidia.icd";
  const char* given = std::getenv("OCL_ICD_VENDORS");  // NOLINT(concurrency-mt-unsafe)
  const std::string mesa = Join(given != nullptr ? given : "/etc/OpenCL/vendors", "/rusticl.icd");
  if (exists(mesa.c_str()) &&
      std::getenv("RUSTICL_ENABLE") == nullptr)  // NOLINT(concurrency-mt-unsafe)
    return "; Mesa shows a GPU only if RUSTICL_ENABLE names its driver, such as radeonsi or iris";
  return "; install your GPU's OpenCL driver, or the package pocl-opencl-icd for the CPU";
}

// Having none is an error code to OpenCL.
template <typename Id, typename Query>
std::vector<Id> ListIds(Query query) {
  cl_uint count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  if (query(count, ids.data(), nullptr) != CL_SUCCESS) return {};
  return ids;
}

}  // namespace

std::vector<FoundDevice> FindDevices() {
  const std::vector<cl_platform_id> platforms = ListIds<cl_platform_id>(Cl().clGetPlatformIDs);
  Require<DeviceError>(!platforms.empty(), "no OpenCL platform", Remedy());

  // Loaders list platforms in different orders, and an id should mean one device in every process.
  std::multimap<std::pair<bool, std::string>, FoundDevice> found;
  std::string left_out;
  for (cl_platform_id platform : platforms) {
    const auto query = [&](auto... result) {
      return Cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, result...);
    };
    for (cl_device_id device : ListIds<cl_device_id>(query)) {
      try {
        if (const char* unfitness = Unfitness(device)) {
          left_out += Join("; ", Text(device, CL_DEVICE_NAME), " ", unfitness);
        } else {
          const FoundDevice usable = Describe(platform, device);
          found.emplace(std::pair(usable.facts.kind != gpu::DeviceKind::kGpu, usable.identity),
                        usable);
        }
      } catch (const CallError& error) {  // One broken driver must not hide the others.
        left_out += Join("; ", error.what());
      }
    }
  }
  Require<DeviceError>(!found.empty(), "no usable OpenCL device", left_out, Remedy());
  std::vector<FoundDevice> ordered;
  ordered.reserve(found.size());
  for (const auto& [rank, device] : found) ordered.push_back(device);
  return ordered;
}

}  // namespace opkiln::opencl
