// What the float and the integer convolutions share.
#pragma once

#include "ops/op.h"

namespace opkiln::onnx {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

constexpr bool IsSame(AutoPad mode) {
  return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower;
}

// A convolution's attrs are (kernel_shape, strides, dilations, pads, auto_pad, group, border).
inline constexpr size_t kGroupsAttr = 5;
inline constexpr size_t kBorderAttr = 6;

// The kernels take NHWC images. A 1-D signal is an image of one row.
Tensor ToImages(Arena& arena, const Tensor& x);
Tensor FromImages(Arena& arena, const Tensor& images, int rank);

// A convolution as the kernels take it.
struct Convolution {
  Tensor images;
  Tensor weights;  // [rows, columns, channels / groups, filters]
  Sliding sliding;
  int64_t groups;
};

Convolution ConvolutionOf(Arena& arena, const Tensor& x, const Tensor& weights, Attrs attrs);

}  // namespace opkiln::onnx
