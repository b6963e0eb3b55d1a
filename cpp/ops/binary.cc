#include <algorithm>

#include "ops/blocks.h"
#include "ops/copy.h"
#include "ops/network_ops.h"

namespace opkiln {
namespace {

// An operand this small is converted whole, before it is broadcast.
constexpr int64_t kMaxConvertedBytes = int64_t{1} << 20;

Dims BroadcastShapes(Arena& arena, Dims a, const char* a_name, Dims b, const char* b_name) {
  if (a == b) return a;
  const Dims longer = a.rank() >= b.rank() ? a : b;
  const Dims shorter = a.rank() >= b.rank() ? b : a;
  const std::span<int64_t> shape = arena.Copy(longer.span());
  for (int i = 0; i < shorter.rank(); ++i) {
    int64_t& size = shape[longer.rank() - shorter.rank() + i];
    Require<ValueError>(size == shorter[i] || size == 1 || shorter[i] == 1, a_name, " has shape ",
                        a, " and ", b_name, " has shape ", b, ", which do not broadcast");
    if (size == 1) size = shorter[i];
  }
  return shape;
}

// The kernel reads any aligned strides, but a transposed operand is quicker to copy by tiles.
bool KernelReads(const Tensor& x, DType dtype) {
  if (x.dtype != dtype || !IsAligned(x)) return false;
  int64_t inner_stride = 0;
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] == 1) continue;
    inner_stride = x.strides[i];
    if ((inner_stride & (dtype.bytes - 1)) != 0) return false;
  }
  return inner_stride == 0 || inner_stride == dtype.bytes;
}

Tensor Expanded(Context& ctx, const Tensor& x, const Tensor& out) {
  if (x.shape == out.shape) return x;
  const bool small = x.size() * out.dtype.bytes <= kMaxConvertedBytes;
  const Tensor source = small && !KernelReads(x, out.dtype) ? Dense(ctx, x, out.dtype) : x;
  return BroadcastTo(ctx.arena(), source, out.shape).value_or(source);  // The shapes were checked.
}

void BinaryInto(Context& ctx, BinaryOp op, const Tensor& a, const Tensor& b, const Tensor& out) {
  if (out.size() == 0) return;
  if (a.shape == out.shape && b.shape == out.shape && IsReady(a, out.dtype) &&
      IsReady(b, out.dtype)) {
    const Tensor dense[] = {a, b};
    const std::span<Loop> all = ctx.arena().New<Loop>(1);
    all[0] = {out.size(), {out.dtype.bytes, out.dtype.bytes}};
    return ctx.Launch(BinaryPlan{op, all}, dense, One(out));
  }
  const Tensor operands[] = {Expanded(ctx, a, out), Expanded(ctx, b, out)};
  ForEachBlock(
      ctx, operands, out, [&](const Tensor& x) { return KernelReads(x, out.dtype); },
      [&](Tensors in, const Tensor& block) {
        ctx.Launch(BinaryPlan{op, Fold(ctx.arena(), block.shape, in[0].strides, in[1].strides)}, in,
                   One(block));
      });
}

}  // namespace

Tensor Binary(Context& ctx, BinaryOp op, const Tensor& a, const Tensor& b, DType dtype) {
  Require<TypeError>(
      IsNumber(dtype), "a has dtype ", a.dtype, " and b has dtype ", b.dtype,
      "; cast them to integers, floats of up to 64 bits or complex numbers of up to 128");
  if (op == BinaryOp::kSubtract) RequireReal(dtype, "a with b");
  if (op == BinaryOp::kDivide) RequireFloat(dtype, "a with b");
  const Dims shape = BroadcastShapes(ctx.arena(), a.shape, "a", b.shape, "b");
  const Tensor out = ctx.Output(dtype, shape, InPlace::kSafe);
  BinaryInto(ctx, op, a, b, out);
  return out;
}

Tensor ClipByArrays(Context& ctx, const Tensor& x, const Tensor* low, const Tensor* high,
                    DType dtype) {
  RequireReal(dtype, "x with its bounds");
  Dims shape = x.shape;
  if (low != nullptr) shape = BroadcastShapes(ctx.arena(), shape, "x", low->shape, "min");
  if (high != nullptr) {
    BroadcastShapes(ctx.arena(), x.shape, "x", high->shape, "max");
    shape = BroadcastShapes(ctx.arena(), shape, "x with min", high->shape, "max");
  }
  // The second pass reads `high` after the first has written.
  const bool one_pass = low == nullptr || high == nullptr;
  const Tensor out = ctx.Output(
      dtype, shape, one_pass || high->shape != shape ? InPlace::kSafe : InPlace::kUnsafe);
  if (low != nullptr) BinaryInto(ctx, BinaryOp::kMaximum, x, *low, out);
  if (high != nullptr) BinaryInto(ctx, BinaryOp::kMinimum, low != nullptr ? out : x, *high, out);
  return out;
}

}  // namespace opkiln
