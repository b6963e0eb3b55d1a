// The table's entries for reductions, running sums and `top_k`.
#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/reduce.h"

namespace opkiln {
namespace {

void RequireOrdered(DType dtype) {
  Require<TypeError>(Holds(kBoolAndReals, dtype.scalar), "x has dtype ", dtype,
                     "; cast it to an integer or floating-point type");
}

// As in NumPy, narrow integers are added up in 64 bits.
DType DTypeOfSum(ScalarType type, std::optional<DType> requested) {
  if (!requested) return DTypeOf(Holds(kFloats, type) ? type : TermType(Reduction::kSum, type));
  Require<TypeError>(Holds(kBoolAndReals, requested->scalar), "dtype is ", *requested,
                     "; it must be an integer or floating-point type");
  return *requested;
}

DType DTypeOfMean(ScalarType type, std::optional<DType> requested) {
  if (!requested) return DTypeOf(Holds(kFloats, type) ? type : ScalarType::kFloat64);
  Require<TypeError>(IsFloat(*requested), "dtype is ", *requested,
                     "; it must be a floating-point type");
  return *requested;
}

// The first two attrs of every reduction are (axis, keepdims).
struct Extent {
  Extent(Arena& arena, Dims given, Attrs attrs) {
    std::optional<Dims> listed = std::get<0>(Unpack<std::optional<Dims>>(attrs));
    if (const auto* one = std::get_if<int64_t>(attrs.data())) listed = Dims(one, 1);
    axes = ReducedAxes(arena, listed, given.rank());
    shape = ReducedShape(arena, given, axes, std::get<int64_t>(attrs[1]) != 0);
    count = ReducedCount(given, axes);
  }

