#include <cmath>

#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {
namespace {

// (..., heads, length, depth) with the last three replaced.
Dims WithMatrices(Arena& arena, Dims batch, int64_t heads, int64_t length, int64_t depth) {
  const std::span<int64_t> shape = arena.New<int64_t>(batch.rank() + 3);
  std::ranges::copy(std::array{heads, length, depth}, std::ranges::copy(batch, shape.begin()).out);
  return shape;
}

// The first item of each head of `x`, as (batch..., key heads, queries for each). `x` has the heads
// of the queries, or those of the keys, or only one.
Tensor ByHead(Arena& arena, const Tensor& x, Dims heads) {
  const int axis = x.rank() - 3;
  const std::span<int64_t> strides = arena.New<int64_t>(heads.rank());
  for (int i = 0; i <= axis; ++i) strides[i] = x.shape[i] == 1 ? 0 : x.strides[i];
  const bool is_shared = x.shape[axis] == heads[axis];
  strides.back() = is_shared ? 0 : strides[axis];
  if (!is_shared) strides[axis] *= heads.back();
  return x.View(heads, strides.data());
}

}  // namespace

Tensor Attention(Context& ctx, Tensors operands, bool causal, std::optional<double> scale,
                 DType dtype, Softmaxed softmax, double masked_score) {
  Arena& arena = ctx.arena();
  RequireFloat(dtype, "q with k and v");
  const auto require = [&](bool fits, const char* rule) {
    Require<ValueError>(fits, "q has shape ", operands[0].shape, ", k has shape ",
                        operands[1].shape, " and v has shape ", operands[2].shape, "; ", rule);
  };
  int given_rank = 0;
  for (const Tensor& x : operands.first(3)) {
    require(x.rank() >= 2, "each must be (..., heads, length, dim)");
    given_rank = std::max(given_rank, x.rank());
  }
  const int rank = std::max(given_rank, 3);
  const int axis = rank - 3;  // Of the heads.
  const Dims q = WithRank(arena, operands[0], rank).shape;
  const Dims k = WithRank(arena, operands[1], rank).shape;
  const Dims v = WithRank(arena, operands[2], rank).shape;
  require(q.back() == k.back(), "q and k must have the same last axis");
  require(k.Slice(axis, rank - 1) == v.Slice(axis, rank - 1),
          "k and v must have the same heads and length");
  require(k[axis] == q[axis] || (k[axis] > 0 && q[axis] % k[axis] == 0),
          "the heads of k must divide those of q");
  std::optional<Dims> common = BroadcastShapes(arena, q.Slice(0, axis), k.Slice(0, axis));
  if (common) common = BroadcastShapes(arena, *common, v.Slice(0, axis));
  require(common.has_value(), "the axes before the heads must broadcast");
  const Dims batch = common.value_or(q);

  const Tensor& mask = operands[3];
  const int64_t keys = k[axis + 1];
  const bool keeps = mask.dtype.scalar == ScalarType::kBool;
  if (!IsAbsent(mask)) {
    Require<TypeError>(keeps || IsFloat(mask.dtype), "mask has dtype ", mask.dtype,
                       "; it must hold bools to keep, or floats to add");
    const Dims scores =
        WithMatrices(arena, batch, q[axis], q[axis + 1], keys).From(rank - given_rank);
    Require<ValueError>(BroadcastTo(arena, mask, scores).has_value(), "mask has shape ", mask.shape,
                        ", which does not broadcast to that of the scores, ", scores);
  }
  require(q.back() > 0, "the last axis of q cannot be empty");
  const Dims shape =
      WithMatrices(arena, batch, q[axis], q[axis + 1], v.back()).From(rank - given_rank);
  if (keys == 0 || CheckedBytes(shape, dtype.bytes) == 0)
    return Fill(ctx, shape, arena.Zeros(dtype.bytes), dtype);

  const DType wide = AccumulatorOf(dtype);
  const Dims heads = WithMatrices(arena, batch, k[axis], q[axis] / k[axis], 1).Slice(0, axis + 2);
  AttentionPlan plan{.queries = q[axis + 1],
                     .keys = keys,
                     .depth = q.back(),
                     .value_depth = v.back(),
                     .heads = {},
                     .row_strides = {},
                     .mask_key_stride = 0,
                     .mask = IsAbsent(mask) ? MaskKind::kNone
                             : keeps        ? MaskKind::kKeeps
                                            : MaskKind::kAdds,
                     .causal = causal,
                     .scale = scale.value_or(1 / std::sqrt(static_cast<double>(q.back()))),
                     .softmax = softmax,
                     .masked_score = masked_score};
  const size_t count = IsAbsent(mask) ? 3 : 4;
  Tensor inputs[4];
  Tensor by_head[4];
  for (size_t i = 0; i < count; ++i) {
    const bool is_mask = i == AttentionPlan::kMask;
    // A mask that repeats along the keys is read in place too, so that it never grows.
    const bool in_place = is_mask && (keeps || (mask.dtype == wide && IsOnItemBoundaries(mask)));
    // One key that is broadcast is copied, so that memory bounds the length of the loop over keys.
    const bool repeats_a_key =
        i == AttentionPlan::kK && operands[i].strides[operands[i].rank() - 2] == 0;
    const Tensor& x = inputs[i] =
        WithRank(arena,
                 in_place        ? mask
                 : repeats_a_key ? Dense(ctx, operands[i], wide)
                                 : WithContiguousRows(ctx, operands[i], wide),
                 rank);
    const auto stride = [&](int along) {
      return x.shape[along] == 1 ? 0 : x.strides[along] / x.dtype.bytes;
    };
    by_head[i] = ByHead(arena, x, heads);
    plan.row_strides[i] = stride(axis + 1);
    if (is_mask) plan.mask_key_stride = stride(axis + 2);
  }
  plan.heads = FoldNest(arena, heads, {by_head, count});
  const Tensor out = wide == dtype ? ctx.Output(dtype, shape) : ctx.Scratch(wide, shape);
  ctx.Launch(plan, {inputs, count}, One(out));
  return wide == dtype ? out : CopyOf(ctx, out, dtype);
}

}  // namespace opkiln
