// Sliding windows, taken one tap at a time.
#pragma once

#include <string>
#include <vector>

#include "arrays.h"
#include "ops/window.h"

namespace opkiln::test {

struct Geometry {
  Pair image;
  Pair size;
  Sliding sliding;

  Ints Shape(int64_t batch, int64_t channels) const {
    return {batch, image[0], image[1], channels};
  }

  Window Over(const Array& x) const { return MakeWindow(x.At(nullptr), size, "window", sliding); }

  std::string Name() const {
    const auto pair = [](const Pair& p) { return Dims(p.data(), 2); };
    return Join(", window ", pair(size), ", stride ", pair(sliding.stride), ", dilation ",
                pair(sliding.dilation));
  }
};

inline constexpr Padding kSamePadding{.same = true};

// One window of one image.
struct Footprint {
  struct Tap {
    int64_t index;     // Within the window, in row-major order.
    int64_t position;  // y * width + x.
  };

  int64_t first_pixel;    // Of the image, within the batch.
  std::vector<Tap> taps;  // Those that read the input.
  int64_t padded_count;   // Of those that read the input or its padding.
};

// One per pixel of the output.
inline std::vector<Footprint> FootprintsOf(const Window& window) {
  const WindowAxis& rows = window.rows;
  const WindowAxis& columns = window.columns;
  std::vector<Footprint> footprints(window.batch * rows.output * columns.output);
  for (int64_t i = 0; Footprint& footprint : footprints) {
    footprint.first_pixel = i / (rows.output * columns.output) * rows.input * columns.input;
    const int64_t top = i / columns.output % rows.output * rows.stride - rows.before;
    const int64_t left = i % columns.output * columns.stride - columns.before;
    for (int64_t tap = 0; tap < rows.size * columns.size; ++tap) {
      const int64_t y = top + tap / columns.size * rows.dilation;
      const int64_t x = left + tap % columns.size * columns.dilation;
      if (y < rows.input + rows.after && x < columns.input + columns.after)
        ++footprint.padded_count;
      if (y >= 0 && y < rows.input && x >= 0 && x < columns.input)
        footprint.taps.push_back({tap, y * columns.input + x});
    }
    ++i;
  }
  return footprints;
}

}  // namespace opkiln::test
