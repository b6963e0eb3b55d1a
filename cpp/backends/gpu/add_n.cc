#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

// A stretch of one row of the sum, or several whole rows.
struct SumPart {
  int64_t first_row = 0;
  int64_t rows = 1;
  int64_t first = 0;
  int64_t length;
};

// Takes kMaxPieces inputs to a launch.
void LaunchSum(const GpuDevice& device, const AddNPlan& plan, const Operands& io, SumPart part) {
  const DType dtype = Wrapping(io.outputs[0].dtype);
  const bool padded = !plan.row_lengths.empty();
  const bool strided = !padded && part.rows > 1;
  const auto start_of = [&](size_t input) {
    return Pointer(io.inputs[input]) + part.first * dtype.bytes +
           (part.first_row > 0 ? part.first_row * plan.row_strides[input] : 0);
  };
  const Pointer dst =
      Pointer(io.outputs[0]) + (part.first_row * plan.row_length + part.first) * dtype.bytes;

  const size_t inputs = io.inputs.size();
  const int64_t count = part.rows * part.length;
  int64_t lengths = part.length;
  int64_t addresses = dst.address();
  int64_t reach = count;
  for (size_t i = 0; i < inputs; ++i) {
    addresses |= start_of(i).address();
    if (padded) lengths |= plan.row_lengths[i];
    if (!strided) continue;
    addresses |= plan.row_strides[i];
    reach = std::max(reach,
                     std::abs(plan.row_strides[i]) / dtype.bytes * (part.rows - 1) + part.length);
  }
  const KernelId kernel = device.ForElements(Body::kAddN, dtype, lengths, addresses, reach);

  // The output cannot hold the running sum: it may be too narrow, or be a later input.
  const Pointer carry = inputs > kMaxPieces
                            ? device.queue().Temporary(count * AccumulatorBytes(dtype), nullptr)
                            : Pointer();
  for (size_t done = 0; done < inputs; done += kMaxPieces) {
    AddNParams params{.count = count / kernel.width,
                      .has_rows = padded || strided ? 1 : 0,
                      .row = DividerOf(part.length / kernel.width),
                      .terms = padded                 ? kPaddedTerms
                               : plan.weights.empty() ? kPlainTerms
                                                      : kWeightedTerms,
                      .term_count = static_cast<Long>(std::min<size_t>(inputs - done, kMaxPieces)),
                      .carries_in = done > 0 ? 1 : 0,
                      .carries_out = done + kMaxPieces < inputs ? 1 : 0,
                      .values = {},
                      .strides = {}};
    Pointer slots[2 + kMaxPieces] = {dst, carry};
    for (int i = 0; i < params.term_count; ++i) {
      slots[2 + i] = start_of(done + i);
      params.strides[i] =
          strided ? static_cast<Int>(plan.row_strides[done + i] / VectorBytes(kernel)) : 1;
      if (padded) params.values[i] = plan.row_lengths[done + i] / kernel.width;
      if (!plan.weights.empty()) params.values[i] = BitsOf(plan.weights[done + i], dtype);
    }
    device.LaunchItems(kernel, params, slots);
  }
}

void SumRowByRow(const GpuDevice& device, const AddNPlan& plan, const Operands& io) {
  for (int64_t row = 0; row < plan.row_count; ++row) {
    ForEachStretch(plan.row_length, io.outputs[0].dtype, [&](int64_t first, int64_t length) {
      LaunchSum(device, plan, io, {.first_row = row, .first = first, .length = length});
    });
  }
}

void SumAllRows(const GpuDevice& device, const AddNPlan& plan, const Operands& io) {
  LaunchSum(device, plan, io, {.rows = plan.row_count, .length = plan.row_length});
}

Refusal CheckDenseSum(const GpuDevice&, const AddNPlan& plan) {
  if (!plan.row_lengths.empty()) return "the rows differ in length";
  return plan.row_count == 1 ? kAccept : "an input is not dense";
}

Refusal CheckPaddedSum(const GpuDevice&, const AddNPlan& plan) {
  return plan.row_lengths.empty() ? "the rows have one length" : kAccept;
}

Refusal CheckStridedSum(const GpuDevice&, const AddNPlan& plan) {
  return plan.row_lengths.empty() ? kAccept : "the rows differ in length";
}

void RunStridedSum(const GpuDevice& device, const AddNPlan& plan, const Operands& io) {
  if (std::ranges::all_of(plan.row_strides, FitsPieceStride)) {
    SumAllRows(device, plan, io);
  } else {
    SumRowByRow(device, plan, io);  // Rows that are gigabytes apart are few.
  }
}

}  // namespace

void RegisterAddN(GpuTable& table) {
  table.Add<SumRowByRow, CheckDenseSum>("lanes", kRealTypes);
  table.Add<SumAllRows, CheckPaddedSum>("padded", kRealTypes);
  table.Add<RunStridedSum, CheckStridedSum>("rows", kRealTypes);
}

}  // namespace opkiln::gpu
