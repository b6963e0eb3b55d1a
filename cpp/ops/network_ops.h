// The neural-network ops. As with the array ops, `dtype` is the result's.
#pragma once

#include "ops/op.h"

namespace opkiln {

Tensor Softmax(Context& ctx, const Tensor& x, int64_t axis, DType dtype);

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
Tensor Linear(Context& ctx, const Product& product);
// With NumPy's broadcasting.
Tensor MatMul(Context& ctx, const Product& product);

}  // namespace opkiln
