// Kernels that permute bytes within vectors.
#include <array>
#include <cstring>

#include "backends/cpu/move/rows.h"
#include "backends/cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SSE2

void AddShuffleKernels(MoveKernels&) {}

#else
namespace {

using Bytes = hn::Vec<decltype(kBytes)>;

// Windows of 16 bytes, copied to each 16-byte part of the vector.
struct ByteWindows {
  Bytes mask;

  HWY_INLINE explicit ByteWindows(Bytes bytes) : mask(bytes) {}
  HWY_INLINE Bytes Merge(Bytes v, const std::byte* window) const {
    return hn::Or(v, hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, U8(window)), mask));
  }
};

#if HWY_TARGET <= HWY_AVX3
// Windows of kWindow bytes, whose lanes of type T move whole, anywhere in the vector.
template <typename T, int kWindow>
struct LaneWindows {
  static constexpr hn::ScalableTag<T> kTag{};
  hn::Mask<decltype(kTag)> wanted;
  decltype(hn::IndicesFromVec(kTag, hn::Zero(kTag))) indices;

  HWY_INLINE explicit LaneWindows(Bytes bytes) {
    const auto lanes = hn::BitCast(kTag, bytes);
    wanted = hn::TestBit(hn::Not(lanes), hn::Set(kTag, 0x80));
    auto index = hn::And(lanes, hn::Set(kTag, kVector - 1));
    if constexpr (sizeof(T) > 1) index = hn::ShiftRight<sizeof(T) / 2>(index);
    indices = hn::IndicesFromVec(kTag, index);
  }
  HWY_INLINE Bytes Merge(Bytes v, const std::byte* window) const {
    const auto lanes =
        hn::ResizeBitCast(kTag, hn::LoadU(hn::FixedTag<uint8_t, kWindow>(), U8(window)));
    return hn::BitCast(
        kBytes, hn::IfThenElse(wanted, hn::TableLookupLanes(lanes, indices), hn::BitCast(kTag, v)));
  }
};

// kSteps steps from `step` on, which share the cost of reading the program.
template <typename Windows, int kSteps>
HWY_INLINE void ShuffleGroup(const ShuffleSteps& program, const Source* sources,
                             const Target* targets, int64_t step) {
  const ShuffleTerm* term = program.terms;
  const uint8_t* mask = program.masks;
  for (const ShuffleVector vector : program.vectors) {
    Bytes v[kSteps];
    HWY_UNROLL(8)
    for (int s = 0; s < kSteps; ++s) v[s] = hn::Zero(kBytes);
    for (int k = 0; k < vector.term_count; ++k, ++term, mask += kVector) {
      const Windows windows(hn::LoadU(kBytes, mask));
      const Source src = sources[term->source].From(step);
      HWY_UNROLL(8)
      for (int s = 0; s < kSteps; ++s) v[s] = windows.Merge(v[s], src.Row(s) + term->offset);
    }
    const Target dst = targets[vector.target].From(step);
    HWY_UNROLL(8)
    for (int s = 0; s < kSteps; ++s) hn::StoreU(v[s], kBytes, U8(dst.Row(s) + vector.offset));
  }
}

// Prefetching the sources gains up to 20% from memory, but loses up to 10% in cache.
template <typename Windows>
void Shuffle(const ShuffleSteps& shared, const Source* src, const Target* dst, int64_t steps) {
  constexpr int kGroup = 8;
  const ShuffleSteps program = shared;
  int64_t step = 0;
  for (; step + kGroup <= steps; step += kGroup) {
    ShuffleGroup<Windows, kGroup>(program, src, dst, step);
  }
  for (; step < steps; ++step) ShuffleGroup<Windows, 1>(program, src, dst, step);
}

template <typename T>
constexpr ShuffleKernels kLaneShuffles{Shuffle<LaneWindows<T, 16> >, Shuffle<LaneWindows<T, 32> >,
                                       Shuffle<LaneWindows<T, 64> >};
#else
// Merges a few terms into one vector of each step, which with kAdds holds earlier terms. With
// kOneStride, one index serves all the windows.
template <bool kAdds, bool kOneStride, int... kTerm>
void ShufflePass(const Source* windows, const uint8_t* masks, Target dst, int64_t steps) {
  const Source src[] = {windows[kTerm]...};
  const ByteWindows terms[] = {ByteWindows(hn::LoadU(kBytes, masks + kTerm * kVector))...};
  HWY_UNROLL(4)
  for (int64_t step = 0; step < steps; ++step) {
    Bytes v = kAdds ? hn::LoadU(kBytes, U8(dst.Row(step))) : hn::Zero(kBytes);
    ((v = terms[kTerm].Merge(v, src[kTerm].data + step * src[kOneStride ? 0 : kTerm].stride)), ...);
    hn::StoreU(v, kBytes, U8(dst.Row(step)));
  }
}

