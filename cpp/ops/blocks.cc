#include "ops/blocks.h"

#include <algorithm>
#include <memory>

#include "core/fold.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

constexpr int64_t kStagedBytes = int64_t{2} << 20;    // For all inputs together.
constexpr int64_t kMinBlockBytes = int64_t{1} << 10;  // Per input: pays for its launch.

}  // namespace

void StageBlocks(Context& ctx, Tensors inputs, const Tensor& out,
                 const std::function<std::optional<DType>(size_t)>& staged_as,
                 const std::function<void(Tensors, const Tensor&)>& launch) {
  Arena& arena = ctx.arena();
  const std::span<std::optional<DType>> staged = arena.New<std::optional<DType>>(inputs.size());
  int64_t staged_count = 0;
  int64_t item_bytes = 1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<DType> dtype = *std::construct_at(&staged[i], staged_as(i));
    if (!dtype) continue;
    ++staged_count;
    item_bytes = std::max<int64_t>(item_bytes, dtype->bytes);
  }

  // A block is `step` indices of `axis`, and all of the later axes.
  const int64_t limit = std::max(kStagedBytes / staged_count, kMinBlockBytes) / item_bytes;
  int axis = 0;
  while (axis + 1 < out.rank() && out.shape.From(axis + 1).Product() > limit) ++axis;
  const bool scalar = out.rank() == 0;
  const int64_t length = scalar ? 1 : out.shape[axis];
  const int64_t inner = scalar ? 1 : out.shape.From(axis + 1).Product();
  const int64_t step = std::min(length, limit / inner);

  // Each input's scratch starts on a cache line.
  const int64_t scratch_shape[] = {staged_count, RoundUp(step * inner * item_bytes, 64) / 8};
  const Tensor scratch = ctx.Scratch(DTypeOf(ScalarType::kUInt64), scratch_shape);
  const std::span<int64_t> shape = arena.Copy(out.shape.From(axis).span());
  const std::span<Tensor> blocks = arena.New<Tensor>(inputs.size());

  const int64_t outer = out.shape.Slice(0, axis).Product();
  for (int64_t line = 0; line < outer; ++line) {
    for (int64_t start = 0; start < length; start += step) {
      const Arena::Scope plans(arena);
      if (!scalar) shape[0] = std::min(step, length - start);
      const auto block_of = [&](const Tensor& x) {
        int64_t offset = scalar ? 0 : start * x.strides[axis];
        int64_t rest = line;
        for (int i = axis - 1; i >= 0; --i) {
          offset += rest % out.shape[i] * x.strides[i];
          rest /= out.shape[i];
        }
        return x.View(shape, x.strides + axis, offset);
      };
      const Tensor out_block = block_of(out);
      for (size_t i = 0, slot = 0; i < inputs.size(); ++i) {
        blocks[i] = block_of(inputs[i]);
        const std::optional<DType> dtype = staged[i];
        if (!dtype) continue;
        Tensor copy = scratch.View(shape, DenseStrides(arena, shape, dtype->bytes),
                                   static_cast<int64_t>(slot++) * scratch.strides[0]);
        copy.dtype = *dtype;
        CopyInto(ctx, blocks[i], copy);
        blocks[i] = copy;
      }
      launch(blocks, out_block);
    }
  }
}

}  // namespace opkiln
