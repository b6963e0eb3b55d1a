// Bounded scratch for elementwise ops whose inputs must first be converted or gathered.
#pragma once

#include <functional>

#include "kernels/context.h"

namespace opkiln {

void StageBlocks(Context& ctx, Tensors inputs, const Tensor& out,
                 const std::function<std::optional<DType>(size_t)>& staged_as,
                 const std::function<void(Tensors, const Tensor&)>& launch);

// Cuts `out` into blocks, which are contiguous if it is, and calls launch(inputs, out) for each
// with the matching blocks of `inputs`, which have out's shape. If staged_as(i) gives a dtype, the
// blocks of input i are first copied to dense scratch of that dtype. Scratch is reused from block
// to block, so it stays in cache and does not grow with the arrays.
template <typename StagedAs, typename Launch>
void ForEachBlock(Context& ctx, Tensors inputs, const Tensor& out, StagedAs staged_as,
                  Launch launch) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (staged_as(i)) return StageBlocks(ctx, inputs, out, staged_as, launch);
  }
  launch(inputs, out);
}

}  // namespace opkiln