// By the number of terms, from one up.
template <bool kAdds, bool kOneStride>
constexpr std::array kPasses{ShufflePass<kAdds, true, 0>, ShufflePass<kAdds, kOneStride, 0, 1>,
                             ShufflePass<kAdds, kOneStride, 0, 1, 2>,
                             ShufflePass<kAdds, kOneStride, 0, 1, 2, 3>};

// Narrow vectors are bound by the instructions that read the program. So each vector of a step is
// made for a block of steps at once, with its masks in registers. The block stays in L1.
// Against groups of steps, this is 1.35 times as fast in cache and 0.9 times from memory (AVX2).
// On AVX-512 it gains only while no other thread shares the L1 cache.
void ShuffleInPasses(const ShuffleSteps& program, const Source* sources, const Target* targets,
                     int64_t steps) {
  constexpr int64_t kBlockVectors = 8192 / kVector;
  constexpr int kMostTerms = kPasses<false, false>.size();
  static constexpr std::array kFirst{kPasses<false, false>, kPasses<false, true>};
  static constexpr std::array kLater{kPasses<true, false>, kPasses<true, true>};
  const int64_t block = HWY_MAX(kBlockVectors / std::ssize(program.vectors), 16);
  for (int64_t step = 0; step < steps; step += block) {
    const ShuffleTerm* term = program.terms;
    const uint8_t* masks = program.masks;
    for (const ShuffleVector& vector : program.vectors) {
      Target dst = targets[vector.target].From(step);
      dst.data += vector.offset;
      for (int done = 0; done < vector.term_count; done += kMostTerms) {
        const int count = HWY_MIN(vector.term_count - done, kMostTerms);
        Source windows[kMostTerms];
        bool one_stride = true;
        for (int k = 0; k < count; ++k, ++term) {
          windows[k] = sources[term->source].From(step);
          windows[k].data += term->offset;
          one_stride &= windows[k].stride == windows[0].stride;
        }
        const auto pass = (done == 0 ? kFirst : kLater)[one_stride ? 1 : 0][count - 1];
        pass(windows, masks, dst, HWY_MIN(block, steps - step));
        masks += count * kVector;
      }
    }
  }
}
#endif

// Stores whole items at a time. The last store steps back to end with the row, so it needs a
// vector of another phase.
template <int64_t kWidth>
void RepeatInVectors(Source src, int64_t item_bytes, Target dst, int64_t row_bytes, int64_t rows) {
  const hn::FixedTag<uint8_t, kWidth> d;
  HWY_ALIGN uint8_t phases[2 * kWidth];
  for (int64_t i = 0, phase = 0; i < 2 * kWidth; ++i) {
    phases[i] = static_cast<uint8_t>(phase);
    if (++phase == item_bytes) phase = 0;
  }
  const int64_t step = kWidth / item_bytes * item_bytes;
  const auto first = hn::Load(d, phases);
  const auto last = hn::LoadU(d, phases + (row_bytes - kWidth) % item_bytes);
  // A window may run on into the next rows, but not past the last one.
  const int64_t safe_rows =
      src.stride > 0 ? rows - CeilDiv(kShuffleWindow - item_bytes, src.stride) : 0;
  std::byte padded[kShuffleWindow] = {};

  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* item = src.Row(row);
    if (row >= safe_rows) item = static_cast<std::byte*>(std::memcpy(padded, item, item_bytes));
    uint8_t* to = U8(dst.Row(row));
    const auto window = hn::LoadDup128(d, U8(item));
    const auto v = hn::TableLookupBytes(window, first);
    for (int64_t i = 0; i + kWidth < row_bytes; i += step) hn::StoreU(v, d, to + i);
    hn::StoreU(hn::TableLookupBytes(window, last), d, to + row_bytes - kWidth);
  }
}

void RepeatRows(Source src, int64_t item_bytes, Target dst, int64_t row_bytes, int64_t rows) {
  const auto repeat =
      row_bytes < kVector ? RepeatInVectors<kShuffleWindow> : RepeatInVectors<kVector>;
  repeat(src, item_bytes, dst, row_bytes, rows);
}

}  // namespace

void AddShuffleKernels(MoveKernels& move) {
  auto& shuffles = move.shuffles;
#if HWY_TARGET == HWY_AVX3_DL
  shuffles[0] = kLaneShuffles<uint8_t>;
#elif HWY_TARGET == HWY_AVX3
  shuffles = {ShuffleKernels{Shuffle<ByteWindows>}, kLaneShuffles<uint16_t>,
              kLaneShuffles<uint32_t>};
#else
  shuffles.fill(ShuffleKernels{ShuffleInPasses});
#endif
  move.repeat_rows = RepeatRows;
}

#endif

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
