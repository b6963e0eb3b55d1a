// The neural-network ops. As with the array ops, `dtype` is the result's.
#pragma once

#include "ops/op.h"

namespace opkiln {

Tensor Softmax(Context& ctx, const Tensor& x, int64_t axis, DType dtype);

Tensor LogSoftmax(Context& ctx, const Tensor& x, int64_t axis, DType dtype);
// Over the last axis. The operands are x, and perhaps a weight and a bias, which may be absent.
Tensor Normalize(Context& ctx, Normalization kind, Tensors operands, double epsilon, DType dtype);
// The operands are q, k, v and a mask, which may be absent.
Tensor Attention(Context& ctx, Tensors operands, bool causal, std::optional<double> scale,
                 DType dtype, Softmaxed softmax = Softmaxed::kLenient,
                 double masked_score = AttentionPlan().masked_score);

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };
struct Resizing {
  Interpolation method;
  bool antialias;
  bool align_corners;
};
Tensor Resize(Context& ctx, const Tensor& x, Pair size, const Resizing& how, DType dtype);

// The values and, if `kind` asks for them, the indices.
Tensors Pool(Context& ctx, const Tensor& x, PoolKind kind, Pair size, const Sliding& sliding,
             DType dtype);

// A product's operands are its two factors and optionally a bias. `followers` may be null.
struct Product {
  Tensors operands;
  DType dtype;
  Activation activation = Activation::kNone;
  Followers* followers = nullptr;
};

Tensor DepthwiseConv(Context& ctx, const Product& product, const Sliding& sliding);
Tensor Conv(Context& ctx, const Product& product, const Sliding& sliding, int64_t groups);
// The padding is cropped from the result.
Tensor ConvTranspose(Context& ctx, const Product& product, const Sliding& sliding,
                     Pair output_padding, int64_t groups);
Tensor Linear(Context& ctx, const Product& product);
// With NumPy's broadcasting.
Tensor MatMul(Context& ctx, const Product& product);

}  // namespace opkiln
