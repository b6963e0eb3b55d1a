// Concat and Split, which are mirror images: both move between pieces and rows of a joined array.
#include <bit>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/move/shuffle.h"
#include "backends/cpu/move/streaming.h"

namespace opkiln::cpu {
namespace {

constexpr int64_t kMinLongPieceBytes = 1024;
constexpr int64_t kMaxShuffledPieceBytes = 24;  // On average. Wider pieces fill plain moves.

// Another core takes longer to fetch the list of many short pieces than it saves by copying them.
constexpr int64_t kMinSharedBytesOfShortPieces = int64_t{1} << 20;
constexpr int64_t kMinBlockRows = 16;  // Pays for the call per piece, and fills its cache lines.

int64_t AveragePieceBytes(const JoinedRows& plan) {
  return plan.row_bytes / std::ssize(plan.pieces);
}

bool CoversRows(const JoinedRows& plan) { return plan.row_bytes == plan.row_stride; }

Refusal CheckSpans(const JoinedRows& plan) {
  return plan.row_count < 4 || AveragePieceBytes(plan) >= kMinLongPieceBytes
             ? kAccept
             : "the pieces are short";
}

// A shuffle's cost per vector grows with the number of pieces, and a transposition's does not.
Refusal CheckPlanes(const JoinedRows& plan, size_t min_pieces) {
  if (plan.pieces.size() < min_pieces || plan.row_bytes < 16) return "there are few pieces";
  const int64_t bytes = plan.pieces[0].bytes;
  if (bytes > 8 || !std::has_single_bit(static_cast<uint64_t>(bytes))) {
    return "the pieces are not of 1, 2, 4 or 8 bytes";
  }
  for (int64_t offset = 0; const Piece& piece : plan.pieces) {
    if (piece.offset != offset || piece.bytes != bytes || piece.row_stride != bytes) {
      return "the pieces are not equal and dense";
    }
    offset += bytes;
  }
  return kAccept;
}

Refusal CheckShuffle(const CpuDevice& device, const JoinedRows& plan) {
  if (!device.move().CanShuffle()) return "the instruction set cannot permute bytes";
  if (!Shuffle::Repays(device, plan.row_count * std::ssize(plan.pieces)))
    return "there are few rows";
  if (std::ssize(plan.pieces) > Shuffle::kMaxStreams) return "there are many pieces";
  if (plan.row_bytes > Shuffle::kMaxRowBytes || AveragePieceBytes(plan) > kMaxShuffledPieceBytes) {
    return "the rows are wide";
  }
  return kAccept;
}

Cost RowCost(const JoinedRows& plan) {
  return {.bytes = 2 * plan.row_bytes,
          .cycles = std::ssize(plan.pieces),
          .grain = plan.row_bytes <= Shuffle::kMaxRowBytes ? kLineGrain : 1};
}

int64_t BlockRows(const JoinedRows& plan) {
  const int64_t rows = kStagingBytes / plan.row_bytes;
  const int64_t least = AveragePieceBytes(plan) <= 8 ? kLineGrain : kMinBlockRows;
  return std::max(rows - rows % least, least);
}

// Long pieces, or few rows. Threads divide the output by bytes, wherever the pieces end.
Refusal CheckConcatSpans(const CpuDevice&, const ConcatPlan& plan) { return CheckSpans(plan); }

void ConcatSpans(const CpuDevice& device, const ConcatPlan& plan, const Operands& io) {
  const MoveKernels& kernels = device.move();
  const int64_t total = plan.row_count * plan.row_stride;
  const bool stream = device.ShouldStream(total);
  const auto copy = stream ? kernels.stream : kernels.copy;
  std::byte* dst = Data(io.outputs[0]);

  const auto copy_span = [&](const Odometer& at, int64_t begin, int64_t bytes) {
    const int64_t row = at.index(0);
    const int64_t end = begin + bytes;
    std::byte* joined = dst + row * plan.row_stride;
    const auto index_at = [&](int64_t offset) {
      return std::ranges::upper_bound(plan.pieces, offset, {}, &Piece::offset) -
             plan.pieces.begin() - 1;
    };
    const auto copy_clipped = [&](int64_t i) {
      const Piece& piece = plan.pieces[i];
      const int64_t from = std::max(begin, piece.offset);
      const int64_t to = std::min(end, piece.offset + piece.bytes);
      if (from >= to) return;
      copy(Data(io.inputs[i]) + row * piece.row_stride + (from - piece.offset), joined + from,
           to - from);
    };
    int64_t first = 0;
    int64_t last = std::ssize(plan.pieces);
    if (begin > 0) {
      first = index_at(begin) + 1;
      copy_clipped(first - 1);
    }
    if (end < plan.row_stride) {
      last = index_at(end);
      if (last >= first) copy_clipped(last);
    }
    if (stream) {
      for (int64_t i = first; i < last; ++i) copy_clipped(i);
    } else if (first < last) {
      kernels.join_row(io.inputs.subspan(first, last - first), &plan.pieces[first], row, joined);
    }
  };
  const Loop rows{plan.row_count, {0, 0}};
  const bool alone = total < kMinSharedBytesOfShortPieces && plan.pieces.size() > 64 &&
                     AveragePieceBytes(plan) < kMinLongPieceBytes;
  const Cost cost{.bytes = alone ? 0 : 2, .grain = kLineGrain};
  device.ParallelFor(total, cost, [&](int64_t first, int64_t last) {
    ForEachLine({&rows, 1}, plan.row_stride, first, last, copy_span);
    if (stream) kernels.fence();
  });
}

Refusal CheckConcatShuffled(const CpuDevice& device, const ConcatPlan& plan) {
  if (const Refusal refusal = CheckShuffle(device, plan)) return refusal;
  return CoversRows(plan) ? kAccept : "some inputs are copied apart";
}

void ConcatShuffled(const CpuDevice& device, const ConcatPlan& plan, const Operands& io) {
  Shuffle::Run runs[Shuffle::kMaxStreams];
  const std::byte* starts[Shuffle::kMaxStreams];
  int64_t strides[Shuffle::kMaxStreams];
  std::byte padded[Shuffle::kMaxStreams][kMaxShuffleWindow] = {};
  size_t count = 0;
  for (size_t i = 0; i < plan.pieces.size(); ++i) {
    const Piece& piece = plan.pieces[i];
    if (piece.bytes == 0) continue;
    runs[count] = {static_cast<int>(count), 0, 0, piece.offset, piece.bytes};
    strides[count] = piece.row_stride;
    starts[count] = Data(io.inputs[i]);
    if (piece.row_stride == 0 && piece.bytes < kMaxShuffleWindow) {
      std::memcpy(padded[count], starts[count], piece.bytes);
      starts[count] = padded[count];
    }
    ++count;
  }
  const auto shuffle =
      Shuffle::For(device.move(), {runs, count}, {strides, count}, {&plan.row_stride, 1});

  const bool stream = device.ShouldStream(plan.row_count * plan.row_bytes);
  device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
    WriteRows(device.move(), stream, Data(io.outputs[0]), plan.row_bytes, first, last,
              [&](std::byte* to, int64_t begin, int64_t end) {
                const std::byte* sources[Shuffle::kMaxStreams];
                for (size_t i = 0; i < count; ++i) sources[i] = starts[i] + begin * strides[i];
                (*shuffle)(sources, &to, end - begin);
              });
  });
}

