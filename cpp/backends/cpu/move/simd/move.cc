// Copies and fills of contiguous runs.
#include <cstring>

#include "backends/cpu/move/rows.h"
#include "backends/cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

HWY_INLINE int64_t BytesToBoundary(const std::byte* p, int64_t alignment) {
  return -reinterpret_cast<intptr_t>(p) & (alignment - 1);
}

template <int64_t kSize>
HWY_INLINE void Move(const std::byte* src, std::byte* dst) {
  if constexpr (kSize < 16) {
    std::memcpy(dst, src, kSize);
  } else if constexpr (kSize <= kVector) {
    const hn::FixedTag<uint8_t, kSize> d;
    hn::StoreU(hn::LoadU(d, U8(src)), d, U8(dst));
  } else {
    Move<kSize / 2>(src, dst);
    Move<kSize / 2>(src + kSize / 2, dst + kSize / 2);
  }
}

// Movers copy one run. Choosing one outside the loop leaves no branch on the size inside it.
template <int64_t kSize>
struct Exactly {
  HWY_INLINE void operator()(const std::byte* src, std::byte* dst, int64_t) const {
    Move<kSize>(src, dst);
  }
};

// From kSize to twice that, as two moves that overlap.
template <int64_t kSize>
struct UpToTwice {
  HWY_INLINE void operator()(const std::byte* src, std::byte* dst, int64_t bytes) const {
    Move<kSize>(src, dst);
    Move<kSize>(src + bytes - kSize, dst + bytes - kSize);
  }
};

// More than two lines. Aligns the stores, since a split store costs more than a split load.
struct Long {
  HWY_INLINE void operator()(const std::byte* src, std::byte* dst, int64_t bytes) const {
    int64_t i = BytesToBoundary(dst, kVector);
    if (i != 0) Move<kVector>(src, dst);
    for (; i + 2 * kLine < bytes; i += 2 * kLine) Move<2 * kLine>(src + i, dst + i);
    if (i + kLine < bytes) Move<kLine>(src + i, dst + i);
    Move<kLine>(src + bytes - kLine, dst + bytes - kLine);
  }
};

template <typename Body>
HWY_INLINE void WithMover(int64_t bytes, const Body& body) {
  if (bytes > 128) return body(Long{});
  if (bytes > 64) return body(UpToTwice<64>{});
  if (bytes > 32) return body(UpToTwice<32>{});
  if (bytes == 32) return body(Exactly<32>{});
  if (bytes > 16) return body(UpToTwice<16>{});
  if (bytes == 16) return body(Exactly<16>{});
  if (bytes > 8) return body(UpToTwice<8>{});
  if (bytes == 8) return body(Exactly<8>{});
  if (bytes > 4) return body(UpToTwice<4>{});
  if (bytes == 4) return body(Exactly<4>{});
  if (bytes == 3) return body(UpToTwice<2>{});
  if (bytes == 2) return body(Exactly<2>{});
  if (bytes == 1) return body(Exactly<1>{});
}

HWY_INLINE void CopyInline(const std::byte* src, std::byte* dst, int64_t bytes) {
  WithMover(bytes, [&](auto move) HWY_ATTR { move(src, dst, bytes); });
}

void Copy(const std::byte* src, std::byte* dst, int64_t bytes) { CopyInline(src, dst, bytes); }

// Only whole lines are streamed: a partly written one would be read back from memory.
void Stream(const std::byte* src, std::byte* dst, int64_t bytes) {
  int64_t i = HWY_MIN(BytesToBoundary(dst, kLine), bytes);
  Copy(src, dst, i);
  for (; i + kLine <= bytes; i += kLine) {
    for (int64_t j = 0; j < kLine; j += kVector) {
      hn::Stream(hn::LoadU(kBytes, U8(src + i + j)), kBytes, U8(dst + i + j));
    }
  }
  Copy(src + i, dst + i, bytes - i);
}

void Fence() { hwy::FlushStream(); }

// Returns how many items it took: whole vectors, but never the last item, whose neighbour may be
// outside the array.
template <typename T>
int64_t TakeEveryOther(const std::byte* src, std::byte* dst, int64_t count) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kStep = kVector / sizeof(T);
  const auto load = [&](int64_t at)
                        HWY_ATTR { return hn::BitCast(d, hn::LoadU(kBytes, U8(src + at))); };
  int64_t i = 0;
  for (; i + kStep < count; i += kStep) {
    const int64_t at = i * sizeof(T);
    hn::StoreU(hn::BitCast(kBytes, hn::ConcatEven(d, load(2 * at + kVector), load(2 * at))), kBytes,
               U8(dst + at));
  }
  return i;
}

