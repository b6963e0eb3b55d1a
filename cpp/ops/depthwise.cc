#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {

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
  if (operands.size() > 2) {
    const Dims bias = operands[2].shape;
    Require<ValueError>(bias.rank() == 1 && bias[0] == channels, "bias has shape ", bias,
                        " but the result has ", channels, " channels");
  }
  const Window window = MakeWindow(x, {filter[0], filter[1]}, "the window of weights", sliding);

  const Tensor out = ctx.Output(dtype, OutputShape(ctx.arena(), window, channels));
  if (out.size() == 0) return out;
  const std::span<Tensor> dense = ctx.arena().Copy(operands);
  for (Tensor& operand : dense) operand = Dense(ctx, operand, dtype);
  ctx.Launch(DepthwisePlan{ForKernels(window), filter.From(3).Product(), activation}, dense,
             One(out));
  return out;
}

}  // namespace opkiln