// Piece by piece, within blocks of rows that stay in cache. With kPlanes, by transposition.
template <bool kPlanes>
void ConcatBlocks(const CpuDevice& device, const ConcatPlan& plan, const Operands& io) {
  const MoveKernels& kernels = device.move();
  const int64_t block = BlockRows(plan);
  const int64_t width = plan.pieces[0].bytes;
  const bool stream = device.ShouldStream(plan.row_count * plan.row_bytes) && CoversRows(plan);
  const auto write = [&](std::byte* to, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block, to += block * plan.row_stride) {
      const int64_t rows = std::min(block, end - row);
      if (kPlanes && kernels.interleave(io.inputs, row * width, {to, plan.row_stride}, width, rows))
        continue;
      for (size_t i = 0; i < plan.pieces.size(); ++i) {
        const Piece& piece = plan.pieces[i];
        kernels.copy_rows(Source{Data(io.inputs[i]), piece.row_stride}.From(row),
                          {to + piece.offset, plan.row_stride}, piece.bytes, rows);
      }
    }
  };
  device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
    WriteRows(kernels, stream, Data(io.outputs[0]), plan.row_stride, first, last, write);
  });
}

// Long pieces, or few rows. Threads divide the outputs, taken row by row, by bytes.
Refusal CheckSplitSpans(const CpuDevice&, const SplitPlan& plan) { return CheckSpans(plan); }

