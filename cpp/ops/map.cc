#include "ops/map.h"

#include <bit>
#include <cstring>

#include "core/overlap.h"
#include "ops/array_ops.h"
#include "ops/axis_order.h"
#include "ops/blocks.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// An operand this small is converted whole, before it is broadcast.
constexpr int64_t kMaxConvertedBytes = int64_t{1} << 20;

bool IsHalf(ScalarType type) {
  return type == ScalarType::kFloat16 || type == ScalarType::kBFloat16;
}

// The type that a value must have just before it becomes `to`, where one cast does not do.
std::optional<ScalarType> StopOnTheWay(ScalarType from, ScalarType to) {
  using enum ScalarType;
  if (to == kComplex128)
    return from == kFloat64 || from == kComplex64 ? std::nullopt : std::optional(kFloat64);
  if (from == kFloat32 || to == kFloat32 || from == kComplex128) return std::nullopt;
  // A stop at float32 would round twice. The integers that it rounds are beyond float16's range.
  if (from == kFloat64 && to == kFloat16) return std::nullopt;
  if (to == kBFloat16 && DTypeOf(from).bytes >= 4) return std::nullopt;
  return to == kComplex64 || IsHalf(from) || IsHalf(to) ? std::optional(kFloat32) : std::nullopt;
}

bool KernelReads(const Tensor& x, ScalarType type, bool copies_transposed) {
  if (x.dtype.scalar != type || !IsAligned(x)) return false;
  int64_t inner_stride = 0;
  bool has_contiguous_axis = false;
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] == 1) continue;
    inner_stride = x.strides[i];
    has_contiguous_axis |= inner_stride == x.dtype.bytes;
    if ((inner_stride & (x.dtype.bytes - 1)) != 0) return false;
  }
  return inner_stride == 0 || inner_stride == x.dtype.bytes || !has_contiguous_axis ||
         !copies_transposed;
}

}  // namespace

bool CanCast(DType from, DType to) {
  if (from.scalar == ScalarType::kOpaque || to.scalar == ScalarType::kOpaque) return false;
  return !IsComplex(from) || IsComplex(to);
}

bool MapCode::HasRoom(size_t count, size_t most) {
  overflowed_ |= count == most;
  return !overflowed_;
}

MapValue MapCode::Input(const Tensor& x, DType fallback) {
  if (IsAbsent(x)) return {};
  if (x.size() == 1 && Holds(kBoolAndReals, x.dtype.scalar)) {
    if (const std::byte* known = ctx_.Peek(x)) {
      Scalar value{0};
      for (int i = 0; i < x.dtype.bytes; ++i)
        value.bits |= static_cast<uint64_t>(known[i]) << 8 * i;
      return {Constant(x.dtype.scalar, value).id, x.dtype.scalar, &x};
    }
  }
  const ScalarType type = x.dtype.scalar == ScalarType::kOpaque ? fallback.scalar : x.dtype.scalar;
  if (!HasRoom(input_count_, MapPlan::kMaxInputs)) return {0, type, &x};
  inputs_[input_count_] = x;
  input_types_[input_count_] = type;
  return {static_cast<uint8_t>(input_count_++), type, &x};
}

MapValue MapCode::Constant(ScalarType type, Scalar value) {
  for (size_t i = 0; i < constant_count_; ++i) {
    if (constants_[i].type == type && constants_[i].value.bits == value.bits)
      return {static_cast<uint8_t>(kFirstConstant + i), type};
  }
  if (!HasRoom(constant_count_, MapPlan::kMaxConstants)) return {0, type};
  constants_[constant_count_] = {type, value};
  return {static_cast<uint8_t>(kFirstConstant + constant_count_++), type};
}

MapValue MapCode::SmallNumber(ScalarType type, int value) {
  const DType dtype = DTypeOf(type);
  if (IsFloat(dtype)) return Cast(Factor(value, dtype), type);
  return Constant(type, {static_cast<uint64_t>(value) & ((SignBit(dtype) << 1) - 1)});
}

MapValue MapCode::Factor(double value, DType dtype) {
  if (dtype.scalar == ScalarType::kFloat64)
    return Constant(dtype.scalar, {std::bit_cast<uint64_t>(value)});
  return Constant(ScalarType::kFloat32, {std::bit_cast<uint32_t>(static_cast<float>(value))});
}

bool MapCode::IsKnownNumber(MapValue value) const {
  return value.id >= kFirstConstant && value.id < kFirstInstr &&
         !IsNaN(constants_[value.id - kFirstConstant].value, DTypeOf(value.type));
}

std::optional<double> MapCode::KnownFloat(MapValue value) const {
  if (!Holds(kWideFloats, value.type) || !IsKnownNumber(value)) return std::nullopt;
  const Scalar scalar = constants_[value.id - kFirstConstant].value;
  return value.type == ScalarType::kFloat64 ? scalar.As<double>() : scalar.As<float>();
}

