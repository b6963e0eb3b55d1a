// The products of quantized models. What the kernel's epilogue cannot take runs after it as
// elementwise code, which gives the same bits.
#include "ops/onnx/integer_products.h"

#include "ops/array_ops.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/onnx/quantize.h"
#include "ops/onnx/settings.h"
#include "ops/onnx/windows.h"
#include "ops/product.h"

namespace opkiln::onnx {
namespace {

constexpr DType kSumType = DTypeOf(ScalarType::kInt32);
constexpr DType kScaleType = DTypeOf(ScalarType::kFloat32);

void RequireIntegerFactors(const Arguments& args, int64_t depth) {
  for (const Tensor& x : args.inputs.first(2)) {
    Require<TypeError>(IsInteger(x.dtype) && x.dtype.bytes == 1, "a factor has dtype ", x.dtype,
                       "; it must be int8 or uint8");
  }
  if (args.Optional(kIntegerYZero) != nullptr) {
    const DType* result = std::get_if<DType>(&args.attrs[kResultType]);
    Require<TypeError>(result != nullptr && IsInteger(*result) && result->bytes == 1,
                       "the result must be int8 or uint8");
  }
  if (const Tensor* scale = args.Optional(kIntegerScale)) {
    Require<TypeError>(scale->dtype == kScaleType, "the scale has dtype ", scale->dtype,
                       "; it must be float32");
  }
  Require<ValueError>(depth <= IntegerConvPlan::kMaxDepth, "a sum of ", depth,
                      " terms could pass int32; the limit is ", IntegerConvPlan::kMaxDepth);
}

// All that follows the int32 sums, as elementwise code.
Tensor AfterSums(Context& ctx, const Arguments& args, const Tensor& sums) {
  if (args.Optional(kIntegerScale) == nullptr) return sums;
  MapCode code(ctx);
  MapValue v = code.Input(sums, sums.dtype);
  Dims shape = sums.shape;
  const auto operand = [&](const Tensor& x) {
    const std::optional<Dims> common = BroadcastShapes(ctx.arena(), shape, x.shape);
    if (!common) Fail<ValueError>("shapes ", shape, " and ", x.shape, " do not broadcast");
    shape = *common;
    return code.Input(x, x.dtype);
  };
  const auto apply = [&](Fn fn, IntegerInput input) {
    if (const Tensor* x = args.Optional(input))
      v = code.Apply(fn, kScaleType.scalar, v, operand(*x));
  };
  const Tensor* zero = args.Optional(kIntegerYZero);
  if (zero != nullptr) apply(Fn::kAdd, kIntegerBias);
  apply(Fn::kMultiply, kIntegerScale);
  if (zero == nullptr) {
    apply(Fn::kAdd, kIntegerBias);
    return code.Launch(v, shape);
  }
  const auto [dtype, bounds] = Unpack<DType, std::span<const double>>(args.attrs);
  v = Requantize(code, v, operand(*zero), bounds, dtype.scalar);
  const Tensor y = code.Launch(v, shape);
  const Tensor* residual = args.Optional(kIntegerResidual);
  if (residual == nullptr) return y;
  const Tensor terms[] = {y, *residual};
  const Attr attrs[] = {dtype, args.attrs[kResidualSum]};
  return Map(ctx, FindOp("onnx.quantized_add"), {terms, attrs, dtype});
}

// A product whose result has `shape`, with its filters along the last axis or, for a convolution,
// along axis 1.
class IntegerProduct {
 public:
  IntegerProduct(Context& ctx, const Arguments& args, const ConvPlan& conv, Dims shape,
                 bool is_conv)
      : ctx_(ctx), args_(args), shape_(shape), is_conv_(is_conv) {
    plan_.conv = conv;
  }

