// A window that slides over dense NHWC images, and the kernels that use one.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/dims.h"
#include "kernels/epilogue.h"

namespace opkiln {

struct Range {
  int64_t first;
  int64_t last;

  int64_t size() const { return last - first; }
};

// Tap t of output o reads the cell Start(o) + t * dilation, or padding if there is no such cell.
struct WindowAxis {
  int64_t input;
  int64_t output;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;  // The padding.
  int64_t after;

  int64_t extent() const { return (size - 1) * dilation + 1; }
  int64_t Start(int64_t o) const { return o * stride - before; }
  bool IsPointwise() const { return size == 1 && stride == 1 && before == 0 && input == output; }

  // The taps of output `o` that read the input.
  Range Taps(int64_t o) const {
    const int64_t start = Start(o);
    const int64_t first = std::min(TapsWithin(-start), size);
    return {first, std::clamp(TapsWithin(input - start), first, size)};
  }

  // How many taps of output `o` read the input or its padding.
  int64_t PaddedTaps(int64_t o) const {
    return std::min(TapsWithin(input + after - Start(o)), size);
  }

  // The outputs whose windows reach at most `slack` cells past each end of the input.
  Range Interior(int64_t slack = 0) const {
    const int64_t first = std::clamp<int64_t>(CeilDiv(before - slack, stride), 0, output);
    const int64_t room = input + slack + before - extent();
    return {first, room < 0 ? first : std::clamp(room / stride + 1, first, output)};
  }

 private:
  int64_t TapsWithin(int64_t cells) const {
    if (cells <= 0) return 0;
    return dilation == 1 ? cells : CeilDiv(cells, dilation);
  }
};

struct Window {
  int64_t batch;
  WindowAxis rows;
  WindowAxis columns;
  int64_t channels;  // Of the input.

  // The most cells of the input that a window holds.
  int64_t MostTaps() const {
    return std::min(rows.size, rows.input) * std::min(columns.size, columns.input);
  }
  // Whether there is one window, which holds the whole image.
  bool IsGlobal() const {
    return rows.output == 1 && columns.output == 1 && rows.Taps(0).size() == rows.input &&
           columns.Taps(0).size() == columns.input;
  }
};

// One row of pixels, each with a window of its own cell: the rows of a matrix.
inline Window RowsAsPixels(int64_t m, int64_t lda) {
  const auto pointwise = [](int64_t length) {
    return WindowAxis{.input = length,
                      .output = length,
                      .size = 1,
                      .stride = 1,
                      .dilation = 1,
                      .before = 0,
                      .after = 0};
  };
  return {.batch = 1, .rows = pointwise(1), .columns = pointwise(m), .channels = lda};
}

enum class PoolKind : uint8_t {
  kMax,             // The first maximum in row-major order; NaN beats all.
  kMaxAndIndices,   // A second, int64 output gets y * width + x.
  kAverage,         // Over the cells of the input.
  kAverageWithPad,  // Over the cells of the input and of its padding.
};

// Every window holds a cell of the input.
struct PoolPlan {
  static constexpr const char* kName = "pool";
  Window window;
  PoolKind kind;

  bool is_average() const {
    return kind == PoolKind::kAverage || kind == PoolKind::kAverageWithPad;
  }
};

// The inputs are the images, dense weights [rows, columns, channels, multiplier], and optionally a
// bias. A sum starts from the bias and adds its taps in row-major order, skipping the padding.
struct DepthwisePlan {
  static constexpr const char* kName = "depthwise";
  Window window;
  int64_t multiplier;
  Activation activation;
};

// The inputs are the images, dense weights [rows, columns, channels / groups, filters], and then
// those of the epilogue. The padding counts as zeros in the sums.
struct ConvPlan {
  static constexpr const char* kName = "conv";
  Window window;
  int64_t groups;
  int64_t filters;
  Epilogue epilogue;
  WeightFacts weights = {};
  int64_t ldc = 0;  // As in a MatMulPlan, from pixel to pixel.

  int64_t pixels() const { return window.batch * window.rows.output * window.columns.output; }
  int64_t pixel_step() const { return ldc > 0 ? ldc : filters; }
  int64_t group_channels() const { return window.channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  // The terms of one sum.
  int64_t depth() const { return window.rows.size * window.columns.size * group_channels(); }
};

}  // namespace opkiln
