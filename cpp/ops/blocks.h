// Bounded scratch for elementwise ops whose inputs must first be converted or gathered.
#pragma once

#include <algorithm>
#include <functional>

#include "kernels/context.h"

namespace opkiln {

void StageBlocks(Context& ctx, Tensors inputs, const Tensor& out,
                 const std::function<bool(const Tensor&)>& usable,
                 const std::function<void(Tensors, const Tensor&)>& launch);

// Cuts the dense `out` into contiguous blocks, and calls launch(inputs, out) for each with the
// matching blocks of `inputs`, which have out's shape. The blocks of each input that fails
// `usable` are first copied to dense scratch of out's dtype. Scratch is reused from block to
// block, so it stays in cache and does not grow with the arrays.
template <typename Usable, typename Launch>
void ForEachBlock(Context& ctx, Tensors inputs, const Tensor& out, Usable usable, Launch launch) {
  if (std::ranges::all_of(inputs, usable)) return launch(inputs, out);
  StageBlocks(ctx, inputs, out, usable, launch);
}

}  // namespace opkiln