  Tensor Run(const Tensor& x, const Tensor& weights) {
    Tensor stored = Stored(Tensor{nullptr, 0, {}, shape_, shape_.data()});
    if (x.size() == 0 || shape_.Product() == 0) {
      stored = Fill(ctx_, stored.shape, ctx_.arena().Zeros(kSumType.bytes), kSumType);
      return AfterSums(ctx_, args_, Given(stored));
    }
    plan_.has_signed_weights = weights.dtype.scalar == ScalarType::kInt8;
    const Tensor& zeros = args_.inputs[kIntegerWeightZeros];
    for (const Tensor& input :
         {Dense(ctx_, x, x.dtype), Dense(ctx_, weights, weights.dtype),
          Dense(ctx_, args_.inputs[kIntegerXZero], kSumType), ForEachFilter(zeros, kSumType)}) {
      inputs_[count_++] = input;
    }
    const DType dtype = TakeEpilogue();
    const Tensor out = ctx_.Output(dtype, stored.shape);
    ctx_.Launch(plan_, {inputs_, count_}, One(out));
    return dtype == kSumType ? AfterSums(ctx_, args_, Given(out)) : Given(out);
  }

 private:
  // These go between the result's order of axes and the kernel's.
  Tensor Stored(const Tensor& y) const { return is_conv_ ? ToImages(ctx_.arena(), y) : y; }
  Tensor Given(const Tensor& y) const {
    return is_conv_ ? FromImages(ctx_.arena(), y, shape_.rank()) : y;
  }

  // Whether it broadcasts to the result, and varies only by filter.
  bool GoesByFilter(const Tensor* values) const {
    if (values == nullptr) return true;
    const int axis = values->rank() - (is_conv_ ? shape_.rank() - 1 : 1);
    return values->rank() <= shape_.rank() &&
           (values->size() == 1 || (axis >= 0 && values->shape[axis] == plan_.conv.filters &&
                                    values->size() == plan_.conv.filters));
  }

  Tensor ForEachFilter(const Tensor& values, DType dtype) const {
    const int64_t given[] = {values.size()};
    const int64_t all[] = {plan_.conv.filters};
    const Tensor vector = Reshaped(ctx_, values, given);
    return Dense(ctx_, BroadcastTo(ctx_.arena(), vector, all).value_or(vector), dtype);
  }

  void AddBias(const Tensor& bias) {
    plan_.conv.epilogue.has_bias = true;
    inputs_[count_++] = ForEachFilter(bias, kScaleType);
  }
  void AddResidual(const Tensor& residual) {
    plan_.conv.epilogue.has_residual = true;
    inputs_[count_++] = Dense(ctx_, Stored(residual), residual.dtype);
  }

  // It takes all of it or none, and returns the type that the kernel stores.
  DType TakeEpilogue() {
    const Tensor* scale = args_.Optional(kIntegerScale);
    const Tensor* bias = args_.Optional(kIntegerBias);
    const Tensor* zero = args_.Optional(kIntegerYZero);
    const Tensor* residual = args_.Optional(kIntegerResidual);
    if (scale == nullptr || !GoesByFilter(scale) || !GoesByFilter(bias) || !GoesByFilter(zero) ||
        (residual != nullptr && residual->shape != shape_)) {
      return kSumType;
    }
    MapCode code(ctx_);
    const std::optional<double> known =
        zero != nullptr ? code.KnownFloat(code.Input(*zero, kScaleType)) : std::nullopt;
    if (zero != nullptr && !known) return kSumType;
    inputs_[count_++] = ForEachFilter(*scale, kScaleType);
    if (bias != nullptr) AddBias(*bias);
    if (!known) {
      if (args_.followers != nullptr) TakeAddends(*args_.followers);
      return kScaleType;
    }
    const auto [dtype, bounds] = Unpack<DType, std::span<const double>>(args_.attrs);
    plan_.requantization = {static_cast<float>(*known), static_cast<float>(bounds[0]),
                            static_cast<float>(bounds[1])};
    if (residual != nullptr) {
      plan_.sum = QuantizedSumOf(std::get<std::span<const double>>(args_.attrs[kResidualSum]));
      AddResidual(*residual);
    }
    return dtype;
  }