// What a chain computes twice, as a - b in where(a - b < 0, 0, a - b), is computed once.
MapValue MapCode::Append(Fn fn, ScalarType type, ScalarType result, uint8_t a, uint8_t b,
                         uint8_t c) {
  for (size_t i = 0; i < instr_count_; ++i) {
    if (code_[i] == Instr{fn, type, result, {a, b, c}})
      return {static_cast<uint8_t>(kFirstInstr + i), result};
  }
  if (!HasRoom(instr_count_, MapPlan::kMaxInstrs)) return {0, result};
  code_[instr_count_] = {fn, type, result, {a, b, c}};
  return {static_cast<uint8_t>(kFirstInstr + instr_count_++), result};
}

MapValue MapCode::Cast(MapValue value, ScalarType type) {
  if (value.type == type) return value;
  if (const std::optional<ScalarType> stop = StopOnTheWay(value.type, type))
    value = Cast(value, *stop);
  return Append(Fn::kCast, value.type, type, value.id, 0, 0);
}

MapValue MapCode::Apply(Fn fn, ScalarType type, MapValue a, MapValue b, MapValue c) {
  const FnInfo& info = InfoOf(fn);
  if (IsHalf(type) && !Holds(info.types, type)) {
    a = Cast(a, type);
    if (info.arity > 1) b = Cast(b, type);
    return Cast(Apply(fn, ScalarType::kFloat32, a, b, c), type);
  }
  const auto operand = [&](int i, const MapValue& value) -> uint8_t {
    if (i >= info.arity) return 0;
    const ScalarType wanted = OperandType(fn, type, i);
    return value.type == wanted ? value.id : Cast(value, wanted).id;
  };
  const uint8_t first = operand(0, a);
  const uint8_t second = operand(1, b);
  const uint8_t third = operand(2, c);
  const ScalarType result = info.signature == Signature::kPredicate ? ScalarType::kBool : type;
  return Append(fn, type, result, first, second, third);
}

// Numbers the values as a plan does.
[[gnu::always_inline]] inline MapPlan MapCode::PlanFor(MapValue result) {
  const std::span<Instr> code(code_, result.id - kFirstInstr + 1);
  for (Instr& instr : code) {
    for (uint8_t& id : instr.in) {
      if (id >= kFirstInstr) {
        id = static_cast<uint8_t>(id - kFirstInstr + input_count_ + constant_count_);
      } else if (id >= kFirstConstant) {
        id = static_cast<uint8_t>(id - kFirstConstant + input_count_);
      }
    }
  }
  return {.inputs = {input_types_, input_count_},
          .constants = {constants_, constant_count_},
          .code = code,
          .loops = {}};
}

void MapCode::LaunchInto(MapValue result, const Tensor& out, bool copies_transposed) {
  NestLoop all{out.size(), {}};
  for (size_t i = 0; i < input_count_; ++i) {
    const Tensor& x = inputs_[i];
    if (x.shape != out.shape || !IsReady(x, DTypeOf(input_types_[i])))
      return LaunchStaged(PlanFor(result), out, copies_transposed);
    all.stride[i] = x.dtype.bytes;
  }
  MapPlan plan = PlanFor(result);
  plan.loops = {&all, 1};
  ctx_.Launch(plan, {inputs_, input_count_}, One(out));
}

void MapCode::LaunchStaged(MapPlan plan, const Tensor& out, bool copies_transposed) {
  const std::span<Tensor> inputs(inputs_, input_count_);
  for (size_t i = 0; i < input_count_; ++i) {
    Tensor& x = inputs[i];
    const DType dtype = DTypeOf(input_types_[i]);
    if (!KernelReads(x, dtype.scalar, copies_transposed)) {
      x = x.size() * dtype.bytes <= kMaxConvertedBytes ? Dense(ctx_, x, dtype)
                                                       : ctx_.FindCopy(x, dtype).value_or(x);
    }
    if (x.shape != out.shape) x = BroadcastTo(ctx_.arena(), x, out.shape).value_or(x);
  }
  ForEachBlock(
      ctx_, inputs, out,
      [&](size_t i) {
        return KernelReads(inputs[i], input_types_[i], copies_transposed)
                   ? std::nullopt
                   : std::optional(DTypeOf(input_types_[i]));
      },
      [&](Tensors in, const Tensor& block) {
        plan.loops = FoldNest(ctx_.arena(), block.shape, in);
        ctx_.Launch(plan, in, One(block));
      });
}

