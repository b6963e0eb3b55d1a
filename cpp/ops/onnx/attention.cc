// Attention as a model spells it out, once a rewrite has found it. It runs as one kernel where the
// shapes allow, and otherwise as it was written.
#include "ops/onnx/attention.h"

#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/network_ops.h"
#include "ops/onnx/settings.h"

namespace opkiln::onnx {
namespace {

struct Spelling {
  int64_t axis;  // These two are the softmax's.
  bool spans_later_axes;
  double scale;
  Masking masking;
  double masked_score;
  bool is_guarded;  // A NaN among the probabilities becomes 0.
};

// The inputs are (q, k transposed, v, mask).
bool FitsKernel(Arena& arena, const Arguments& args, const Spelling& spelling) {
  const Dims q = args.inputs[0].shape;
  const Dims k = args.inputs[1].shape;
  const Dims v = args.inputs[2].shape;
  const int rows = q.rank() - 2;
  if (!Holds(kWideFloats, args.dtype.scalar) || rows < 0 || k.rank() != q.rank() ||
      v.rank() != q.rank() || (spelling.axis != -1 && spelling.axis != rows + 1) ||
      q.back() != k[rows] || k.back() != v[rows] || k.Slice(0, rows) != v.Slice(0, rows) ||
      BroadcastShapes(arena, q.Slice(0, rows), k.Slice(0, rows)) != q.Slice(0, rows) ||
      q.Product() == 0 || v.Product() == 0) {
    return false;
  }
  const Tensor& mask = args.inputs[3];
  if (IsAbsent(mask)) return true;
  const std::span<int64_t> scores = arena.Copy(q.span());
  scores.back() = k.back();
  return mask.rank() <= q.rank() && BroadcastTo(arena, mask, scores).has_value();
}

Tensor AsWritten(Context& ctx, const Arguments& args, const Spelling& spelling) {
  const ScalarType type = args.dtype.scalar;
  RequireFloat(args.dtype, "the input");
  const Tensor products = MatMul(ctx, {args.inputs.first(2), args.dtype});
  const Tensor& mask = args.inputs[3];
  MapCode code(ctx);
  MapValue score =
      code.Apply(Fn::kMultiply, AccumulatorOf(args.dtype).scalar, code.Input(products, args.dtype),
                 code.Factor(spelling.scale, args.dtype));
  const MapValue given = code.Input(mask, mask.dtype);
  const MapValue constant = code.Factor(spelling.masked_score, args.dtype);
  if (spelling.masking == Masking::kAdds) score = code.Apply(Fn::kAdd, type, score, given);
  if (spelling.masking == Masking::kKeepsIfTrue)
    score = code.Apply(Fn::kWhere, type, given, score, constant);
  if (spelling.masking == Masking::kKeepsIfFalse)
    score = code.Apply(Fn::kWhere, type, given, constant, score);
  const Dims shapes[] = {products.shape, mask.shape};
  const Tensor scores =
      code.Launch(code.Cast(score, type), CommonShape(ctx.arena(), FindOp("add"), shapes));

  Tensor factors[] = {Lower(ctx, FindOp("onnx.softmax"), {One(scores), args.attrs, args.dtype})[0],
                      args.inputs[2]};
  if (spelling.is_guarded) {
    MapCode guard(ctx);
    const MapValue p = guard.Input(Results(ctx, factors[0])[0], args.dtype);
    factors[0] = guard.Launch(guard.Apply(Fn::kWhere, type, guard.Apply(Fn::kEqual, type, p, p), p,
                                          guard.SmallNumber(type, 0)),
                              scores.shape);
  }
  return MatMul(ctx, {factors, args.dtype});
}

// Exporters often add a mask that is known to be zeros.
bool IsKnownZeros(Context& ctx, Tensor x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.strides[axis] == 0) x = Sliced(ctx.arena(), x, axis, {0, 1});
  }
  const std::byte* items = IsDense(x) ? ctx.Peek(x) : nullptr;
  return items != nullptr && std::count(items, items + x.bytes(), std::byte{0}) == x.bytes();
}

Tensors LowerAttention(Context& ctx, const Arguments& args) {
  const auto spelling =
      std::apply([](auto... fields) { return Spelling{fields...}; },
                 Unpack<int64_t, bool, double, Masking, double, bool>(args.attrs));
  Tensor mask = args.inputs[3];
  if (spelling.masking == Masking::kAdds) {
    Require<TypeError>(mask.dtype == args.dtype, "the inputs have different dtypes: ", args.dtype,
                       ", ", mask.dtype);
  }
  const bool is_bool = mask.dtype.scalar == ScalarType::kBool;
  const bool selects =
      spelling.masking == Masking::kKeepsIfTrue || spelling.masking == Masking::kKeepsIfFalse;
  if (!FitsKernel(ctx.arena(), args, spelling) || (selects && !is_bool))
    return Results(ctx, AsWritten(ctx, args, spelling));

  if (spelling.masking == Masking::kAdds && IsKnownZeros(ctx, mask)) mask = kAbsent;
  if (spelling.masking == Masking::kKeepsIfFalse)
    mask = Map(ctx, FindOp("logical_not"), {args.inputs.last(1), {}, mask.dtype});
  const std::span<int64_t> axes = FirstAxes(ctx.arena(), args.inputs[1].rank());
  std::swap(axes[axes.size() - 2], axes.back());
  const Tensor operands[] = {args.inputs[0], Permuted(ctx.arena(), args.inputs[1], axes),
                             args.inputs[2], mask};
  return Results(ctx, Attention(ctx, operands, /*causal=*/false, spelling.scale, args.dtype,
                                spelling.is_guarded ? Softmaxed::kGuarded : Softmaxed::kPlain,
                                spelling.masked_score));
}

}  // namespace

std::span<const OpDef> AttentionOps() {
  static constexpr OpDef kOps[] = {GraphOp("onnx.attention", LowerAttention)};
  return kOps;
}

}  // namespace opkiln::onnx
