// The copies and conversions that many ops share.
#pragma once

#include "kernels/context.h"

namespace opkiln {

// Whether CopyInto converts with a kernel of ours, which cannot fail. Otherwise NumPy does.
bool ConvertsNatively(DType from, DType to);

// dst[...] = src, for one shape and any strides. Converts if the dtypes differ.
void CopyInto(Context& ctx, const Tensor& src, const Tensor& dst);

// A dense result that holds `x` as `dtype`.
Tensor CopyOf(Context& ctx, const Tensor& x, DType dtype);

// The result that holds `x`: in a graph `x` itself, and elsewhere a copy.
Tensor ViewOrCopy(Context& ctx, const Tensor& x, DType dtype);

// Whether arithmetic kernels can read `x` as it is.
inline bool IsReady(const Tensor& x, DType dtype) {
  return x.dtype == dtype && IsAligned(x) && IsDense(x);
}

// Whether they can read each item of `x` where it is.
inline bool IsOnItemBoundaries(const Tensor& x) {
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] != 1 && x.strides[i] % x.dtype.bytes != 0) return false;
  }
  return IsAligned(x);
}

// `x` if a kernel can read its rows where they are, and else a dense copy.
Tensor WithContiguousRows(Context& ctx, const Tensor& x, DType dtype);

// `x` if it is ready, else a copy in scratch that is.
Tensor Dense(Context& ctx, const Tensor& x, DType dtype);

}  // namespace opkiln