Tensor MapCode::Launch(MapValue result, Dims shape) {
  const DType dtype = DTypeOf(result.type);
  if (result.id < kFirstConstant) return ViewOrCopy(ctx_, inputs_[result.id], dtype);
  if (result.id < kFirstInstr) {
    const std::span<const Scalar> item(&constants_[result.id - kFirstConstant].value, 1);
    return Fill(ctx_, shape, std::as_bytes(item).first(dtype.bytes), dtype);
  }
  if (!ctx_.allows_views()) {
    const Tensor out = ctx_.Output(dtype, shape, InPlace::kSafe);
    if (out.size() > 0) LaunchInto(result, out);
    return out;
  }
  // Along an axis on which every input repeats, so does the result.
  const std::span<int64_t> distinct = ctx_.arena().Copy(shape.span());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::span<Tensor> inputs(inputs_, input_count_);
    const auto own_axis = [&](const Tensor& x) { return axis - shape.rank() + x.rank(); };
    if (shape[axis] <= 1 || std::ranges::any_of(inputs, [&](const Tensor& x) {
          return own_axis(x) >= 0 && x.shape[own_axis(x)] > 1 && x.strides[own_axis(x)] != 0;
        })) {
      continue;
    }
    distinct[axis] = 1;
    for (Tensor& x : inputs) {
      if (own_axis(x) >= 0) x = Sliced(ctx_.arena(), x, own_axis(x), {0, 1});
    }
  }
  const AxisOrder order(ctx_.arena(), {inputs_, input_count_}, shape.rank());
  for (size_t i = 0; i < input_count_; ++i) inputs_[i] = order.ToMemory(inputs_[i]);
  const Tensor out = ctx_.Output(dtype, order.ToMemory(Dims(distinct)));
  if (out.size() > 0) LaunchInto(result, out);
  const Tensor y = order.FromMemory(out);
  return y.shape == shape
             ? y
             : BroadcastTo(ctx_.arena(), y, ctx_.arena().Copy(shape.span())).value_or(y);
}

Tensors MapCode::AsTerms(MapValue result, Dims shape, Dims order, MapPlan& plan) {
  Arena& arena = ctx_.arena();
  const DType dtype = DTypeOf(result.type);
  const auto arranged = [&](const Tensor& x) {
    return Permuted(arena, BroadcastTo(arena, x, shape).value_or(x), order);
  };
  if (result.id < kFirstConstant)
    return Results(ctx_, Dense(ctx_, arranged(inputs_[result.id]), dtype));
  const std::span<int64_t> sizes = arena.New<int64_t>(shape.rank());
  for (int i = 0; i < shape.rank(); ++i) sizes[i] = shape[static_cast<int>(order[i])];
  if (result.id < kFirstInstr) {
    const Tensor terms = ctx_.Scratch(dtype, sizes);
    const std::span<const Scalar> item(&constants_[result.id - kFirstConstant].value, 1);
    ctx_.Launch(FillPlan{std::as_bytes(item).first(dtype.bytes), terms.size()}, {}, One(terms));
    return Results(ctx_, terms);
  }

  const std::span<Tensor> inputs(inputs_, input_count_);
  for (Tensor& x : inputs) x = arranged(x);
  const Nest loops = FoldNest(arena, sizes, inputs);
  bool streams = HasPlainRows({{input_types_, input_count_}, {}, {}, loops});
  for (size_t i = 0; i < inputs.size(); ++i)
    streams = streams && inputs[i].dtype.scalar == input_types_[i] && IsOnItemBoundaries(inputs[i]);
  // Broadcasting can describe more terms than would ever be done. Asking for their memory refuses
  // them.
  constexpr int64_t kMostBroadcastTerms = int64_t{1} << 36;
  if (shape.Product() > kMostBroadcastTerms)
    streams = streams && !std::ranges::all_of(inputs, RepeatsElements);
  if (!streams) {
    const Tensor terms = ctx_.Scratch(dtype, sizes);
    LaunchInto(result, terms);
    return Results(ctx_, terms);
  }
  plan = PlanFor(result);
  plan.loops = loops;
  return inputs;
}

Dims CommonShape(Arena& arena, const OpDef& op, std::span<const Dims> shapes) {
  Dims common = shapes[0];
  for (size_t i = 1; i < shapes.size(); ++i) {
    if (shapes[i].rank() < 0) continue;
    const std::optional<Dims> joined = BroadcastShapes(arena, common, shapes[i]);
    for (size_t j = 0; !joined && j < i; ++j) {
      constexpr const char* kPlaces[] = {"the first input", "the second", "the third"};
      const auto name = [&](size_t k) {
        return op.params.empty() ? kPlaces[k] : op.params[k].name;
      };
      Require<ValueError>(shapes[j].rank() < 0 || BroadcastShapes(arena, shapes[j], shapes[i]),
                          name(j), " has shape ", shapes[j], " and ", name(i), " has shape ",
                          shapes[i], ", which do not broadcast");
    }
    common = joined.value_or(common);
  }
  return common;
}

Tensor Map(Context& ctx, const OpDef& op, const Arguments& args) {
  MapCode code(ctx);
  const size_t count = args.inputs.size();
  MapValue in[kMaxArity];
  Dims shapes[kMaxArity];
  for (size_t i = 0; i < count; ++i) {
    in[i] = code.Input(args.inputs[i], args.dtype);
    shapes[i] = args.inputs[i].shape;
  }
  const MapValue result =
      op.emit(code, {{in, count}, args.attrs, args.dtype, args.inputs[0].shape});
  return code.Launch(result, CommonShape(ctx.arena(), op, {shapes, count}));
}

}  // namespace opkiln
