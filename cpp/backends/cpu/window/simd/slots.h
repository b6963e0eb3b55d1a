// How the general window kernels cover a patch.
#pragma once

#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/window/rows.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

// Outputs in flight at once, whose sums hide one another's latency.
inline constexpr int kSlots = 4;

// One vector of a patch's output.
struct Slot {
  int64_t pixel;
  int64_t element;
};

// Calls body(slots, access) until the slots have covered the patch. A pixel's last vector steps
// back to overlap its neighbour, and the patch's last vector fills any slots that are left over, so
// only pixels that are shorter than a vector need partial loads and stores.
template <int64_t kStep, typename T, typename Body>
HWY_INLINE void ForEachSlots(const Patch<T>& patch, Body body) {
  const int64_t last_pixel = patch.pixels - 1;
  const int64_t last_element = patch.length - kStep;
  Slot slots[kSlots];
  if (last_element < 0) {
    for (int64_t pixel = 0; pixel <= last_pixel; pixel += kSlots) {
      HWY_UNROLL(4)
      for (int k = 0; k < kSlots; ++k) slots[k] = {HWY_MIN(pixel + k, last_pixel), 0};
      body(slots, Partial{patch.length});
    }
    return;
  }
  for (Slot next{0, 0}; next.pixel <= last_pixel;) {
    HWY_UNROLL(4)
    for (Slot& slot : slots) {
      slot = {HWY_MIN(next.pixel, last_pixel), HWY_MIN(next.element, last_element)};
      const bool ends = next.element >= last_element;
      next = {next.pixel + (ends ? 1 : 0), ends ? 0 : next.element + kStep};
    }
    body(slots, Whole{});
  }
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
