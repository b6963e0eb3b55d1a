// Which OpenCL devices there are, and what each can do.
#pragma once

#include <string>
#include <vector>

#include "backends/gpu/driver.h"
#include "backends/opencl/api.h"

namespace opkiln::opencl {

struct FoundDevice {
  cl_platform_id platform;
  cl_device_id id;
  std::string identity;  // All that a compiled program depends on, besides its source and options.
  bool divides_exactly;
  gpu::DeviceFacts facts;
};

// Every usable device of every platform. If there is none, it throws why.
std::vector<FoundDevice> FindDevices();

}  // namespace opkiln::opencl
