#include <algorithm>

#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// The type that the kernel reads them as.
ScalarType IndexTypeOf(const Tensor& indices) {
  using enum ScalarType;
  const ScalarType given = indices.dtype.scalar;
  Require<TypeError>(IsInteger(indices.dtype), "indices has dtype ", indices.dtype,
                     "; it must hold integers");
  return given == kInt32 || given == kUInt64 ? given : kInt64;
}

// In a graph, known indices that are in range need no check, for which a device would have to wait.
Tensor CheckedAhead(Context& ctx, GatherPlan& plan, const Tensor& indices) {
  constexpr int64_t kMaxIndices = 1 << 16;
  const bool may_be_known =
      ctx.allows_views() && plan.index_type == ScalarType::kInt64 && indices.size() <= kMaxIndices;
  const auto* known = reinterpret_cast<const int64_t*>(may_be_known ? ctx.Peek(indices) : nullptr);
  if (known == nullptr) return indices;
  const auto [least, most] = std::ranges::minmax(std::span(known, indices.size()));
  if (least < -plan.length || most >= plan.length) return indices;
  plan.checks_indices = false;
  if (least >= 0) return indices;
  return ctx.Literal(indices.dtype, indices.shape, [&](std::byte* items) {
    std::transform(known, known + indices.size(), reinterpret_cast<int64_t*>(items),
                   [&](int64_t index) { return index < 0 ? index + plan.length : index; });
  });
}

void LaunchGather(Context& ctx, GatherPlan plan, const Tensor& x, const Tensor& indices,
                  const Tensor& out) {
  const bool is_movable = x.dtype == out.dtype && IsDense(x);
  const Tensor inputs[] = {is_movable ? x : Dense(ctx, x, out.dtype),
                           CheckedAhead(ctx, plan, Dense(ctx, indices, DTypeOf(plan.index_type)))};
  ctx.Launch(plan, inputs, One(out));
}

}  // namespace

Tensor Take(Context& ctx, const Tensor& x, const Tensor& indices, std::optional<int64_t> axis,
            DType dtype) {
  const ScalarType index_type = IndexTypeOf(indices);
  const int64_t size[] = {x.size()};
  const Dims table = axis ? x.shape : Dims(size);
  const int dim = NormalizeAxis(axis.value_or(0), table.rank());
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(table.rank() - 1 + indices.rank());
  auto next = shape.begin();
  for (const Dims part : {table.Slice(0, dim), indices.shape, table.From(dim + 1)})
    next = std::ranges::copy(part, next).out;

  const Tensor out = ctx.Output(dtype, shape);
  if (indices.size() == 0) return out;
  const GatherPlan plan{.outer = table.Slice(0, dim).Product(),
                        .length = table[dim],
                        .run_bytes = table.From(dim + 1).Product() * dtype.bytes,
                        .count = indices.size(),
                        .index_type = index_type};
  LaunchGather(ctx, plan, x, indices, out);
  return out;
}

Tensor TakeAlongAxis(Context& ctx, const Tensor& x, const Tensor& indices,
                     std::optional<int64_t> axis, DType dtype) {
  Arena& arena = ctx.arena();
  const ScalarType index_type = IndexTypeOf(indices);
  const auto require = [&](bool fits, const char* rule) {
    Require<ValueError>(fits, "x has shape ", x.shape, " and indices has shape ", indices.shape,
                        "; ", rule);
  };
  if (!axis) {
    require(indices.rank() == 1, "without an axis, indices must have one");
    return Take(ctx, x, indices, axis, dtype);
  }
  const int dim = NormalizeAxis(*axis, x.rank());
  require(indices.rank() == x.rank(), "their ranks must be equal");
  const std::span<int64_t> table = arena.Copy(x.shape.span());
  table[dim] = indices.shape[dim];
  const std::optional<Dims> common = BroadcastShapes(arena, table, indices.shape);
  require(common.has_value(), "they must broadcast along the other axes");
  const Dims shape = arena.Copy(common.value_or(table).span());
  const Tensor out = ctx.Output(dtype, shape);
  if (out.size() == 0) return out;

  // A table that all the leading indices share is not copied for each.
  const bool is_shared = x.shape.Slice(0, dim).Product() == 1;
  for (int i = 0; i < x.rank(); ++i)
    table[i] = i == dim || (i < dim && is_shared) ? x.shape[i] : shape[i];
  const int64_t outer = Dims(table).Slice(0, dim).Product();
  const GatherPlan plan{.outer = outer,
                        .length = x.shape[dim],
                        .run_bytes = dtype.bytes,
                        .count = out.size() / outer,
                        .index_type = index_type,
                        .columns = shape.From(dim + 1).Product()};
  LaunchGather(ctx, plan, BroadcastTo(arena, x, table).value_or(x),
               BroadcastTo(arena, indices, shape).value_or(indices), out);
  return out;
}

}  // namespace opkiln
