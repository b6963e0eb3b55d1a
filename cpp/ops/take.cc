#include <algorithm>

#include "ops/array_ops.h"
#include "ops/copy.h"

namespace opkiln {

Tensor Take(Context& ctx, const Tensor& x, const Tensor& indices, std::optional<int64_t> axis,
            DType dtype) {
  using enum ScalarType;
  Require<TypeError>(IsInteger(indices.dtype), "indices has dtype ", indices.dtype,
                     "; it must hold integers");
  const int64_t size[] = {x.size()};
  const Dims table = axis ? x.shape : Dims(size);
  const int dim = NormalizeAxis(axis.value_or(0), table.rank());
  const std::span<int64_t> shape = ctx.arena().New<int64_t>(table.rank() - 1 + indices.rank());
  auto next = shape.begin();
  for (const Dims part : {table.Slice(0, dim), indices.shape, table.From(dim + 1)})
    next = std::ranges::copy(part, next).out;

  const Tensor out = ctx.Output(dtype, shape);
  if (indices.size() == 0) return out;
  const ScalarType given = indices.dtype.scalar;
  const GatherPlan plan{.outer = table.Slice(0, dim).Product(),
                        .length = table[dim],
                        .run_bytes = table.From(dim + 1).Product() * dtype.bytes,
                        .count = indices.size(),
                        .index_type = given == kInt32 || given == kUInt64 ? given : kInt64};
  const bool is_movable = x.dtype == dtype && IsDense(x);
  const Tensor inputs[] = {is_movable ? x : Dense(ctx, x, dtype),
                           Dense(ctx, indices, DTypeOf(plan.index_type))};
  ctx.Launch(plan, inputs, One(out));
  return out;
}

}  // namespace opkiln
