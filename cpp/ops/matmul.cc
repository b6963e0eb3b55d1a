// Matrix products.
#include "ops/axis_order.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/product.h"

namespace opkiln {
namespace {

// A narrower B leaves part of a panel idle.
constexpr int64_t kMinFullColumns = 32;

// `x` if the kernel can read its matrices where they are, and else a dense copy.
Tensor AsMatrices(Context& ctx, const Tensor& x, DType dtype) {
  const int rows = x.rank() - 2;
  const bool is_transposed = x.dtype == dtype && Holds(kWideFloats, dtype.scalar) && rows >= 0 &&
                             x.shape[rows] > 1 && x.strides[rows] == dtype.bytes && !IsDense(x) &&
                             IsOnItemBoundaries(x);
  return is_transposed ? ctx.FindCopy(x, dtype).value_or(x) : WithContiguousRows(ctx, x, dtype);
}

int64_t ColumnStep(const Tensor& x) {
  return x.shape.back() == 1 ? 1 : x.strides[x.rank() - 1] / x.dtype.bytes;
}

// The items between the rows of a matrix, which is the last two axes.
int64_t LeadingDimension(const Tensor& x) {
  const int rows = x.rank() - 2;
  return x.shape[rows] == 1 ? x.shape.back() : x.strides[rows] / x.dtype.bytes;
}

Tensor ZerosOf(Context& ctx, DType dtype, int64_t count) {
  const int64_t shape[] = {count};
  const Tensor zeros = ctx.Scratch(dtype, shape);
  ctx.Launch(FillPlan{ctx.arena().Zeros(dtype.bytes), count}, {}, One(zeros));
  return zeros;
}

// One A times many narrow Bs is one product with the Bs side by side. All have the result's rank.
void MultiplySideBySide(Context& ctx, const Tensor& a, const Tensor& b, const Tensor& out) {
  const int rank = out.rank();
  const std::span<int64_t> axes = ctx.arena().New<int64_t>(rank);
  for (int i = 0; i < rank; ++i) axes[i] = i == 0 ? rank - 2 : i + 1 == rank ? i : i - 1;
  const Tensor columns = Dense(ctx, Permuted(ctx.arena(), b, axes), out.dtype);
  const Tensor target = Permuted(ctx.arena(), out, axes);
  const Tensor sums = ctx.Scratch(out.dtype, target.shape);
  const int64_t wide[] = {columns.shape[0], columns.shape.From(1).Product()};
  ProductInputs inputs(ctx, {{}, out.dtype}, sums);
  MultiplyRows(ctx, a, Reshaped(ctx, columns, wide), inputs, sums);
  CopyInto(ctx, sums, target);
}

// `a` and `b` have one rank, of at least 3, and `out` has their broadcast batch.
void MultiplyBatches(Context& ctx, const Tensor& a, const Tensor& b, Dims batch,
                     ProductInputs& inputs, const Tensor& out) {
  const Tensor left = inputs.tensors[0] = AsMatrices(ctx, a, out.dtype);
  const Tensor right = inputs.tensors[1] = AsMatrices(ctx, b, out.dtype);
  const auto batch_strides = [&](const Tensor& x) {
    const std::span<int64_t> strides = ctx.arena().New<int64_t>(batch.rank());
    for (int i = 0; i < batch.rank(); ++i) strides[i] = x.shape[i] == 1 ? 0 : x.strides[i];
    return strides.data();
  };
  const MatMulPlan plan{
      .m = a.shape[batch.rank()],
      .n = b.shape.back(),
      .k = a.shape.back(),
      .batch = Fold(ctx.arena(), batch, batch_strides(left), batch_strides(right)),
      .lda = LeadingDimension(left),
      .ldb = LeadingDimension(right),
      .a_step = ColumnStep(left),
      .b_step = ColumnStep(right),
      .epilogue = inputs.epilogue};
  ctx.Launch(plan, inputs.all(), One(out));
}

}  // namespace

void RequireBias(const Product& product, int64_t columns) {
  if (product.operands.size() < 3) return;
  const Dims bias = product.operands[2].shape;
  Require<ValueError>(bias.rank() == 1 && bias[0] == columns, "bias has shape ", bias,
                      " but the result has ", columns, " channels");
}

ProductInputs::ProductInputs(Context& ctx, const Product& product, const Tensor& out,
                             bool takes_addends)
    : epilogue{.has_bias = product.operands.size() > 2, .activation = product.activation} {
  if (epilogue.has_bias) tensors[count++] = Dense(ctx, product.operands[2], out.dtype);
  Followers* followers = product.followers;
  if (followers == nullptr || product.activation != Activation::kNone) return;

  // Between two ops, a half type's sums are rounded. Only a relu is indifferent to that.
  const bool rounds = out.dtype.bytes < 4;
  for (const Tensor& addend : followers->addends) {
    if (!takes_addends || rounds || epilogue.has_residual || addend.dtype != out.dtype) return;
    if (!epilogue.has_bias && addend.rank() > 0 && addend.rank() <= out.rank() &&
        addend.size() == addend.shape.back() && addend.size() == out.shape.back()) {
      epilogue.has_bias = true;
    } else if (addend.shape == out.shape) {
      epilogue.has_residual = true;
    } else {
      return;
    }
    tensors[count++] = Dense(ctx, addend, out.dtype);
    ++followers->absorbed;
  }
  const Activation next = followers->activation;
  if (next == Activation::kNone) return;
  if (rounds && next != Activation::kRelu && next != Activation::kRelu6) return;
  epilogue.activation = next;
  ++followers->absorbed;
}

void MultiplyRows(Context& ctx, const Tensor& x, const Tensor& matrix, ProductInputs& inputs,
                  const Tensor& out) {
  const DType dtype = out.dtype;
  const int64_t n = matrix.shape.back();
  MatMulPlan plan{.m = out.size() / n,
                  .n = n,
                  .k = 1,
                  .batch = {},
                  .lda = 1,
                  .ldb = n,
                  .epilogue = inputs.epilogue};
  if (x.size() == 0) {  // One term of zeros gives the same sums.
    inputs.tensors[0] = ZerosOf(ctx, dtype, plan.m);
    inputs.tensors[1] = ZerosOf(ctx, dtype, n);
  } else {
    plan.k = x.shape.back();
    std::optional<int64_t> stride;
    if (x.dtype == dtype && IsAligned(x)) stride = RowStride(x, x.rank() - 1);
    const bool in_place = stride && (*stride & (dtype.bytes - 1)) == 0;
    const bool is_matrix = x.rank() >= 2 && x.shape[x.rank() - 2] == plan.m;
    const Tensor& a = inputs.tensors[0] = in_place    ? x
                                          : is_matrix ? AsMatrices(ctx, x, dtype)
                                                      : Dense(ctx, x, dtype);
    inputs.tensors[1] = AsMatrices(ctx, matrix, dtype);
    plan.lda = in_place ? *stride / dtype.bytes : is_matrix ? LeadingDimension(a) : plan.k;
    plan.a_step = ColumnStep(a);
    plan.b_step = ColumnStep(inputs.tensors[1]);
    plan.ldb = LeadingDimension(inputs.tensors[1]);
  }
  ctx.Launch(plan, inputs.all(), One(out));
}

Tensor Linear(Context& ctx, const Product& product) {
  const Tensor& x = product.operands[0];
  const Dims matrix = product.operands[1].shape;
  RequireFloat(product.dtype, "x with its weights");
  Require<ValueError>(matrix.rank() == 2, "weights has shape ", matrix,
                      "; it must be (channels, filters)");
  Require<ValueError>(x.rank() > 0 && x.shape.back() == matrix[0], "weights has shape ", matrix,
                      " but x has shape ", x.shape, "; its last axis must have length ", matrix[0]);
  RequireBias(product, matrix[1]);

  const std::span<int64_t> shape = ctx.arena().Copy(x.shape.span());
  shape.back() = matrix[1];
  const Tensor out = ctx.Output(product.dtype, shape);
  if (out.size() == 0) return out;
  ProductInputs inputs(ctx, product, out);
  MultiplyRows(ctx, x, product.operands[1], inputs, out);
  return out;
}

namespace {

// `a` and `b` have one rank, of at least 2.
void MultiplyInto(Context& ctx, const Product& product, const Tensor& a, const Tensor& b,
                  Dims batch, bool has_columns, const Tensor& out) {
  const int rows = batch.rank();
  if (out.rank() == a.rank() && a.size() > 0 && a.shape.Slice(0, rows).Product() == 1 &&
      batch.Product() > 1 && b.shape.back() < kMinFullColumns && a.shape[rows] > b.shape.back()) {
    return MultiplySideBySide(ctx, a, b, out);
  }
  ProductInputs inputs(ctx, product, out, /*takes_addends=*/has_columns);
  if (b.shape.Slice(0, rows).Product() == 1 || a.size() == 0) {
    MultiplyRows(ctx, a, b, inputs, out);
  } else {
    MultiplyBatches(ctx, a, b, batch, inputs, out);
  }
}

}  // namespace

Tensor MatMul(Context& ctx, const Product& product) {
  Arena& arena = ctx.arena();
  const Dims a_shape = product.operands[0].shape;
  const Dims b_shape = product.operands[1].shape;
  Require<TypeError>(Holds(kBoolAndReals, product.dtype.scalar), "a with b has dtype ",
                     product.dtype, "; cast them to an integer or floating-point type");
  const auto require = [&](bool fits) {
    Require<ValueError>(fits, "a has shape ", a_shape, " and b has shape ", b_shape,
                        ", which cannot be multiplied");
  };
  require(a_shape.rank() > 0 && b_shape.rank() > 0);
  require(a_shape.back() == b_shape[std::max(b_shape.rank() - 2, 0)]);

  // A vector is a matrix of one row on the left, and of one column on the right.
  const int rank = std::max({a_shape.rank(), b_shape.rank(), 2});
  const Tensor a = WithRank(arena, product.operands[0], rank);
  Tensor b = product.operands[1];
  constexpr int64_t kSwap[] = {1, 0};
  b = WithRank(arena, b.rank() == 1 ? Permuted(arena, WithRank(arena, b, 2), kSwap) : b, rank);
  const Dims a_batch = a.shape.Slice(0, rank - 2);
  const Dims b_batch = b.shape.Slice(0, rank - 2);
  const std::optional<Dims> common = BroadcastShapes(arena, a_batch, b_batch);
  require(common.has_value());
  const Dims batch = common.value_or(a_batch);

  const std::span<int64_t> shape = arena.New<int64_t>(rank);
  size_t count = std::ranges::copy(batch, shape.begin()).out - shape.begin();
  if (a_shape.rank() > 1) shape[count++] = a.shape[rank - 2];
  if (b_shape.rank() > 1) shape[count++] = b.shape.back();
  const Tensor out = ctx.Output(product.dtype, shape.first(count));
  if (out.size() == 0) return out;

  if (IsFloat(product.dtype)) {
    // With a vector on the right, the result's last axis is not the product's columns.
    MultiplyInto(ctx, product, a, b, batch, /*has_columns=*/b_shape.rank() > 1, out);
    return out;
  }
  // Integers wrap, so unsigned ones of 32 or 64 bits give the low bits of all the others.
  const DType wide = DTypeOf(product.dtype.bytes == 8 ? ScalarType::kUInt64 : ScalarType::kUInt32);
  const auto widened = [&](Tensor x) {
    if (x.dtype == product.dtype && x.dtype.bytes == wide.bytes) x.dtype = wide;
    return x;
  };
  const Tensor sums =
      product.dtype.bytes == wide.bytes ? widened(out) : ctx.Scratch(wide, out.shape);
  MultiplyInto(ctx, {{}, wide}, widened(a), widened(b), batch, b_shape.rank() > 1, sums);
  if (product.dtype.bytes != wide.bytes) CopyInto(ctx, sums, out);
  return out;
}

}  // namespace opkiln
