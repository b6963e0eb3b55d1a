#include "ops/reduce.h"

#include <numeric>

#include "ops/axis_order.h"

namespace opkiln {
namespace {

Scalar IdentityOf(Reduction kind, DType dtype, double divisor) {
  if (kind == Reduction::kMax) return Lowest(dtype);
  if (kind == Reduction::kMin) return Highest(dtype);
  const double value = kind == Reduction::kProduct ? 1 : 0 / divisor;
  if (!IsFloat(dtype)) return {static_cast<uint64_t>(value)};
  if (dtype.bytes == 8) return {std::bit_cast<uint64_t>(value)};
  return {std::bit_cast<uint32_t>(static_cast<float>(value))};
}

}  // namespace

Dims ReducedAxes(Arena& arena, std::optional<Dims> axes, int rank) {
  return axes ? NormalizeAxes(arena, *axes, rank, "axis") : FirstAxes(arena, rank);
}

Dims ReducedShape(Arena& arena, Dims shape, Dims axes, bool keeps_axes) {
  const std::span<int64_t> sizes = arena.New<int64_t>(shape.rank());
  size_t rank = 0;
  for (int i = 0; i < shape.rank(); ++i) {
    if (!Contains(axes, i)) {
      sizes[rank++] = shape[i];
    } else if (keeps_axes) {
      sizes[rank++] = 1;
    }
  }
  return sizes.first(rank);
}

int64_t ReducedCount(Dims shape, Dims axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= shape[static_cast<int>(axis)];
  return count;
}

ScalarType TermType(Reduction kind, ScalarType type) {
  using enum ScalarType;
  const DType dtype = DTypeOf(type);
  if (IsFloat(dtype)) return AccumulatorOf(dtype).scalar;
  if (kind == Reduction::kMax || kind == Reduction::kMin) return type == kBool ? kUInt8 : type;
  if (GivesPositions(kind) && (dtype.bytes < 4 || type == kInt32)) return kInt32;
  return type == kBool || IsSignedInteger(dtype) ? kInt64 : kUInt64;
}

void ReduceInto(Terms terms, Dims axes, Reduction kind, double divisor, const Tensor& out) {
  Context& ctx = terms.code.ctx();
  const Dims shape = terms.shape;
  if (out.size() == 0) return;
  ReducePlan plan{.kind = kind,
                  .type = TermType(kind, terms.value.type),
                  .outer = 1,
                  .length = ReducedCount(shape, axes),
                  .inner = 1,
                  .divisor = divisor};
  if (plan.length == 0) {
    const Scalar item[] = {IdentityOf(kind, out.dtype, divisor)};
    return ctx.Launch(FillPlan{std::as_bytes(std::span(item)).first(out.dtype.bytes), out.size()},
                      {}, One(out));
  }

  // The axes after the last reduced one stay innermost, and the other kept ones go first. So the
  // innermost axis of the inputs is still that of the terms.
  int first_inner = shape.rank();
  for (; first_inner > 0; --first_inner) {
    if (Contains(axes, first_inner - 1) && shape[first_inner - 1] > 1) break;
    plan.inner *= shape[first_inner - 1];
  }
  plan.outer = out.size() / plan.inner;
  const std::span<int64_t> order = ctx.arena().New<int64_t>(shape.rank());
  std::iota(order.begin(), order.end(), 0);
  auto next = order.begin();
  for (const bool is_reduced : {false, true}) {
    for (int i = 0; i < first_inner; ++i) {
      if (Contains(axes, i) == is_reduced) *next++ = i;
    }
  }
  // A lane counts positions in an integer of its own width.
  if (GivesPositions(kind) && plan.length > INT32_MAX && DTypeOf(plan.type).bytes == 4)
    plan.type = plan.type == ScalarType::kInt32 ? ScalarType::kInt64 : ScalarType::kFloat64;
  const Tensors inputs =
      terms.code.AsTerms(terms.code.Cast(terms.value, plan.type), shape, order, plan.terms);
  ctx.Launch(plan, inputs, One(out));
}

Tensor Reduce(Terms terms, Dims axes, Reduction kind, double divisor, DType dtype, Dims shape) {
  Context& ctx = terms.code.ctx();
  const DType given = GivesPositions(kind) ? dtype : DTypeOf(TermType(kind, terms.value.type));
  const Tensor results = given == dtype ? ctx.Output(dtype, shape) : ctx.Scratch(given, shape);
  ReduceInto(terms, axes, kind, divisor, results);
  if (given == dtype) return results;
  MapCode code(ctx);
  return code.Launch(code.Cast(code.Input(results, given), dtype.scalar), shape);
}

}  // namespace opkiln
