// The neural-network ops. As with the array ops, `dtype` is the result's.
#pragma once

#include <optional>
#include <span>

#include "kernels/context.h"
#include "ops/window.h"

namespace opkiln {

Tensor Binary(Context& ctx, BinaryOp op, const Tensor& a, const Tensor& b, DType dtype);

void RequireFloatForSlopes(DType dtype, std::span<const double> slopes);

// Bounds have the type `dtype`. There is one slope, or one per index of the last axis.
Tensor Relu(Context& ctx, const Tensor& x, std::span<const double> slopes,
            std::optional<Scalar> high, DType dtype);
Tensor Clip(Context& ctx, const Tensor& x, std::optional<Scalar> low, std::optional<Scalar> high,
            DType dtype);
// With bounds that broadcast. One of them may be null.
Tensor ClipByArrays(Context& ctx, const Tensor& x, const Tensor* low, const Tensor* high,
                    DType dtype);

// `op` is one of those that take no bounds. Only the hard sigmoid reads `slope` and `offset`.
Tensor Curve(Context& ctx, UnaryOp op, const Tensor& x, double slope, double offset, DType dtype);

Tensor AddPadded(Context& ctx, Tensors arrays, std::optional<int64_t> channels, DType dtype);

Tensor Softmax(Context& ctx, const Tensor& x, int64_t axis, DType dtype);

// The indices, if `kind` asks for them, are the second Output.
Tensor Pool(Context& ctx, const Tensor& x, PoolKind kind, Pair size, const Sliding& sliding,
            DType dtype);

// The operands are the images, the weights and optionally the bias.
Tensor DepthwiseConv(Context& ctx, Tensors operands, const Sliding& sliding, Activation activation,
                     DType dtype);
Tensor Conv(Context& ctx, Tensors operands, const Sliding& sliding, int64_t groups,
            Activation activation, DType dtype);
Tensor Linear(Context& ctx, Tensors operands, Activation activation, DType dtype);

}  // namespace opkiln