void SplitSpans(const CpuDevice& device, const SplitPlan& plan, const Operands& io) {
  const MoveKernels& kernels = device.move();
  const int64_t total = plan.row_count * plan.row_bytes;
  const bool stream = device.ShouldStream(total);
  const auto copy = stream ? kernels.stream : kernels.copy;

  const auto copy_span = [&](const Odometer& at, int64_t begin, int64_t bytes) {
    const std::byte* joined = Data(io.inputs[0]) + at.offset(0);
    for (size_t i = 0; bytes > 0; ++i) {
      const Piece& piece = plan.pieces[i];
      const int64_t count = std::min(piece.bytes - begin, bytes);
      if (count > 0) {
        copy(joined + piece.offset + begin, Data(io.outputs[i]) + at.index(0) * piece.bytes + begin,
             count);
        bytes -= count;
      }
      begin = std::max<int64_t>(begin - piece.bytes, 0);
    }
  };
  const Loop rows{plan.row_count, {plan.row_stride, 0}};
  device.ParallelFor(total, {.bytes = 2, .grain = kLineGrain}, [&](int64_t first, int64_t last) {
    ForEachLine({&rows, 1}, plan.row_bytes, first, last, copy_span);
    if (stream) kernels.fence();
  });
}

Refusal CheckSplitShuffled(const CpuDevice& device, const SplitPlan& plan) {
  if (const Refusal refusal = CheckShuffle(device, plan)) return refusal;
  // With a window for every run, a shuffle is no better than moving the runs one by one.
  const int64_t stride = std::abs(plan.row_stride);
  return stride > 0 && stride <= int64_t{2} * kShuffleWindow ? kAccept
                                                             : "the input's rows are far apart";
}

void SplitShuffled(const CpuDevice& device, const SplitPlan& plan, const Operands& io) {
  Shuffle::Run runs[Shuffle::kMaxStreams];
  std::byte* starts[Shuffle::kMaxStreams];
  int64_t strides[Shuffle::kMaxStreams];
  size_t count = 0;
  for (size_t i = 0; i < plan.pieces.size(); ++i) {
    const Piece& piece = plan.pieces[i];
    if (piece.bytes == 0) continue;
    runs[count] = {0, piece.offset, static_cast<int>(count), 0, piece.bytes};
    strides[count] = piece.bytes;
    starts[count++] = Data(io.outputs[i]);
  }
  const auto shuffle =
      Shuffle::For(device.move(), {runs, count}, {&plan.row_stride, 1}, {strides, count});

  device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
    const std::byte* source = Data(io.inputs[0]) + first * plan.row_stride;
    std::byte* targets[Shuffle::kMaxStreams];
    for (size_t i = 0; i < count; ++i) targets[i] = starts[i] + first * strides[i];
    (*shuffle)(&source, targets, last - first);
  });
}

template <bool kPlanes>
void SplitBlocks(const CpuDevice& device, const SplitPlan& plan, const Operands& io) {
  const MoveKernels& kernels = device.move();
  const int64_t block = BlockRows(plan);
  const int64_t width = plan.pieces[0].bytes;
  device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; row += block) {
      const Source joined = Source{Data(io.inputs[0]), plan.row_stride}.From(row);
      const int64_t rows = std::min(block, last - row);
      if (kPlanes && kernels.deinterleave(joined, io.outputs, row * width, width, rows)) continue;
      for (size_t i = 0; i < plan.pieces.size(); ++i) {
        const Piece& piece = plan.pieces[i];
        kernels.copy_rows({joined.data + piece.offset, joined.stride},
                          Target{Data(io.outputs[i]), piece.bytes}.From(row), piece.bytes, rows);
      }
    }
  });
}

Refusal CheckConcatPlanes(const CpuDevice& device, const ConcatPlan& plan) {
  return CheckPlanes(plan, device.move().vector_bytes == 64 ? 7 : 5);
}

Refusal CheckSplitPlanes(const CpuDevice&, const SplitPlan& plan) { return CheckPlanes(plan, 5); }

}  // namespace

void RegisterConcatAndSplit(CpuTable& table) {
  table.Add<ConcatSpans, CheckConcatSpans>("spans", kAnyType);
  table.Add<ConcatBlocks<true>, CheckConcatPlanes>("planes", kAnyType);
  table.Add<ConcatShuffled, CheckConcatShuffled>("shuffle", kAnyType);
  table.Add<ConcatBlocks<false>>("rows", kAnyType);
  table.Add<SplitSpans, CheckSplitSpans>("spans", kAnyType);
  table.Add<SplitBlocks<true>, CheckSplitPlanes>("planes", kAnyType);
  table.Add<SplitShuffled, CheckSplitShuffled>("shuffle", kAnyType);
  table.Add<SplitBlocks<false>>("rows", kAnyType);
}

}  // namespace opkiln::cpu
