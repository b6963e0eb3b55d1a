// From a kernel body to an OpenCL kernel.
#pragma once

#include "backends/gpu/program_cache.h"
#include "backends/opencl/discovery.h"

namespace opkiln::opencl {

std::string SourceFor(const gpu::KernelLaunch& launch);

// A failed build throws a CallError that holds the log.
cl_kernel BuildKernel(cl_context context, const FoundDevice& device, const gpu::ProgramCache& cache,
                      const gpu::KernelLaunch& launch);

}  // namespace opkiln::opencl
