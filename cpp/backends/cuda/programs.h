#pragma once

#include "backends/cuda/api.h"
#include "backends/gpu/driver.h"
#include "backends/gpu/program_cache.h"

namespace opkiln::cuda {

std::string SourceFor(const gpu::KernelLaunch& launch);

// Compiles a kernel for a compute capability, such as 90, or takes it from the cache. It is loaded
// into the current context, for good.
CUfunction BuildKernel(int capability, const gpu::ProgramCache& cache,
                       const gpu::KernelLaunch& launch);

}  // namespace opkiln::cuda
