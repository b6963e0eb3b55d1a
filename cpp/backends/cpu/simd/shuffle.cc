// Kernels that permute bytes within vectors.
#include <cstring>

#include "backends/cpu/simd/target.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SSE2

void AddShuffleKernels(SimdTables&) {}

#else
namespace {

using Bytes = hn::Vec<decltype(kBytes)>;

HWY_INLINE Bytes Permute(const std::byte* window, Bytes mask) {
  return hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, reinterpret_cast<const uint8_t*>(window)),
                                 mask);
}

HWY_INLINE void Put(Bytes v, std::byte* dst) {
  hn::StoreU(v, kBytes, reinterpret_cast<uint8_t*>(dst));
}

// Writes one vector of each step, with its masks in registers. With kAccumulate, ORs into it.
template <int kTerms, bool kAccumulate = false>
void ShufflePass(const ShuffleTerm* terms, const uint8_t* masks, const Source* sources, Target dst,
                 int64_t steps) {
  Bytes mask[kTerms];
  Source src[kTerms];
  HWY_UNROLL(8)
  for (int k = 0; k < kTerms; ++k) {
    mask[k] = hn::LoadU(kBytes, masks + k * kVector);
    src[k] = sources[terms[k].source];
    src[k].data += terms[k].offset;
  }
  for (int64_t step = 0; step < steps; ++step, dst.data += dst.stride) {
    Bytes v =
        kAccumulate ? hn::LoadU(kBytes, reinterpret_cast<uint8_t*>(dst.data)) : hn::Zero(kBytes);
    HWY_UNROLL(8)
    for (int k = 0; k < kTerms; ++k) {
      v = hn::Or(v, Permute(src[k].data, mask[k]));
      src[k].data += src[k].stride;
    }
    Put(v, dst.data);
  }
}

void Shuffle(const ShuffleSteps& program, const Source* src, const Target* dst, int64_t steps) {
  constexpr int kMaxTerms = 6;  // Their pointers and strides fill x86's registers.
  constexpr decltype(&ShufflePass<1>) kPasses[kMaxTerms] = {ShufflePass<1>, ShufflePass<2>,
                                                            ShufflePass<3>, ShufflePass<4>,
                                                            ShufflePass<5>, ShufflePass<6>};
  for (const ShuffleVector& vector : program.vectors) {
    const Target to{dst[vector.target].data + vector.offset, dst[vector.target].stride};
    const ShuffleTerm* terms = program.terms + vector.first_term;
    const uint8_t* masks = program.masks + vector.first_term * kVector;
    int done = (vector.term_count - 1) % kMaxTerms + 1;
    kPasses[done - 1](terms, masks, src, to, steps);
    for (; done < vector.term_count; done += kMaxTerms) {
      ShufflePass<kMaxTerms, true>(terms + done, masks + done * kVector, src, to, steps);
    }
  }
}

// Stores whole items at a time. The last store steps back to end with the row, so it needs a
// vector of another phase.
void RepeatRows(Source src, int64_t item_bytes, Target dst, int64_t row_bytes, int64_t rows) {
  HWY_ALIGN uint8_t phases[2 * kVector];
  for (int64_t i = 0, phase = 0; i < 2 * kVector; ++i) {
    phases[i] = static_cast<uint8_t>(phase);
    if (++phase == item_bytes) phase = 0;
  }
  const int64_t step = kVector / item_bytes * item_bytes;
  const Bytes first = hn::Load(kBytes, phases);
  const Bytes last = hn::LoadU(kBytes, phases + (row_bytes - kVector) % item_bytes);
  // A window may run on into the next rows, but not past the last one.
  const int64_t safe_rows =
      src.stride > 0 ? rows - CeilDiv(kShuffleWindow - item_bytes, src.stride) : 0;
  std::byte padded[kShuffleWindow] = {};

  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* item = src.Row(row);
    if (row >= safe_rows) item = static_cast<std::byte*>(std::memcpy(padded, item, item_bytes));
    std::byte* to = dst.Row(row);
    const Bytes v = Permute(item, first);
    for (int64_t i = 0; i + kVector < row_bytes; i += step) Put(v, to + i);
    Put(Permute(item, last), to + row_bytes - kVector);
  }
}

}  // namespace

void AddShuffleKernels(SimdTables& tables) {
  tables.move.shuffle = Shuffle;
  tables.move.repeat_rows = RepeatRows;
}

#endif

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
