// ONNX's ops between floats and integers. Their zero points are float32, and like their scales
// already have shapes that broadcast.
#include "ops/onnx/quantize.h"

#include <cmath>

#include "ops/array_ops.h"
#include "ops/elementwise.h"
#include "ops/layout_ops.h"
#include "ops/onnx/settings.h"
#include "ops/reduce.h"

namespace opkiln::onnx {
namespace {

constexpr DType kSingle = DTypeOf(ScalarType::kFloat32);

MapValue InSingle(MapCode& code, Fn fn, MapValue a, MapValue b = {}, MapValue c = {}) {
  return code.Apply(fn, kSingle.scalar, a, b, c);
}

// The inputs are (x, scale, zero), and the attrs (dtype, bounds). It divides in x's type.
MapValue EmitQuantize(MapCode& code, const MapArguments& args) {
  const auto [dtype, bounds] = Unpack<DType, std::span<const double>>(args.attrs);
  RequireTypes(kFloats, args.dtype, args.in.first(2));
  const MapValue quotient = code.Apply(Fn::kDivide, args.dtype.scalar, args.in[0], args.in[1]);
  return Requantize(code, quotient, args.in[2], bounds, dtype.scalar);
}

// The inputs are (x, scale, zero). The attr is x's dtype, for the rewrites.
MapValue EmitDequantize(MapCode& code, const MapArguments& args) {
  RequireTypes(kReals, args.dtype, args.in.first(1));
  return InSingle(code, Fn::kMultiply, InSingle(code, Fn::kSubtract, args.in[0], args.in[2]),
                  args.in[1]);
}

// The attrs are the result's dtype and a QuantizedSum.
MapValue EmitQuantizedAdd(MapCode& code, const MapArguments& args) {
  const auto [dtype, fields] = Unpack<DType, std::span<const double>>(args.attrs);
  const auto field = [&, all = fields](size_t i) { return code.Factor(all[i], kSingle); };
  const auto term = [&](size_t i) {
    return InSingle(code, Fn::kMultiply, InSingle(code, Fn::kSubtract, args.in[i], field(2 * i)),
                    field(2 * i + 1));
  };
  const MapValue first = term(0);
  const MapValue sum = InSingle(code, Fn::kAdd, first, term(1));
  return Requantize(code, sum, field(4), fields.subspan(5), dtype.scalar);
}

Tensor Extreme(Context& ctx, const Tensor& x, Reduction kind, Dims axes) {
  MapCode code(ctx);
  return Reduce({code, code.Input(x, x.dtype), x.shape}, axes, kind, 1, x.dtype,
                ReducedShape(ctx.arena(), x.shape, axes, false));
}

// Returns the scale and the float32 zero that spread x's range, and 0, over uint8.
Tensors LowerDynamicRange(Context& ctx, const Arguments& args) {
  // A large array goes row by row first, so that its producer and both ends share one pass.
  constexpr int64_t kMaxCachedItems = 1 << 17;
  Arena& arena = ctx.arena();
  const Tensor& x = args.inputs[0];
  Require<TypeError>(x.dtype == kSingle, "x has dtype ", x.dtype, "; it must be float32");
  Tensor ends[] = {x, x};
  constexpr Reduction kKinds[] = {Reduction::kMin, Reduction::kMax};
  if (x.size() == 0) {
    ends[0] = ends[1] = Fill(ctx, {nullptr, 0}, arena.Zeros(kSingle.bytes), kSingle);
  } else if (x.size() > kMaxCachedItems && x.shape.back() >= kMinPlainRow && IsDense(x)) {
    const int64_t last[] = {x.rank() - 1};
    for (int i = 0; i < 2; ++i) ends[i] = Extreme(ctx, x, kKinds[i], last);
  }
  for (int i = 0; i < 2; ++i)
    ends[i] = Extreme(ctx, ends[i], kKinds[i], FirstAxes(arena, ends[i].rank()));

  const std::span<Tensor> results = arena.New<Tensor>(2);
  for (const bool gives_zero : {false, true}) {
    MapCode code(ctx);
    const MapValue zero = code.Factor(0, kSingle);
    const MapValue most = code.Factor(255, kSingle);
    const MapValue low = InSingle(code, Fn::kMinimum, code.Input(ends[0], kSingle), zero);
    const MapValue high = InSingle(code, Fn::kMaximum, code.Input(ends[1], kSingle), zero);
    const MapValue step =
        InSingle(code, Fn::kDivide, InSingle(code, Fn::kSubtract, high, low), most);
    MapValue result = InSingle(code, Fn::kWhere, InSingle(code, Fn::kEqual, step, zero),
                               code.Factor(1, kSingle), step);
    if (gives_zero) {
      result = InSingle(code, Fn::kSubtract, zero, InSingle(code, Fn::kDivide, low, result));
      result = InSingle(code, Fn::kRound, InSingle(code, Fn::kClip, result, zero, most));
    }
    results[gives_zero ? 1 : 0] = code.Launch(result, {nullptr, 0});
  }
  return results;
}

// The inputs are a scale or a zero point, and the tensor that it is for. The attrs are (axis,
// block_size). Returns it in a shape that broadcasts.
Tensors LowerSpread(Context& ctx, const Arguments& args) {
  Arena& arena = ctx.arena();
  const auto [given_axis, block] = Unpack<int64_t, int64_t>(args.attrs);
  const Tensor& values = args.inputs[0];
  const Dims shape = args.inputs[1].shape;
  if (values.size() == 1 && (block == 0 || values.rank() == 0))
    return Results(ctx, Reshaped(ctx, values, {nullptr, 0}));
  const int axis = shape.rank() == 1 ? 0 : NormalizeAxis(given_axis, shape.rank());
  if (block == 0) {
    Require<ValueError>(values.size() == shape[axis] && Contains(values.shape, shape[axis]),
                        "a scale or zero point of shape ", values.shape, " does not fit axis ",
                        axis, " of shape ", shape);
    const std::span<int64_t> along = arena.New<int64_t>(shape.rank() - axis);
    std::ranges::fill(along, 1);
    along[0] = shape[axis];
    return Results(ctx, Reshaped(ctx, values, along));
  }
  const std::span<int64_t> blocks = arena.Copy(shape.span());
  const int64_t size = std::clamp<int64_t>(block, 1, std::max<int64_t>(shape[axis], 1));
  blocks[axis] = CeilDiv(shape[axis], size);
  Require<ValueError>(block > 0 && values.shape == Dims(blocks), "a scale or zero point of shape ",
                      values.shape, " does not fit shape ", shape, " in blocks of ", block,
                      " along axis ", axis);
  const auto inserted = [&](Dims list, int64_t item) {
    const std::span<int64_t> longer = arena.New<int64_t>(list.rank() + 1);
    for (int i = 0; i <= list.rank(); ++i)
      longer[i] = i == axis + 1 ? item : list[i > axis ? i - 1 : i];
    return longer;
  };
  const Tensor repeated = values.View(inserted(values.shape, size),
                                      inserted({values.strides, values.rank()}, 0).data());
  blocks[axis] *= size;
  return Results(ctx, Sliced(arena, Reshaped(ctx, repeated, blocks), axis, {0, shape[axis]}));
}

}  // namespace

MapValue Requantize(MapCode& code, MapValue v, MapValue zero, std::span<const double> bounds,
                    ScalarType type) {
  v = InSingle(code, Fn::kAdd, InSingle(code, Fn::kRound, v), zero);
  const int bits = 8 * DTypeOf(type).bytes;
  if (bounds[1] - bounds[0] + 1 < std::ldexp(1.0, bits))  // Otherwise the cast saturates.
    v = InSingle(code, Fn::kClip, v, code.Factor(bounds[0], kSingle),
                 code.Factor(bounds[1], kSingle));
  return code.Cast(v, type);
}

std::span<const OpDef> QuantizeOps() {
  static constexpr OpDef kOps[] = {
      MapOp("onnx.quantize", {}, Promotion::kNone, EmitQuantize),
      MapOp("onnx.dequantize", {}, Promotion::kNone, EmitDequantize),
      MapOp("onnx.quantized_add", {}, Promotion::kNone, EmitQuantizedAdd),
      GraphOp("onnx.dynamic_range", LowerDynamicRange),
      GraphOp("onnx.spread", LowerSpread),
  };
  return kOps;
}

}  // namespace opkiln::onnx
