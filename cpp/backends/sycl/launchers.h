#pragma once

#include <sycl/sycl.hpp>
#include <unordered_map>

#include "backends/gpu/driver.h"

namespace opkiln::gpu {

struct Launcher {
  size_t (*max_group_size)(const sycl::queue& queue);
  void (*submit)(sycl::queue& queue, const KernelLaunch& launch, sycl::nd_range<1> range);
};

using Launchers = std::unordered_map<uint32_t, Launcher>;  // By KernelId::Key.

// launchers.cc is compiled once for each part, so that a build uses more than one core.
template <int kPart>
void AddLaunchers(Launchers& launchers);

}  // namespace opkiln::gpu
