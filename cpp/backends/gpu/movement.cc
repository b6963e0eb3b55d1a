#include "backends/gpu/movement.h"

#include <bit>
#include <cstring>

#include "backends/gpu/arguments.h"
#include "backends/gpu/kernels.h"

namespace opkiln::gpu {
namespace {

constexpr int64_t kMaxNarrowRowBytes = 128;
constexpr int64_t kCpuBlockBytes = 8192;  // The rows that neighbouring items share, in L1.

// An OR of all that a word must divide.
int64_t SizesOf(const CopyPlan& plan, Pointer src, Pointer dst) {
  int64_t sizes = plan.run_bytes | src.address() | dst.address();
  for (const Loop& loop : plan.loops) sizes |= loop.stride[kSrc] | loop.stride[kDst];
  return sizes;
}

void LaunchCopy(const GpuDevice& device, KernelId kernel, Loops loops, const Loop& steps,
                Pointer src, Pointer dst) {
  const int64_t word = VectorBytes(kernel);
  ForEachNest(loops, [&](Loops inner, const Odometer& at) {
    const Pointer slots[] = {src + at.offset(kSrc), dst + at.offset(kDst)};
    device.LaunchItems(kernel,
                       CopyParams{IterationCount(inner), NestOf(inner, word), StepsOf(steps, word)},
                       slots);
  });
}

// The loop that a CPU's items step along: the innermost long one, or else the longest.
size_t FindLine(Loops loops) {
  size_t line = loops.size() - 1;
  for (size_t i = line; i-- > 0 && loops[line].size < kCpuSteps / 4;) {
    if (loops[i].size > loops[line].size) line = i;
  }
  return line;
}

void RunCopy(const GpuDevice& device, const CopyPlan& plan, const Operands& io) {
  CopyWords(device, plan, io.inputs[0], io.outputs[0]);
}

Refusal CheckTranspose(const GpuDevice& device, const CopyPlan& plan) {
  const size_t columns = ContiguousSourceLoop(plan);
  if (!IsTransposition(plan)) return "it is not a transposition";
  if (device.is_cpu()) return "a CPU has no faster memory for the tile";
  if (plan.run_bytes > 16 || !std::has_single_bit<uint64_t>(plan.run_bytes))
    return "a run is not one word";
  if (std::min(plan.loops[columns].size, plan.loops.back().size) < kTileSide / 4)
    return "a side is narrow";
  return plan.run_bytes * kTileSide * (kTileSide + 1) <= device.facts().local_bytes
             ? kAccept
             : "a tile does not fit local memory";
}

void RunTranspose(const GpuDevice& device, const CopyPlan& plan, const Operands& io) {
  const Pointer src = io.inputs[0];
  const Pointer dst = io.outputs[0];
  const KernelId kernel = device.ForWords(Body::kTranspose, SizesOf(plan, src, dst),
                                          Reach(plan.loops) + plan.run_bytes);
  const int64_t word = VectorBytes(kernel);
  if (word != plan.run_bytes) return CopyWords(device, plan, src, dst);  // It is not aligned.

  const size_t column_loop = ContiguousSourceLoop(plan);
  const Loop rows = plan.loops.back();
  const Loop columns = plan.loops[column_loop];
  Loop matrices[kMaxRank];
  size_t count = 0;
  for (size_t i = 0; i + 1 < plan.loops.size(); ++i) {
    if (i != column_loop) matrices[count++] = plan.loops[i];
  }
  ForEachNest({matrices, count}, [&](Loops inner, const Odometer& at) {
    const TransposeParams params{.rows = rows.size,
                                 .columns = columns.size,
                                 .src_stride = rows.stride[kSrc] / word,
                                 .dst_stride = columns.stride[kDst] / word,
                                 .row_tiles = DividerOf(CeilDiv(rows.size, kTileSide)),
                                 .column_tiles = DividerOf(CeilDiv(columns.size, kTileSide)),
                                 .matrices = NestOf(inner, word)};
    const Pointer slots[] = {src + at.offset(kSrc), dst + at.offset(kDst)};
    device.LaunchGroups(
        kernel, params, slots,
        IterationCount(inner) * params.row_tiles.divisor * params.column_tiles.divisor);
  });
}

void RunFillByCopy(const GpuDevice& device, const FillPlan& plan, const Operands& io) {
  const int64_t bytes = std::ssize(plan.item);
  const Loop repeat{plan.count, {0, bytes}};
  CopyWords(device, {bytes, {&repeat, 1}}, device.queue().Temporary(bytes, plan.item.data()),
            io.outputs[0]);
}

// The shortest power of two that the item repeats with, or 0.
int64_t PeriodOf(std::span<const std::byte> item) {
  for (size_t period = 1; period <= 16 && item.size() % period == 0; period *= 2) {
    if (std::equal(item.begin() + static_cast<int64_t>(period), item.end(), item.begin()))
      return static_cast<int64_t>(period);
  }
  return 0;
}

Refusal CheckSplat(const GpuDevice&, const FillPlan& plan) {
  return PeriodOf(plan.item) > 0 ? kAccept : "the item does not divide a word";
}

void RunSplat(const GpuDevice& device, const FillPlan& plan, const Operands& io) {
  const int64_t period = PeriodOf(plan.item);
  Pointer dst = io.outputs[0];
  if (dst.address() % period != 0) return RunFillByCopy(device, plan, io);
  FillParams params{};
  for (size_t i = 0; i < std::span(params.pattern).size_bytes(); i += period) {
    std::memcpy(reinterpret_cast<std::byte*>(params.pattern) + i, plan.item.data(), period);
  }
  // A large array's ragged end gets a launch of its own, so that the rest has wide words.
  for (int64_t left = plan.count * std::ssize(plan.item); left > 0;) {
    const int64_t bytes = left > kMinSplitBytes ? left - left % 64 : left;
    const KernelId kernel = device.ForWords(Body::kFill, bytes | dst.address(), bytes);
    params.count = bytes / VectorBytes(kernel);
    device.LaunchItems(kernel, params, {&dst, 1});
    dst = dst + bytes;
    left -= bytes;
  }
}

// About how much memory a joined row takes. The rows of a view may overlap, or run backwards.
int64_t RowSpan(const JoinedRows& plan) {
  return std::max(std::abs(plan.row_stride), plan.row_bytes);
}

// Each launch takes up to kMaxPieces pieces that are neighbours in a joined row.
void JoinPieces(const GpuDevice& device, const JoinedRows& plan, Pointer joined, Tensors arrays,
                bool splits) {
  for (size_t next = 0; next < arrays.size();) {
    JoinParams params{};
    Pointer slots[1 + kMaxPieces];
    int count = 0;
    int64_t start = 0;
    int64_t sizes = plan.row_count > 1 ? plan.row_stride : 0;
    int64_t longest_stride = std::abs(plan.row_stride);
    for (; next < arrays.size() && count < kMaxPieces; ++next) {
      const Piece& piece = plan.pieces[next];
      if (piece.bytes == 0) continue;
      if (count == 0) start = piece.offset;
      if (count > 0 && piece.offset != start + params.ends[count - 1]) break;
      params.ends[count] = piece.offset + piece.bytes - start;
      const int64_t stride = plan.row_count > 1 ? piece.row_stride : 0;
      params.strides[count] = static_cast<Int>(stride);
      longest_stride = std::max(longest_stride, std::abs(stride));
      slots[++count] = arrays[next];
      sizes |= piece.bytes | stride | slots[count].address();
    }
    if (count == 0) return;
    slots[0] = joined + start;
    const int64_t row_bytes = params.ends[count - 1];
    // The rows of a broadcast take no more memory than one, but the items still have to be counted.
    const int64_t reach = (plan.row_count - 1) * std::max(longest_stride, row_bytes) + row_bytes;
    KernelId kernel = device.ForWords(Body::kJoin, sizes | slots[0].address(), reach);
    const int64_t word = VectorBytes(kernel);
    for (int i = 0; i < count; ++i) {
      params.ends[i] /= word;
      params.strides[i] /= static_cast<Int>(word);
    }
    params.row = DividerOf(params.ends[count - 1]);
    params.rows = plan.row_count;
    const bool by_rows =
        device.is_cpu() && RowSpan(plan) > kMaxNarrowRowBytes && plan.row_count >= kGroupSize;
    kernel.variant = by_rows ? 1 : 0;
    params.rows_per_item =
        device.is_cpu() ? std::clamp<int64_t>(kCpuBlockBytes / RowSpan(plan), 1, kCpuSteps) : 1;
    params.count =
        CeilDiv(plan.row_count, params.rows_per_item) * (by_rows ? 1 : params.row.divisor);
    params.joined_stride = plan.row_stride / word;
    params.splits = splits ? 1 : 0;
    device.LaunchItems(kernel, params, slots);
  }
}

bool StridesFit(const JoinedRows& plan) {
  return plan.row_count == 1 || std::ranges::all_of(plan.pieces, [](const Piece& piece) {
           return FitsPieceStride(piece.row_stride);
         });
}

// On a CPU, a plain copy is quicker than looking up each word's piece. On any device, it takes the
// pieces whose rows are too far apart for a join.
template <typename Plan>
Refusal CheckLargePieces(const GpuDevice& device, const Plan& plan) {
  if (!StridesFit(plan)) return kAccept;
  if (!device.is_cpu()) return "a GPU looks pieces up for free";
  if (RowSpan(plan) <= kMaxNarrowRowBytes) return "the rows are narrow";
  const auto is_few_lines = [](const Piece& piece) {
    return piece.bytes % 64 == 0 && piece.bytes < 4096;
  };
  if (std::ranges::all_of(plan.pieces, is_few_lines)) return "one pass of whole vectors is quicker";
  return plan.row_count * plan.row_bytes >= kMinSplitBytes * std::ssize(plan.pieces)
             ? kAccept
             : "the pieces are not worth a launch each";
}

template <typename Plan>
void RunPieceByPiece(const GpuDevice& device, const Plan& plan, const Operands& io) {
  for (size_t i = 0; i < plan.pieces.size(); ++i) {
    const Piece& piece = plan.pieces[i];
    if (piece.bytes == 0) continue;
    constexpr bool kSplits = std::is_same_v<Plan, SplitPlan>;
    const Loop rows{plan.row_count,
                    {kSplits ? plan.row_stride : piece.row_stride,
                     kSplits ? piece.row_stride : plan.row_stride}};
    CopyWords(device, {piece.bytes, {&rows, plan.row_count > 1 ? 1U : 0U}},
              kSplits ? Pointer(io.inputs[0]) + piece.offset : io.inputs[i],
              kSplits ? io.outputs[i] : Pointer(io.outputs[0]) + piece.offset);
  }
}

template <typename Plan>
Refusal CheckJoin(const GpuDevice&, const Plan& plan) {
  return StridesFit(plan) ? kAccept : "a piece's rows are 2 GiB apart or more";
}

void RunConcat(const GpuDevice& device, const ConcatPlan& plan, const Operands& io) {
  JoinPieces(device, plan, io.outputs[0], io.inputs, false);
}

void RunSplit(const GpuDevice& device, const SplitPlan& plan, const Operands& io) {
  JoinPieces(device, plan, io.inputs[0], io.outputs, true);
}

}  // namespace

void CopyWords(const GpuDevice& device, const CopyPlan& plan, Pointer src, Pointer dst) {
  const KernelId kernel =
      device.ForWords(Body::kCopy, SizesOf(plan, src, dst), Reach(plan.loops) + plan.run_bytes);
  const int64_t word = VectorBytes(kernel);
  Loop storage[kMaxRank + 1];
  size_t count = std::ranges::copy(plan.loops, storage).out - storage;
  if (plan.run_bytes > word || count == 0) storage[count++] = {plan.run_bytes / word, {word, word}};
  const std::span<Loop> loops(storage, count);
  if (!device.is_cpu()) return LaunchCopy(device, kernel, loops, kOneStep, src, dst);

  // A vector is a cache line already, so items that step along an outer loop would only jump about.
  size_t at = word == 64 ? count - 1 : FindLine(loops);
  if (plan.run_bytes == word && IsTransposition(plan) && at == count - 1) {
    // Neighbouring items then share the source's cache lines.
    const auto columns = loops.begin() + static_cast<int64_t>(ContiguousSourceLoop(plan));
    std::rotate(columns, columns + 1, loops.end());
    --at;
  }
  const Loop line = loops[at];
  const Loop steps{line.size < 2 * kCpuSteps ? line.size : kCpuSteps,
                   {line.stride[kSrc], line.stride[kDst]}};
  loops[at] = {line.size / steps.size,
               {steps.size * line.stride[kSrc], steps.size * line.stride[kDst]}};
  LaunchCopy(device, kernel, loops, steps, src, dst);
  if (const int64_t rest = line.size % steps.size) {
    loops[at].size = 1;
    LaunchCopy(device, kernel, loops, {rest, {line.stride[kSrc], line.stride[kDst]}},
               src + (line.size - rest) * line.stride[kSrc],
               dst + (line.size - rest) * line.stride[kDst]);
  }
}

void RegisterMovement(GpuTable& table) {
  table.Add<RunSplat, CheckSplat>("splat", kAnyType);
  table.Add<RunFillByCopy>("replicate", kAnyType);
  table.Add<RunTranspose, CheckTranspose>("transpose", kAnyType);
  table.Add<RunCopy>("words", kAnyType);
  table.Add<RunPieceByPiece<ConcatPlan>, CheckLargePieces<ConcatPlan>>("copies", kAnyType);
  table.Add<RunConcat, CheckJoin<ConcatPlan>>("words", kAnyType);
  table.Add<RunPieceByPiece<SplitPlan>, CheckLargePieces<SplitPlan>>("copies", kAnyType);
  table.Add<RunSplit, CheckJoin<SplitPlan>>("words", kAnyType);
}

}  // namespace opkiln::gpu
