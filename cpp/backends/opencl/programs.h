// From a kernel body to an OpenCL kernel.
#pragma once

#include "backends/opencl/discovery.h"
#include "backends/opencl/program_cache.h"

namespace opkiln::opencl {

// A failed build throws a CallError that holds the log.
cl_kernel BuildKernel(cl_context context, const FoundDevice& device, const ProgramCache& cache,
                      gpu::KernelId kernel, int slot_count);

}  // namespace opkiln::opencl
