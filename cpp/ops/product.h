// What convolutions and matrix products share: the epilogue, and the launch of a matrix product.
#pragma once

#include "ops/network_ops.h"

namespace opkiln {

void RequireBias(const Product& product, int64_t columns);

// A product's epilogue, and the inputs of its launch. The caller sets the first two.
struct ProductInputs {
  // It takes over the followers that the epilogue can do with the same bits. `out` is the result.
  ProductInputs(Context& ctx, const Product& product, const Tensor& out, bool takes_addends = true);

  Tensors all() const { return {tensors, count}; }

  Epilogue epilogue;
  Tensor tensors[4];
  size_t count = 2;
};

// Multiplies each row of `x`, along its last axis, by `matrix`. Both have any layout and dtype.
// `out` is dense and not empty. If `x` is empty, every sum is zero.
void MultiplyRows(Context& ctx, const Tensor& x, const Tensor& matrix, ProductInputs& inputs,
                  const Tensor& out);

// The same as Conv, for operands that are known to fit. `out` is dense and not empty.
void ConvInto(Context& ctx, const Product& product, const Sliding& sliding, int64_t groups,
              const Tensor& out);

}  // namespace opkiln
