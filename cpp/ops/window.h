// Window geometry from the arguments that pools and convolutions share.
#pragma once

#include <array>

#include "core/tensor.h"
#include "kernels/window.h"

namespace opkiln {

using Pair = std::array<int64_t, 2>;  // Height, width.

struct Padding {
  bool same = false;
  Pair before = {0, 0};
  Pair after = {0, 0};
};

struct Sliding {
  Pair stride;
  Pair dilation;
  Padding padding;
  bool ceil_mode = false;
};

void RequireImages(const Tensor& x);

// `what` names the window in messages.
Window MakeWindow(const Tensor& x, Pair size, const char* what, const Sliding& sliding);

void RequireInputInEachWindow(const Window& window);

// Turns images of one column into images of one row, which are the same in memory and fill the
// kernels' runs of pixels.
Window ForKernels(Window window);

Dims OutputShape(Arena& arena, const Window& window, int64_t channels);

}  // namespace opkiln
