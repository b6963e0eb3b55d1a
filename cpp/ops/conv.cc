#include "ops/copy.h"
#include "ops/product.h"

namespace opkiln {
namespace {

Window WindowOfFilter(Tensors operands, const Sliding& sliding) {
  const Dims filter = operands[1].shape;
  return MakeWindow(operands[0], {filter[0], filter[1]}, "the window of weights", sliding);
}

void DepthwiseInto(Context& ctx, const Product& product, const Window& window, const Tensor& out) {
  ProductInputs inputs(ctx, product, out, /*takes_addends=*/false);
  for (int i = 0; i < 2; ++i) inputs.tensors[i] = Dense(ctx, product.operands[i], out.dtype);
  const DepthwisePlan plan{.window = ForKernels(window),
                           .multiplier = out.shape.back() / window.channels,
                           .activation = inputs.epilogue.activation};
  ctx.Launch(plan, inputs.all(), One(out));
}

void ConvolveInto(Context& ctx, const Product& product, const Window& window, int64_t groups,
                  const Tensor& out) {
  const Tensor& x = product.operands[0];
  const Tensor& weights = product.operands[1];
  if (weights.shape[2] == 1 && groups > 1) return DepthwiseInto(ctx, product, window, out);
  ProductInputs inputs(ctx, product, out);
  if (x.size() == 0 || (groups == 1 && window.rows.IsPointwise() && window.columns.IsPointwise()))
    return MultiplyRows(ctx, x, weights, inputs, out);
  for (int i = 0; i < 2; ++i) inputs.tensors[i] = Dense(ctx, product.operands[i], out.dtype);
  const ConvPlan plan{.window = ForKernels(window),
                      .groups = groups,
                      .filters = out.shape.back(),
                      .epilogue = inputs.epilogue};
  ctx.Launch(plan, inputs.all(), One(out));
}

}  // namespace

Tensor DepthwiseConv(Context& ctx, const Product& product, const Sliding& sliding) {
  const Tensors operands = product.operands;
  const Tensor& x = operands[0];
  const Dims filter = operands[1].shape;
  RequireFloat(product.dtype, "x with its weights");
  RequireImages(x);
  Require<ValueError>(
      filter.rank() == 3 || filter.rank() == 4, "weights has shape ", filter,
      "; it must be (height, width, channels) or (height, width, channels, multiplier)");
  Require<ValueError>(filter[2] == x.shape[3], "weights has shape ", filter, ", for ", filter[2],
                      " channels, but x has shape ", x.shape, ", with ", x.shape[3]);
  const int64_t channels = filter.From(2).Product();
  RequireBias(product, channels);
  const Window window = WindowOfFilter(operands, sliding);

  const Tensor out = ctx.Output(product.dtype, OutputShape(ctx.arena(), window, channels));
  if (out.size() == 0) return out;
  DepthwiseInto(ctx, product, window, out);
  return out;
}

Tensor Conv(Context& ctx, const Product& product, const Sliding& sliding, int64_t groups) {
  const Tensors operands = product.operands;
  const Tensor& x = operands[0];
  const Dims filter = operands[1].shape;
  RequireFloat(product.dtype, "x with its weights");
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
  RequireBias(product, filter[3]);
  const Window window = WindowOfFilter(operands, sliding);

  const Tensor out = ctx.Output(product.dtype, OutputShape(ctx.arena(), window, filter[3]));
  if (out.size() == 0) return out;
  ConvolveInto(ctx, product, window, groups, out);
  return out;
}

void ConvInto(Context& ctx, const Product& product, const Sliding& sliding, int64_t groups,
              const Tensor& out) {
  ConvolveInto(ctx, product, WindowOfFilter(product.operands, sliding), groups, out);
}

}  // namespace opkiln
