// Whether writing one host tensor can change what another holds.
#pragma once

#include "core/tensor.h"

namespace opkiln {

// Compares address ranges, so interleaved tensors count as overlapping.
bool MayOverlap(const Tensor& a, const Tensor& b);

// True if each element of `a` is the same memory as the same element of `b`.
bool IsSameView(const Tensor& a, const Tensor& b);

// True if an axis is broadcast, so that several elements are one.
bool RepeatsElements(const Tensor& x);

}  // namespace opkiln
