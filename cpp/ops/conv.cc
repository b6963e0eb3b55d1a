// Convolutions, and the matrix product that is their 1x1 case.
#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {
namespace {

void RequireBias(Tensors operands, int64_t channels) {
  if (operands.size() < 3) return;
  const Dims bias = operands[2].shape;
  Require<ValueError>(bias.rank() == 1 && bias[0] == channels, "bias has shape ", bias,
                      " but the result has ", channels, " channels");
}

Window WindowOfFilter(Tensors operands, const Sliding& sliding) {
  const Dims filter = operands[1].shape;
  return MakeWindow(operands[0], {filter[0], filter[1]}, "the window of weights", sliding);
}

Window RowOfPixels(int64_t pixels, int64_t channels) {
  return {1, {1, 1, 1, 1, 1, 0, 0}, {pixels, pixels, 1, 1, 1, 0, 0}, channels};
}

bool IsPointwise(const WindowAxis& axis) {
  return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
}

void LaunchDense(Context& ctx, const Plan& plan, Tensors operands, const Tensor& out) {
  const std::span<Tensor> dense = ctx.arena().Copy(operands);
  for (Tensor& operand : dense) operand = Dense(ctx, operand, out.dtype);
  ctx.Launch(plan, dense, One(out));
}

void ConvInto(Context& ctx, Tensors operands, Window window, int64_t groups, Activation activation,
              const Tensor& out) {
  const int64_t filters = out.shape.back();
  const std::span<Tensor> inputs = ctx.arena().Copy(operands);
  std::optional<int64_t> pitch;
  if (operands[0].size() == 0) {  // Every sum is zero, which one channel of zeros gives too.
    window = RowOfPixels(out.size() / filters, 1);
    groups = 1;
    for (int i = 0; i < 2; ++i) {
      const int64_t count[] = {i == 0 ? window.columns.input : filters};
      inputs[i] = ctx.Scratch(out.dtype, count);
      ctx.Launch(FillPlan{ctx.arena().Zeros(out.dtype.bytes), count[0]}, {}, One(inputs[i]));
    }
  } else if (IsPointwise(window.rows) && IsPointwise(window.columns)) {
    window = RowOfPixels(out.size() / filters, window.channels);
    const Tensor& x = operands[0];
    if (x.dtype == out.dtype && IsAligned(x) && !IsDense(x)) {  // A slice can be read in place.
      const std::optional<int64_t> stride = RowStride(x, x.rank() - 1);
      if (stride && *stride % x.dtype.bytes == 0) pitch = *stride / x.dtype.bytes;
    }
  }
  ConvPlan plan{ForKernels(window),
                groups,
                filters,
                {.has_bias = operands.size() > 2, .activation = activation}};
  plan.pitch = pitch;
  if (!pitch) inputs[0] = Dense(ctx, inputs[0], out.dtype);
  for (Tensor& input : inputs.subspan(1)) input = Dense(ctx, input, out.dtype);
  ctx.Launch(plan, inputs, One(out));
}

}  // namespace

Tensor DepthwiseConv(Context& ctx, Tensors operands, const Sliding& sliding, Activation activation,
                     DType dtype) {
  const Tensor& x = operands[0];
  const Dims filter = operands[1].shape;
  RequireFloat(dtype, "x with its weights");
  RequireImages(x);
  Require<ValueError>(
      filter.rank() == 3 || filter.rank() == 4, "weights has shape ", filter,
      "; it must be (height, width, channels) or (height, width, channels, multiplier)");
  Require<ValueError>(filter[2] == x.shape[3], "weights has shape ", filter, ", for ", filter[2],
                      " channels, but x has shape ", x.shape, ", with ", x.shape[3]);
  const int64_t channels = filter.From(2).Product();
  RequireBias(operands, channels);
  const Window window = WindowOfFilter(operands, sliding);

  const Tensor out = ctx.Output(dtype, OutputShape(ctx.arena(), window, channels));
  if (out.size() == 0) return out;
  LaunchDense(ctx, DepthwisePlan{ForKernels(window), filter.From(3).Product(), activation},
              operands, out);
  return out;
}

Tensor Conv(Context& ctx, Tensors operands, const Sliding& sliding, int64_t groups,
            Activation activation, DType dtype) {
  const Tensor& x = operands[0];
  const Dims filter = operands[1].shape;
  RequireFloat(dtype, "x with its weights");
  RequireImages(x);
  Require<ValueError>(filter.rank() == 4, "weights has shape ", filter,
                      "; it must be (height, width, channels / groups, filters)");
  Require<ValueError>(groups > 0, "groups is ", groups, "; it must be positive");
  Require<ValueError>(x.shape[3] % groups == 0 && filter[3] % groups == 0, "groups is ", groups,
                      "; it must divide the ", x.shape[3], " channels of x and the ", filter[3],
                      " filters of weights");
  Require<ValueError>(filter[2] == x.shape[3] / groups, "weights has shape ", filter, ", for ",
                      filter[2], " channels a group, but x has shape ", x.shape, " and groups is ",
                      groups);
  RequireBias(operands, filter[3]);
  const Window window = WindowOfFilter(operands, sliding);

  const Tensor out = ctx.Output(dtype, OutputShape(ctx.arena(), window, filter[3]));
  if (out.size() == 0) return out;
  if (filter[2] == 1 && groups > 1) {
    LaunchDense(ctx, DepthwisePlan{ForKernels(window), filter[3] / groups, activation}, operands,
                out);
  } else {
    ConvInto(ctx, operands, window, groups, activation, out);
  }
  return out;
}

Tensor Linear(Context& ctx, Tensors operands, Activation activation, DType dtype) {
  const Tensor& x = operands[0];
  const Dims matrix = operands[1].shape;
  RequireFloat(dtype, "x with its weights");
  Require<ValueError>(matrix.rank() == 2, "weights has shape ", matrix,
                      "; it must be (channels, filters)");
  Require<ValueError>(x.rank() > 0 && x.shape.back() == matrix[0], "weights has shape ", matrix,
                      " but x has shape ", x.shape, "; its last axis must have length ", matrix[0]);
  RequireBias(operands, matrix[1]);

  const std::span<int64_t> shape = ctx.arena().Copy(x.shape.span());
  shape.back() = matrix[1];
  const Tensor out = ctx.Output(dtype, shape);
  if (out.size() == 0) return out;
  ConvInto(ctx, operands, RowOfPixels(out.size() / matrix[1], matrix[0]), 1, activation, out);
  return out;
}

}  // namespace opkiln
