// Concat and Split, which are mirror images: both move between pieces and rows of a joined array.
#include <array>
#include <cstdlib>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/shuffle.h"
#include "backends/cpu/streaming.h"

namespace opkiln::cpu {
namespace {

constexpr int64_t kMinLongPieceBytes = 1024;
constexpr int64_t kMaxShuffledPieceBytes = 24;  // On average. Wider pieces fill plain moves.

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

Refusal CheckShuffle(const CpuDevice& device, const JoinedRows& plan) {
  if (device.move().shuffle == nullptr) return "the instruction set cannot permute bytes";
  if (plan.row_count < Shuffle::kMinRows) return "there are few rows";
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
  return std::max(kStagingBytes / plan.row_bytes, kMinBlockRows);
}

// Long pieces, or few rows. Threads divide the output by bytes, wherever the pieces end.
template <typename Device, typename T>
struct ConcatSpansFunctor {
  using Plan = ConcatPlan;
  static Refusal Check(const Device&, const Plan& plan) { return CheckSpans(plan); }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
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
      if (begin > 0) copy_clipped((first = index_at(begin) + 1) - 1);
      if (end < plan.row_stride && (last = index_at(end)) >= first) copy_clipped(last);
      if (stream) {
        for (int64_t i = first; i < last; ++i) copy_clipped(i);
      } else if (first < last) {
        kernels.join_row(io.inputs.subspan(first, last - first), &plan.pieces[first], row, joined);
      }
    };
    const Loop rows{plan.row_count, {0, 0}};
    device.ParallelFor(total, {.bytes = 2, .grain = kLineGrain}, [&](int64_t first, int64_t last) {
      ForEachLine({&rows, 1}, plan.row_stride, first, last, copy_span);
      if (stream) kernels.fence();
    });
  }
};

template <typename Device, typename T>
struct ConcatShuffleFunctor {
  using Plan = ConcatPlan;

  static Refusal Check(const Device& device, const Plan& plan) {
    if (const Refusal refusal = CheckShuffle(device, plan)) return refusal;
    return CoversRows(plan) ? kAccept : "some inputs are copied apart";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    Shuffle::Run runs[Shuffle::kMaxStreams];
    const std::byte* starts[Shuffle::kMaxStreams];
    int64_t strides[Shuffle::kMaxStreams];
    std::byte padded[Shuffle::kMaxStreams][kShuffleWindow] = {};
    size_t count = 0;
    for (size_t i = 0; i < plan.pieces.size(); ++i) {
      const Piece& piece = plan.pieces[i];
      if (piece.bytes == 0) continue;
      runs[count] = {static_cast<int>(count), 0, 0, piece.offset, piece.bytes};
      strides[count] = piece.row_stride;
      starts[count] = Data(io.inputs[i]);
      if (piece.row_stride == 0 && piece.bytes < kShuffleWindow) {
        std::memcpy(padded[count], starts[count], piece.bytes);
        starts[count] = padded[count];
      }
      ++count;
    }
    const Shuffle shuffle(device.move(), {runs, count}, {strides, count}, {&plan.row_stride, 1});

    const bool stream = device.ShouldStream(plan.row_count * plan.row_bytes);
    device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
      WriteRows(device.move(), stream, Data(io.outputs[0]), plan.row_bytes, first, last,
                [&](std::byte* to, int64_t begin, int64_t end) {
                  const std::byte* sources[Shuffle::kMaxStreams];
                  for (size_t i = 0; i < count; ++i) sources[i] = starts[i] + begin * strides[i];
                  shuffle(sources, &to, end - begin);
                });
    });
  }
};

// Piece by piece, within blocks of rows that stay in cache.
template <typename Device, typename T>
struct ConcatFunctor {
  using Plan = ConcatPlan;

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const MoveKernels& kernels = device.move();
    const int64_t block = BlockRows(plan);
    const bool stream = device.ShouldStream(plan.row_count * plan.row_bytes) && CoversRows(plan);
    const auto write = [&](std::byte* to, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += block, to += block * plan.row_stride) {
        for (size_t i = 0; i < plan.pieces.size(); ++i) {
          const Piece& piece = plan.pieces[i];
          kernels.copy_rows(Source{Data(io.inputs[i]), piece.row_stride}.From(row),
                            {to + piece.offset, plan.row_stride}, piece.bytes,
                            std::min(block, end - row));
        }
      }
    };
    device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
      WriteRows(kernels, stream, Data(io.outputs[0]), plan.row_stride, first, last, write);
    });
  }
};

// Long pieces, or few rows. Threads divide the outputs, taken row by row, by bytes.
template <typename Device, typename T>
struct SplitSpansFunctor {
  using Plan = SplitPlan;
  static Refusal Check(const Device&, const Plan& plan) { return CheckSpans(plan); }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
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
          copy(joined + piece.offset + begin,
               Data(io.outputs[i]) + at.index(0) * piece.bytes + begin, count);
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
};

template <typename Device, typename T>
struct SplitShuffleFunctor {
  using Plan = SplitPlan;

  static Refusal Check(const Device& device, const Plan& plan) {
    if (const Refusal refusal = CheckShuffle(device, plan)) return refusal;
    // With a window for every run, a shuffle is no better than moving the runs one by one.
    const int64_t stride = std::abs(plan.row_stride);
    return stride > 0 && stride <= int64_t{2} * kShuffleWindow ? kAccept
                                                               : "the input's rows are far apart";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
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
    const Shuffle shuffle(device.move(), {runs, count}, {&plan.row_stride, 1}, {strides, count});

    device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
      const std::byte* source = Data(io.inputs[0]) + first * plan.row_stride;
      std::byte* targets[Shuffle::kMaxStreams];
      for (size_t i = 0; i < count; ++i) targets[i] = starts[i] + first * strides[i];
      shuffle(&source, targets, last - first);
    });
  }
};

template <typename Device, typename T>
struct SplitFunctor {
  using Plan = SplitPlan;

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const int64_t block = BlockRows(plan);
    device.ParallelFor(plan.row_count, RowCost(plan), [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; row += block) {
        const std::byte* joined = Data(io.inputs[0]) + row * plan.row_stride;
        for (size_t i = 0; i < plan.pieces.size(); ++i) {
          const Piece& piece = plan.pieces[i];
          device.move().copy_rows({joined + piece.offset, plan.row_stride},
                                  Target{Data(io.outputs[i]), piece.bytes}.From(row), piece.bytes,
                                  std::min(block, last - row));
        }
      }
    });
  }
};

}  // namespace

void RegisterConcatAndSplit(CpuTable& table) {
  table.Add<ConcatSpansFunctor>("spans", kAnyType);
  table.Add<ConcatShuffleFunctor>("shuffle", kAnyType);
  table.Add<ConcatFunctor>("rows", kAnyType);
  table.Add<SplitSpansFunctor>("spans", kAnyType);
  table.Add<SplitShuffleFunctor>("shuffle", kAnyType);
  table.Add<SplitFunctor>("rows", kAnyType);
}

}  // namespace opkiln::cpu
