// The epilogues of narrow products, and the sums of an integer depthwise convolution.
#include "backends/cpu/matmul/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

template <typename Byte, typename Access>
HWY_INLINE Vec<int32_t> LoadBytes(Access access, const void* src) {
  return hn::PromoteTo(Tag<int32_t>(), access.LoadAs(hn::Rebind<Byte, Tag<int32_t>>(),
                                                     static_cast<const Byte*>(src)));
}

// A Requantization, but for adding its zero.
struct Rounding {
  explicit HWY_INLINE Rounding(const Requantization& to)
      : low(Splat(to.low - to.zero)), high(Splat(to.high - to.zero)) {}
  HWY_INLINE Vec<float> Bounded(Vec<float> v) const { return hn::Min(hn::Max(v, low), high); }

  Vec<float> low;
  Vec<float> high;
};

// Calls store(sums, at, access) for each vector, where `at` counts items of the output. The vectors
// of a column share `store`, which for_column(column, access) makes.
template <typename ForColumn>
HWY_INLINE void ForEachIntegerSum(const SumsToStore& job, const ZeroTerms& zeros,
                                  ForColumn for_column) {
  const int32_t* const row_sums = zeros.row_sums;
  const int64_t m = job.m;
  const int64_t step = job.sums_step;
  const int64_t ldc = job.ldc;
  ForEachVector<int32_t>(job.n, [&](int64_t column, auto access) HWY_ATTR {
    const auto store = for_column(column, access);
    const Vec<int32_t> excess = Whole{}.Load(zeros.column_sums + column) * Splat(zeros.a_zero);
    const int32_t* sums = static_cast<const int32_t*>(job.sums) + column;
    if (row_sums == nullptr) {
      for (int64_t row = 0; row < m; ++row)
        store(Whole{}.Load(sums + row * step) - excess, row * ldc + column);
      return;
    }
    const Vec<int32_t> b_zeros = access.Load(zeros.b_zeros + column) - Splat(zeros.b_shift);
    for (int64_t row = 0; row < m; ++row) {
      store(Whole{}.Load(sums + row * step) - excess - b_zeros * Splat(row_sums[row]),
            row * ldc + column);
    }
  });
}

template <typename Access>
HWY_INLINE Vec<float> BiasAt(const SumsToStore& job, int64_t column, Access access) {
  return job.bias != nullptr ? access.Load(job.bias + column) : Splat(-0.0F);
}

template <typename Byte, bool kAdds>
HWY_FLATTEN void StoreBytes(const IntegerConvPlan& plan, const SumsToStore& job,
                            const ZeroTerms& zeros) {
  const Tag<float> d;
  const hn::Rebind<Byte, Tag<float>> d8;
  // Beside this number, the last bit of a float is worth 1.
  const Vec<float> rounder = Splat(0x1.8p23F);
  const Rounding own(plan.requantization);
  const Rounding total(plan.sum.result);
  const Vec<float> a_factor = Splat(plan.sum.a_factor);
  const Vec<float> b_factor = Splat(plan.sum.b_factor);
  const Vec<float> b_zero = Splat(plan.sum.b_zero);
  const float zero = kAdds ? plan.sum.result.zero : plan.requantization.zero;
  const Vec<int32_t> shift = Splat(static_cast<int32_t>(zero) - std::bit_cast<int32_t>(0x1.8p23F));
  const std::byte* const residual = job.residual;
  auto* const dst = reinterpret_cast<Byte*>(job.dst);
  ForEachIntegerSum(job, zeros, [&](int64_t column, auto access) HWY_ATTR {
    const Vec<float> scale = access.Load(job.scales + column);
    const Vec<float> bias = BiasAt(job, column, access);
    return [&, scale, bias, access](Vec<int32_t> sums, int64_t at) HWY_ATTR {
      Vec<float> v = own.Bounded((hn::ConvertTo(d, sums) + bias) * scale) + rounder;
      if constexpr (kAdds) {
        const Vec<float> other = hn::ConvertTo(d, LoadBytes<Byte>(access, residual + at));
        v = total.Bounded((v - rounder) * a_factor + (other - b_zero) * b_factor) + rounder;
      }
      access.StoreAs(hn::DemoteTo(d8, hn::BitCast(Tag<int32_t>(), v) + shift), d8, dst + at);
    };
  });
}

