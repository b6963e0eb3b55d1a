// Widening weights of 4 or 8 bits. A vector of words holds the same terms of adjacent columns.
#include "backends/cpu/matmul/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// Calls visit(i, code - zero) for each term of the words.
template <int kBits, typename Visit>
HWY_INLINE void ForEachCode(Vec<uint32_t> words, Vec<float> zero, Visit visit) {
  const Vec<uint32_t> mask = Splat((1U << kBits) - 1);
  [&]<int... kTerms>(std::integer_sequence<int, kTerms...>) HWY_ATTR {
    const auto code = [&](Vec<uint32_t> shifted) HWY_ATTR {
      return hn::ConvertTo(Tag<float>(), hn::BitCast(Tag<int32_t>(), shifted & mask)) - zero;
    };
    (visit(kTerms, code(hn::ShiftRight<kTerms * kBits>(words))), ...);
  }(std::make_integer_sequence<int, 32 / kBits>());
}

// Calls visit(terms, i, scale, zero, access) for each block, and for each vector of its columns.
template <typename Visit>
HWY_INLINE void ForEachBlock(const BlockWeights& job, Visit visit) {
  const int64_t size = job.plan.block;
  const Vec<float> plain_zero = Splat(job.plan.plain_zero());
  for (int64_t block = job.terms.first / size; block * size < job.terms.last; ++block) {
    const Range terms{HWY_MAX(block * size, job.terms.first),
                      HWY_MIN((block + 1) * size, job.terms.last)};
    const int64_t at = block * job.plan.n + job.columns.first;
    ForEachVector<float>(job.columns.size(), [&](int64_t i, auto access) HWY_ATTR {
      visit(terms, i, access.Load(job.scales + at + i),
            job.zeros != nullptr ? access.Load(job.zeros + at + i) : plain_zero, access);
    });
  }
}

template <int kBits>
HWY_FLATTEN void WidenBlocks(const BlockWeights& given, float* dst) {
  constexpr int kTerms = 32 / kBits;
  const BlockWeights job = given;
  const int64_t n = job.plan.n;
  const int64_t pitch = RoundUp(job.columns.size(), kLanes<float>);
  ForEachBlock(
      job, [&](Range terms, int64_t i, Vec<float> scale, Vec<float> zero, auto access) HWY_ATTR {
        const uint32_t* codes = job.codes + terms.first / kTerms * n + job.columns.first + i;
        float* row = dst + (terms.first - job.terms.first) * pitch + i;
        for (int64_t term = terms.first; term < terms.last; term += kTerms, codes += n) {
          __builtin_prefetch(codes + pitch);  // The next panel's.
          ForEachCode<kBits>(access.Load(codes), zero, [&](int, Vec<float> code) HWY_ATTR {
            Whole{}.Store(code * scale, row);
            row += pitch;
          });
        }
      });
}

template <int kBits>
HWY_FLATTEN void StreamBlocks(const BlockWeights& given, const float* a, float* sums) {
  constexpr int kTerms = 32 / kBits;
  const BlockWeights job = given;
  const int64_t n = job.plan.n;
  std::fill_n(sums, RoundUp(job.columns.size(), kLanes<float>), 0.0F);
  ForEachBlock(
      job, [&](Range terms, int64_t i, Vec<float> scale, Vec<float> zero, auto access) HWY_ATTR {
        const uint32_t* codes = job.codes + terms.first / kTerms * n + job.columns.first + i;
        Vec<float> parts[4] = {Splat(0.0F), Splat(0.0F), Splat(0.0F), Splat(0.0F)};
        for (int64_t term = terms.first; term < terms.last; term += kTerms, codes += n) {
          ForEachCode<kBits>(access.Load(codes), zero, [&](int k, Vec<float> code) HWY_ATTR {
            parts[k % 4] = hn::MulAdd(Splat(a[term + k]), code, parts[k % 4]);
          });
        }
        const Vec<float> total = (parts[0] + parts[1]) + (parts[2] + parts[3]);
        Whole{}.Store(hn::MulAdd(total, scale, Whole{}.Load(sums + i)), sums + i);
      });
}

}  // namespace

void AddBlockWeightKernels(NarrowKernels& narrow) {
  narrow.widen_blocks = [](const BlockWeights& weights, float* dst) {
    (weights.plan.bits == 4 ? WidenBlocks<4> : WidenBlocks<8>)(weights, dst);
  };
  narrow.stream_blocks = [](const BlockWeights& weights, const float* a, float* sums) {
    (weights.plan.bits == 4 ? StreamBlocks<4> : StreamBlocks<8>)(weights, a, sums);
  };
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
