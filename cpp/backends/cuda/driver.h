#pragma once

#include <string>

#include "backends/gpu/driver.h"

namespace opkiln::cuda {

// Compiled kernels are kept in `cache_folder`, unless that is empty.
const gpu::Driver& GetDriver(const std::string& cache_folder);

}  // namespace opkiln::cuda