  Dims axes;
  Dims shape;  // Of the result.
  int64_t count;
};

template <Reduction kKind, bool kDivides = false>
Tensor ReduceTotal(Terms terms, Attrs attrs) {
  const Extent extent(terms.code.ctx().arena(), terms.shape, attrs);
  const auto [requested] = Unpack<std::optional<DType>>(attrs.subspan(2));
  const DType dtype = (kDivides ? DTypeOfMean : DTypeOfSum)(terms.value.type, requested);
  terms.value = terms.code.Cast(terms.value, dtype.scalar);
  const double divisor = kDivides ? static_cast<double>(extent.count) : 1;
  return Reduce(terms, extent.axes, kKind, divisor, dtype, extent.shape);
}

template <Reduction kKind>
Tensor ReduceExtreme(Terms terms, Attrs attrs) {
  const Extent extent(terms.code.ctx().arena(), terms.shape, attrs);
  Require<ValueError>(extent.count > 0, "x has shape ", terms.shape, ", so axes ", extent.axes,
                      " hold no items");
  const DType dtype = DTypeOf(GivesPositions(kKind) ? ScalarType::kInt64 : terms.value.type);
  return Reduce(terms, extent.axes, kKind, 1, dtype, extent.shape);
}

template <Reduction kKind>
Tensor ReduceTruths(Terms terms, Attrs attrs) {
  const Extent extent(terms.code.ctx().arena(), terms.shape, attrs);
  terms.value = terms.code.Cast(terms.value, ScalarType::kBool);
  return Reduce(terms, extent.axes, kKind, 1, DTypeOf(ScalarType::kBool), extent.shape);
}

template <auto kReduce>
Tensor CheckAndReduce(const Terms& terms, Attrs attrs) {
  RequireOrdered(DTypeOf(terms.value.type));
  return kReduce(terms, attrs);
}

template <auto kReduce>
Tensors LowerReduction(Context& ctx, const Arguments& args) {
  RequireOrdered(args.dtype);
  MapCode code(ctx);
  const Tensor& x = args.inputs[0];
  return Results(ctx, kReduce({code, code.Input(x, args.dtype), x.shape}, args.attrs));
}

template <auto kReduce>
constexpr OpDef ReductionOp(const char* name, std::span<const Param> params) {
  return {.name = name,
          .params = params,
          .lower = LowerReduction<kReduce>,
          .reduce = CheckAndReduce<kReduce>};
}

// Two passes: the mean, and the squares of the distances from it. Both measure from the first item,
// so that a large mean costs no accuracy.
template <bool kTakesRoot>
Tensors LowerVariance(Context& ctx, const Arguments& args) {
  RequireOrdered(args.dtype);
  const Tensor& x = args.inputs[0];
  const Extent extent(ctx.arena(), x.shape, args.attrs);
  const auto [requested, correction] = Unpack<std::optional<DType>, double>(args.attrs.subspan(2));
  const DType dtype = DTypeOfMean(args.dtype.scalar, requested);
  const DType wide = args.dtype.scalar == ScalarType::kFloat64 ? args.dtype : AccumulatorOf(dtype);
  const auto count = static_cast<double>(extent.count);

  const Dims kept = ReducedShape(ctx.arena(), x.shape, extent.axes, true);
  const Tensor first = x.size() > 0 ? x.View(kept, x.strides) : x;
  const auto distances = [&](MapCode& code) {
    return code.Apply(Fn::kSubtract, wide.scalar, code.Input(x, args.dtype),
                      code.Input(first, args.dtype));
  };
  const Tensor means = ctx.Scratch(wide, kept);
  MapCode for_means(ctx);
  ReduceInto({for_means, distances(for_means), x.shape}, extent.axes, Reduction::kSum, count,
             means);

  const Tensor variances = ctx.Scratch(wide, extent.shape);
  MapCode code(ctx);
  const MapValue shifted = distances(code);
  const MapValue centred = code.Apply(Fn::kSubtract, wide.scalar, shifted, code.Input(means, wide));
  ReduceInto({code, code.Apply(Fn::kMultiply, wide.scalar, centred, centred), x.shape}, extent.axes,
             Reduction::kSum, count == 0 ? 0 : std::max(count - correction, 0.0), variances);

  MapCode last(ctx);
  MapValue result = last.Input(variances, wide);
  if (kTakesRoot) result = last.Apply(Fn::kSqrt, wide.scalar, result);
  return Results(ctx, last.Launch(last.Cast(result, dtype.scalar), extent.shape));
}

// `x` as a dense array of `wide`, by way of `type`.
Tensor Converted(Context& ctx, const Tensor& x, DType native, ScalarType type, DType wide) {
  if (type == native.scalar || x.size() == 0) return Dense(ctx, x, wide);
  const Tensor converted = ctx.Scratch(wide, x.shape);
  MapCode code(ctx);
  code.LaunchInto(code.Cast(code.Cast(code.Input(x, native), type), wide.scalar), converted);
  return converted;
}

Tensors LowerCumulativeSum(Context& ctx, const Arguments& args) {
  RequireOrdered(args.dtype);
  const auto [axis, requested, starts_at_zero] =
      Unpack<std::optional<int64_t>, std::optional<DType>, bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int64_t size[] = {x.size()};
  const Dims given = axis ? x.shape : Dims(size);
  const int dim = NormalizeAxis(axis.value_or(0), given.rank());
  const DType dtype = DTypeOfSum(args.dtype.scalar, requested);
  const DType wide = DTypeOf(TermType(Reduction::kSum, dtype.scalar));
  const std::span<int64_t> shape = ctx.arena().Copy(given.span());
  shape[dim] += starts_at_zero ? 1 : 0;

  const Tensor sums = wide == dtype ? ctx.Output(dtype, shape) : ctx.Scratch(wide, shape);
  if (sums.size() > 0) {
    const ScanPlan plan{.outer = given.Slice(0, dim).Product(),
                        .length = given[dim],
                        .inner = given.From(dim + 1).Product(),
                        .starts_at_zero = starts_at_zero};
    ctx.Launch(plan, One(Converted(ctx, x, args.dtype, dtype.scalar, wide)), One(sums));
  }
  return Results(ctx, wide == dtype ? sums : CopyOf(ctx, sums, dtype));
}

Tensors LowerTopK(Context& ctx, const Arguments& args) {
  RequireOrdered(args.dtype);
  Arena& arena = ctx.arena();
  const auto [k, given_axis, largest] = Unpack<int64_t, int64_t, bool>(args.attrs);
  const Tensor& x = args.inputs[0];
  const int axis = NormalizeAxis(given_axis, x.rank());
  Require<ValueError>(k >= 0 && k <= x.shape[axis], "k is ", k, " but x has shape ", x.shape,
                      "; it must be from 0 to ", x.shape[axis]);
  const std::span<int64_t> shape = arena.Copy(x.shape.span());
  shape[axis] = k;
  const std::span<Tensor> results = arena.New<Tensor>(2);
  results[0] = ctx.Output(args.dtype, shape);
  results[1] = ctx.Output(DTypeOf(ScalarType::kInt64), shape);
  if (results[0].size() == 0) return results;

  // The kernel takes rows, so the axis changes places with the last.
  const std::span<int64_t> order = FirstAxes(arena, x.rank());
  std::swap(order[axis], order.back());
  const DType wide = DTypeOf(TermType(Reduction::kArgMax, args.dtype.scalar));
  const DType dtypes[] = {wide, results[1].dtype};
  Tensor targets[2];
  Tensor outputs[2];
  for (int i = 0; i < 2; ++i) {
    targets[i] = Permuted(arena, results[i], order);
    outputs[i] =
        IsReady(targets[i], dtypes[i]) ? targets[i] : ctx.Scratch(dtypes[i], targets[i].shape);
  }
  const TopKPlan plan{
      .rows = x.size() / x.shape[axis], .length = x.shape[axis], .k = k, .largest = largest};
  ctx.Launch(plan, One(Dense(ctx, Permuted(arena, x, order), wide)), outputs);
  for (int i = 0; i < 2; ++i) {
    if (!IsReady(targets[i], dtypes[i])) CopyInto(ctx, outputs[i], targets[i]);
  }
  return results;
}

}  // namespace

std::span<const OpDef> ReductionOps() {
  using enum Kind;
  using enum Reduction;
  static constexpr Param kPlain[] = {
      {"x", kArray}, {"axis", kAxes}, {"keepdims", kFlag}, {"out", kOut}};
  static constexpr Param kTyped[] = {{"x", kArray},
                                     {"axis", kAxes},
                                     {"keepdims", kFlag},
                                     {"dtype", kOptionalDType},
                                     {"out", kOut}};
  static constexpr Param kSpread[] = {{"x", kArray},         {"axis", kAxes},
                                      {"keepdims", kFlag},   {"dtype", kOptionalDType},
                                      {"correction", kReal}, {"out", kOut}};
  static constexpr Param kPosition[] = {
      {"x", kArray}, {"axis", kOptionalAxis}, {"keepdims", kFlag}, {"out", kOut}};
  static constexpr Param kRunning[] = {{"x", kArray},
                                       {"axis", kOptionalAxis},
                                       {"dtype", kOptionalDType},
                                       {"include_initial", kFlag},
                                       {"out", kOut}};
  static constexpr Param kTopK[] = {
      {"x", kArray}, {"k", kInt}, {"axis", kAxis}, {"largest", kFlag}};

  static constexpr OpDef kOps[] = {
      ReductionOp<ReduceTotal<kSum>>("sum", kTyped),
      ReductionOp<ReduceTotal<kProduct>>("prod", kTyped),
      ReductionOp<ReduceTotal<kSum, true>>("mean", kTyped),
      ReductionOp<ReduceExtreme<kMax>>("max", kPlain),
      ReductionOp<ReduceExtreme<kMin>>("min", kPlain),
      ReductionOp<ReduceExtreme<kArgMax>>("argmax", kPosition),
      ReductionOp<ReduceExtreme<kArgMin>>("argmin", kPosition),
      ReductionOp<ReduceTruths<kMin>>("all", kPlain),
      ReductionOp<ReduceTruths<kMax>>("any", kPlain),
      {"var", kSpread, Promotion::kNone, LowerVariance<false>},
      {"std", kSpread, Promotion::kNone, LowerVariance<true>},
      {"cumulative_sum", kRunning, Promotion::kNone, LowerCumulativeSum},
      {"top_k", kTopK, Promotion::kNone, LowerTopK},
  };
  return kOps;
}

}  // namespace opkiln