HWY_FLATTEN void StoreScaled(const SumsToStore& job, const ZeroTerms& zeros) {
  const auto* const residual = reinterpret_cast<const float*>(job.residual);
  auto* const dst = reinterpret_cast<float*>(job.dst);
  ForEachIntegerSum(job, zeros, [&](int64_t column, auto access) HWY_ATTR {
    const Vec<float> scale = access.Load(job.scales + column);
    const Vec<float> bias = BiasAt(job, column, access);
    return [=](Vec<int32_t> sums, int64_t at) HWY_ATTR {
      const Vec<float> v = hn::ConvertTo(Tag<float>(), sums) * scale + bias;
      access.Store(residual != nullptr ? v + access.Load(residual + at) : v, dst + at);
    };
  });
}

void StoreIntegers(const IntegerConvPlan& plan, ScalarType type, const SumsToStore& job,
                   const ZeroTerms& zeros) {
  const bool adds = job.residual != nullptr;
  if (type == ScalarType::kUInt8)
    return (adds ? StoreBytes<uint8_t, true> : StoreBytes<uint8_t, false>)(plan, job, zeros);
  if (type == ScalarType::kInt8)
    return (adds ? StoreBytes<int8_t, true> : StoreBytes<int8_t, false>)(plan, job, zeros);
  if (type == ScalarType::kFloat32) return StoreScaled(job, zeros);
  auto* const dst = reinterpret_cast<int32_t*>(job.dst);
  ForEachIntegerSum(job, zeros, [&](int64_t, auto access) HWY_ATTR {
    return [=](Vec<int32_t> sums, int64_t at) HWY_ATTR { access.Store(sums, dst + at); };
  });
}

HWY_FLATTEN void StoreFloats(Activation activation, const SumsToStore& given) {
  const SumsToStore job = given;
  const auto* residual = reinterpret_cast<const float*>(job.residual);
  ForEachVector<float>(job.n, [&](int64_t column, auto access) HWY_ATTR {
    const Vec<float> bias = BiasAt(job, column, access);
    const float* sums = static_cast<const float*>(job.sums) + column;
    for (int64_t row = 0, at = column; row < job.m; ++row, at += job.ldc) {
      Vec<float> v[] = {Whole{}.Load(sums + row * job.sums_step) + bias};
      if (residual != nullptr) v[0] += access.Load(residual + at);
      Activate(activation, v);
      access.Store(v[0], reinterpret_cast<float*>(job.dst) + at);
    }
  });
}

// x86 multiplies 16-bit halves faster than whole lanes. The upper halves of x are zero.
HWY_INLINE Vec<int32_t> SmallProduct(Vec<int32_t> x, Vec<int32_t> weight) {
#if HWY_ARCH_X86
  const hn::Repartition<int16_t, Tag<int32_t>> d16;
  return hn::WidenMulPairwiseAdd(Tag<int32_t>(), hn::BitCast(d16, x), hn::BitCast(d16, weight));
#else
  return x * weight;
#endif
}

// With kTaps, there are so many, and their weights stay in registers.
template <bool kIsSigned, int kTaps>
HWY_FLATTEN void SumTaps(const DepthwiseBlock& given) {
  const DepthwiseBlock job = given;
  const int64_t taps = kTaps > 0 ? kTaps : job.taps;
  ForEachVector<int32_t>(job.n, [&](int64_t column, auto access) HWY_ATTR {
    const auto weight_at = [&](int64_t tap) HWY_ATTR {
      return hn::LoadU(Tag<int32_t>(), job.weights + tap * job.weights_step + column);
    };
    [[maybe_unused]] Vec<int32_t> held[HWY_MAX(kTaps, 1)];
    HWY_UNROLL(9)
    for (int tap = 0; tap < kTaps; ++tap) held[tap] = weight_at(tap);
    const int64_t channel = job.first_channel + column;
    for (int64_t pixel = 0; pixel < job.m; ++pixel) {
      Vec<int32_t> sum = hn::Zero(Tag<int32_t>());
      HWY_UNROLL(9)
      for (int64_t tap = 0; tap < taps; ++tap) {
        Vec<int32_t> x = LoadBytes<uint8_t>(access, job.cells[pixel * taps + tap] + channel);
        if constexpr (kIsSigned) x = hn::Xor(x, Splat(0x80));
        sum += SmallProduct(x, kTaps > 0 ? held[tap] : weight_at(tap));
      }
      Whole{}.Store(sum, job.sums + pixel * job.sums_step + column);
    }
  });
}

void SumDepthwise(const DepthwiseBlock& job) {
  if (job.taps == 9) return (job.is_signed ? SumTaps<true, 9> : SumTaps<false, 9>)(job);
  (job.is_signed ? SumTaps<true, 0> : SumTaps<false, 0>)(job);
}

}  // namespace

void AddRequantizeKernels(NarrowKernels& narrow) {
  narrow.store_integers = StoreIntegers;
  narrow.store_floats = StoreFloats;
  narrow.depthwise = SumDepthwise;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