  void TakeAddends(Followers& followers) {
    for (const Tensor& addend : followers.addends) {
      if (addend.dtype != kScaleType || plan_.conv.epilogue.has_residual) return;
      if (!plan_.conv.epilogue.has_bias && GoesByFilter(&addend)) {
        AddBias(addend);
      } else if (addend.shape == shape_) {
        AddResidual(addend);
      } else {
        return;
      }
      ++followers.absorbed;
    }
  }

  Context& ctx_;
  const Arguments& args_;
  const Dims shape_;
  const bool is_conv_;
  IntegerConvPlan plan_ = {};
  Tensor inputs_[IntegerConvPlan::kBias + 2];
  size_t count_ = 0;
};

Tensor LessZero(Context& ctx, const Tensor& x, const Tensor& zero) {
  Require<ValueError>(BroadcastTo(ctx.arena(), zero, x.shape).has_value(), "a zero point of shape ",
                      zero.shape, " does not fit shape ", x.shape);
  MapCode code(ctx);
  const MapValue value = code.Input(x, x.dtype);
  return code.Launch(
      code.Apply(Fn::kSubtract, kSumType.scalar, value, code.Input(zero, zero.dtype)), x.shape);
}

Tensors LowerIntegerMatMul(Context& ctx, const Arguments& args) {
  const Tensor& a = args.inputs[kIntegerX];
  const Tensor& b = args.inputs[kIntegerWeights];
  const Tensor& a_zero = args.inputs[kIntegerXZero];
  const Tensor& b_zeros = args.inputs[kIntegerWeightZeros];
  const int64_t k = a.rank() > 0 ? a.shape.back() : 0;
  RequireIntegerFactors(args, k);
  const bool has_kernel =
      b.rank() == 2 && k > 0 && k == b.shape[0] && a_zero.size() == 1 &&
      (b_zeros.size() == 1 || (b_zeros.size() == b.shape[1] && b_zeros.shape.back() == b.shape[1]));
  if (!has_kernel) {  // A batch of matrices, or a zero for each row.
    const Tensor factors[] = {LessZero(ctx, a, a_zero), LessZero(ctx, b, b_zeros)};
    return Results(ctx, AfterSums(ctx, args, MatMul(ctx, {factors, kSumType})));
  }
  const std::span<int64_t> shape = ctx.arena().Copy(a.shape.span());
  shape.back() = b.shape[1];
  CheckedBytes(shape, kSumType.bytes);
  const ConvPlan conv{
      .window = RowsAsPixels(a.size() / k, k), .groups = 1, .filters = b.shape[1], .epilogue = {}};
  return Results(ctx, IntegerProduct(ctx, args, conv, shape, false).Run(a, b));
}

Tensors LowerIntegerConv(Context& ctx, const Arguments& args) {
  const Tensor& x = args.inputs[kIntegerX];
  const Convolution given = ConvolutionOf(ctx.arena(), x, args.inputs[kIntegerWeights],
                                          args.attrs.subspan(kIntegerAttrs));
  const Dims filter = given.weights.shape;
  RequireIntegerFactors(args, filter.Slice(0, 3).Product());
  Require<ValueError>(filter[3] % given.groups == 0, "group is ", given.groups,
                      "; it must divide the ", filter[3], " filters");
  const Tensor& x_zero = args.inputs[kIntegerXZero];
  const Tensor& zeros = args.inputs[kIntegerWeightZeros];
  Require<ValueError>(x_zero.size() == 1 && (zeros.size() == 1 || zeros.size() == filter[3]),
                      "zero points of shapes ", x_zero.shape, " and ", zeros.shape, " do not fit ",
                      filter[3], " filters");
  const Window window =
      MakeWindow(given.images, {filter[0], filter[1]}, "the window", given.sliding);
  const Dims images = OutputShape(ctx.arena(), window, filter[3]);
  CheckedBytes(images, kSumType.bytes);
  const Dims shape =
      FromImages(ctx.arena(), {nullptr, 0, {}, images, images.data()}, x.rank()).shape;
  const ConvPlan conv{
      .window = window, .groups = given.groups, .filters = filter[3], .epilogue = {}};
  return Results(ctx,
                 IntegerProduct(ctx, args, conv, shape, true).Run(given.images, given.weights));
}

// A depthwise convolution whose weights are all the second input, which is 1.
Tensors LowerIntegerPool(Context& ctx, const Arguments& args) {
  Arena& arena = ctx.arena();
  const std::span<Tensor> inputs = arena.Copy(args.inputs);
  const std::span<Attr> attrs = arena.Copy(args.attrs);
  const Tensor& x = inputs[kIntegerX];
  const Dims window = std::get<Dims>(attrs[kIntegerAttrs]);
  Require<ValueError>(x.rank() == window.rank() + 2, "the window is ", window,
                      " and the input has shape ", x.shape);
  if (x.shape[1] == 0) Fail<ValueError>("the input has shape ", x.shape, ", with no channels");
  const std::span<int64_t> shape = arena.Copy(x.shape.span());
  std::ranges::copy(window, shape.begin() + 2);
  shape[0] = x.shape[1];
  shape[1] = 1;
  attrs[kIntegerAttrs + kGroupsAttr] = x.shape[1];
  inputs[kIntegerWeights] = BroadcastTo(arena, inputs[kIntegerWeights], shape).value_or(x);
  return LowerIntegerConv(ctx, {inputs, attrs, args.dtype});
}

// The inputs are A, uint32 codes [n, words], scales [n, blocks] and perhaps such zeros. The attrs
// are (k, bits, block). The importer has seen that all but A fit those.
Tensors LowerBlockMatMul(Context& ctx, const Arguments& args) {
  const auto [k, bits, block] = Unpack<int64_t, int64_t, int64_t>(args.attrs);
  const Tensor& a = args.inputs[0];
  Require<TypeError>(a.dtype == kScaleType, "A has dtype ", a.dtype, "; it must be float32");
  Require<ValueError>(a.rank() > 0 && a.shape.back() == k, "A has shape ", a.shape,
                      "; its last axis must have length ", k);
  const std::span<int64_t> shape = ctx.arena().Copy(a.shape.span());
  shape.back() = args.inputs[1].shape[0];
  const Tensor out = ctx.Output(a.dtype, shape);
  if (out.size() == 0) return Results(ctx, out);

  const ProductInputs later(ctx, {.operands = {}, .dtype = a.dtype, .followers = args.followers},
                            out);
  ArenaList<Tensor> inputs;
  inputs.Append(ctx.arena(), Dense(ctx, a, a.dtype));
  for (const Tensor& x : args.inputs.subspan(1)) {
    const DType dtype = inputs.items().size() == 1 ? x.dtype : kScaleType;
    inputs.Append(ctx.arena(), Dense(ctx, Transpose(ctx, x, std::nullopt, x.dtype), dtype));
  }
  for (const Tensor& x : later.all().subspan(2)) inputs.Append(ctx.arena(), x);
  const BlockMatMulPlan plan{.m = a.size() / k,
                             .n = shape.back(),
                             .k = k,
                             .bits = static_cast<int>(bits),
                             .block = block,
                             .has_zeros = args.inputs.size() > 3,
                             .epilogue = later.epilogue};
  ctx.Launch(plan, inputs.items(), One(out));
  return Results(ctx, out);
}

}  // namespace

std::span<const OpDef> IntegerProductOps() {
  static constexpr OpDef kOps[] = {
      GraphOp("onnx.integer_matmul", LowerIntegerMatMul),
      GraphOp("onnx.integer_conv2d", LowerIntegerConv),
      GraphOp("onnx.integer_avg_pool2d", LowerIntegerPool),
      GraphOp("onnx.block_matmul", LowerBlockMatMul),
  };
  return kOps;
}

}  // namespace opkiln::onnx
