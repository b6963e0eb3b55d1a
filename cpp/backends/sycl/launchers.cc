// Instantiates every kernel that the selectors can ask for.
#include "backends/sycl/launchers.h"

#include <cstring>

#include "backends/sycl/functors.h"
#include "kernels/types.h"

namespace opkiln::gpu {
namespace {

template <typename Kernel>
size_t MaxGroupSize(const sycl::queue& queue) {
  return sycl::ext::oneapi::get_kernel_info<Kernel,
                                            sycl::info::kernel_device_specific::work_group_size>(
      queue);
}

template <typename Kernel>
void Submit(sycl::queue& queue, const KernelLaunch& launch, sycl::nd_range<1> range) {
  Kernel kernel;
  std::memcpy(&kernel.p, launch.params, sizeof(kernel.p));
  for (size_t i = 0; i < std::size(kernel.slots); ++i) {
    kernel.slots[i] = static_cast<char*>(launch.slots[i].handle) + launch.slots[i].offset;
  }
  sycl::ext::oneapi::experimental::nd_launch(queue, range, kernel);  // It makes no event.
}

template <Body kBody, typename Element, int kWidth, typename Index, int kVariant>
void AddOne(Launchers& launchers) {
  constexpr auto kElement = kScalarTypeOf<Element>;
  constexpr KernelId kId{kBody, kElement, kWidth, sizeof(Index) == 8, kVariant};
  if constexpr (Exists(kId)) {
    using Kernel = Functor<kBody, Element, kWidth, Index, kVariant>;
    launchers[kId.Key()] = {MaxGroupSize<Kernel>, Submit<Kernel>};
  }
}

template <Body kBody, typename Element, int kWidth, int... kVariants>
void AddVariants(Launchers& launchers) {
  (AddOne<kBody, Element, kWidth, int32_t, kVariants>(launchers), ...);
  (AddOne<kBody, Element, kWidth, int64_t, kVariants>(launchers), ...);
}

template <Body kBody, typename Element, int... kWidths>
void AddWidths(Launchers& launchers) {
  (AddVariants<kBody, Element, kWidths, 0, 1, 2>(launchers), ...);
}

template <Body kBody, typename... Elements>
void AddBody(Launchers& launchers, Types<Elements...>) {
  if constexpr (static_cast<int>(kBody) % 2 == OPKILN_PART) {
    (AddWidths<kBody, Elements, 1, 2, 4, 16>(launchers), ...);
  }
}

}  // namespace

template <>
void AddLaunchers<OPKILN_PART>(Launchers& launchers) {
  [&]<size_t... kIndices>(std::index_sequence<kIndices...>) {
    (AddBody<static_cast<Body>(kIndices)>(launchers, kIntegerTypes + kFloatTypes), ...);
  }(std::make_index_sequence<std::size(kBodies)>());
}

}  // namespace opkiln::gpu