void CopyRows(Source src, Target dst, int64_t row_bytes, int64_t rows) {
  if (IsEveryOther(src.stride, dst.stride, row_bytes)) {
    const auto take = row_bytes == 1   ? TakeEveryOther<uint8_t>
                      : row_bytes == 2 ? TakeEveryOther<uint16_t>
                      : row_bytes == 4 ? TakeEveryOther<uint32_t>
                                       : TakeEveryOther<uint64_t>;
    const int64_t done = take(src.data, dst.data, rows);
    src = src.From(done);
    dst = dst.From(done);
    rows -= done;
  }
  WithMover(row_bytes, [=](auto move) HWY_ATTR {
    const std::byte* from = src.data;
    std::byte* to = dst.data;
    HWY_UNROLL(2)
    for (int64_t row = 0; row < rows; ++row, from += src.stride, to += dst.stride) {
      move(from, to, row_bytes);
    }
  });
}

void CopyRuns(Source src, Target dst, std::span<const RunOffsets> offsets, int64_t run_bytes,
              int64_t rows) {
  WithMover(run_bytes, [=](auto move) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* from = src.Row(row);
      std::byte* to = dst.Row(row);
      HWY_UNROLL(2)
      for (const RunOffsets run : offsets) move(from + run.src, to + run.dst, run_bytes);
    }
  });
}

HWY_FLATTEN void JoinRow(Tensors arrays, const Piece* pieces, int64_t row, std::byte* joined_row) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Piece piece = pieces[i];
    CopyInline(HostAddress(arrays[i]) + row * piece.row_stride, joined_row + piece.offset,
               piece.bytes);
  }
}

void Fill(const std::byte* item, int64_t item_bytes, std::byte* dst, int64_t bytes, bool stream) {
  // Twice a vector, so that a load from any phase of the pattern is whole.
  HWY_ALIGN std::byte pattern[2 * kVector];
  hn::Vec<decltype(kBytes)> v;
  const auto splat = [&]<typename T>(T value) HWY_ATTR {
    std::memcpy(&value, item, sizeof(T));
    v = hn::BitCast(kBytes, hn::Set(hn::ScalableTag<T>(), value));
  };
  switch (item_bytes) {
    case 1:
      splat(uint8_t{});
      break;
    case 2:
      splat(uint16_t{});
      break;
    case 4:
      splat(uint32_t{});
      break;
    case 8:
      splat(uint64_t{});
      break;
    default:
      std::memcpy(pattern, item, 16);
      v = hn::LoadDup128(kBytes, U8(pattern));
  }
  hn::Store(v, kBytes, U8(pattern));
  if (bytes < kVector) return Copy(pattern, dst, bytes);

  hn::StoreU(v, kBytes, U8(dst));
  hn::StoreU(v, kBytes, U8(dst + bytes - kVector));
  int64_t i = BytesToBoundary(dst, kVector);
  if ((i & (item_bytes - 1)) != 0) {
    hn::Store(v, kBytes, U8(pattern + kVector));
    v = hn::LoadU(kBytes, U8(pattern + i));
  }
  if (stream) {
    for (; i + kVector <= bytes; i += kVector) hn::Stream(v, kBytes, U8(dst + i));
    Fence();
  }
  HWY_UNROLL(4)
  for (; i + kVector <= bytes; i += kVector) hn::Store(v, kBytes, U8(dst + i));
}

}  // namespace

void AddShuffleKernels(MoveKernels& move);
void AddTransposeKernels(MoveKernels& move);

MoveKernels* NewMoveKernels() {
  MoveKernels& move = *new MoveKernels{};
  move.vector_bytes = kVector;
  move.copy = Copy;
  move.stream = Stream;
  move.fence = Fence;
  move.copy_rows = CopyRows;
  move.copy_runs = CopyRuns;
  move.join_row = JoinRow;
  move.fill = Fill;
  AddShuffleKernels(move);
  AddTransposeKernels(move);
  return &move;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
