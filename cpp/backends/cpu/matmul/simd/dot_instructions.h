// The ways to take a word's dot product. Each says how A is staged, and how B is loaded.
//
// The instructions that came after a target's own are assembly, so that one copy of the file serves
// processors with and without them.
#pragma once

#include <array>

#include "backends/cpu/simd/lanes.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {

using Words = Vec<int32_t>;
template <typename T>
inline constexpr hn::Repartition<T, Tag<int32_t>> kAs;

// Two int16 terms a word, less their zero. It is exact, where vpmaddubsw would saturate.
struct Pairs {
  using Source = uint8_t;
  using Staged = int16_t;
  using Sums = Words;
  static constexpr int64_t kBWordBytes = 2;

  static int32_t StagedZero(uint8_t) { return 0; }
  template <typename Load>
  static HWY_INLINE auto Stage(Load load, uint8_t flip, uint8_t zero) {
    const hn::Rebind<uint8_t, decltype(kAs<int16_t>)> d8;
    return hn::PromoteTo(kAs<int16_t>, hn::Xor(load(d8), hn::Set(d8, flip))) -
           hn::Set(kAs<int16_t>, zero);
  }
  static HWY_INLINE Words LoadB(const std::byte* b) {
    const hn::Rebind<int8_t, decltype(kAs<int16_t>)> d8;
    return hn::BitCast(
        Tag<int32_t>(),
        hn::PromoteTo(kAs<int16_t>, hn::Load(d8, reinterpret_cast<const int8_t*>(b))));
  }
  static HWY_INLINE void Add(Words a, Words b, Sums& sums) {
    const Words products = hn::WidenMulPairwiseAdd(Tag<int32_t>(), hn::BitCast(kAs<int16_t>, a),
                                                   hn::BitCast(kAs<int16_t>, b));
#if HWY_ARCH_X86
    // gcc would add into the products' register, and move each sum back.
    asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(products.raw));
#else
    sums += products;
#endif
  }
};

struct WholeWords {
  static constexpr int64_t kBWordBytes = 4;
  static HWY_INLINE Words LoadB(const std::byte* b) {
    return hn::Load(Tag<int32_t>(), reinterpret_cast<const int32_t*>(b));
  }
};

// Four 8-bit terms a word. B's are signed, and so are A's on Arm.
template <bool kIsNative>
struct Quads : WholeWords {
  using Source = uint8_t;
  using Staged = std::conditional_t<HWY_ARCH_X86, uint8_t, int8_t>;
  using Sums = Words;
  static constexpr uint8_t kShift = HWY_ARCH_X86 ? 0 : 128;

  static int32_t StagedZero(uint8_t zero) { return zero - kShift; }
  template <typename Load>
  static HWY_INLINE auto Stage(Load load, uint8_t flip, uint8_t) {
    return hn::BitCast(kAs<Staged>, hn::Xor(load(kBytes), hn::Set(kBytes, flip ^ kShift)));
  }
  static HWY_INLINE void Add(Words a, Words b, Sums& sums) {
    if constexpr (!kIsNative) {
      sums = hn::SumOfMulQuadAccumulate(Tag<int32_t>(), hn::BitCast(kAs<Staged>, a),
                                        hn::BitCast(kAs<int8_t>, b), sums);
    } else {
#if !HWY_ARCH_X86
      asm(".arch armv8.2-a+dotprod+bf16\n\tsdot %0.4s, %1.16b, %2.16b"
          : "+w"(sums.raw)
          : "w"(a.raw), "w"(b.raw));
#elif HWY_TARGET <= HWY_AVX3
      asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#else
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#endif
    }
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// The same by vpmaddubsw, which adds pairs of products in 16 bits, and saturates. On Zen 3 it takes
// 1.3 times as many terms a cycle as Pairs.
struct SaturatingQuads : Quads<false> {
  static HWY_INLINE void Add(Words a, Words b, Sums& sums) {
    alignas(64) static constexpr auto kOnes = [] {
      std::array<int16_t, 32> ones{};
      ones.fill(1);
      return ones;
    }();
    auto pairs = hn::SatWidenMulPairwiseAdd(kAs<int16_t>, hn::BitCast(kAs<uint8_t>, a),
                                            hn::BitCast(kAs<int8_t>, b));
    // AVX2 has no register to spare for the ones.
    asm("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+v"(sums.raw), "+v"(pairs.raw) : "m"(kOnes));
  }
};
#endif

// Two bfloat16 terms a word, rounded from float32. The instruction flushes subnormals.
template <bool kIsNative>
struct BFloatPairs : WholeWords {
  using Source = float;
  using Staged = uint16_t;
  using Sums = Vec<float>;

  static int32_t StagedZero(uint8_t) { return 0; }
  template <typename Load>
  static HWY_INLINE auto Stage(Load load, uint8_t, uint8_t) {
    return Narrow<BFloat16>(load(Tag<float>()));
  }
  static HWY_INLINE void Add(Words a, Words b, Sums& sums) {
    if constexpr (!kIsNative) {
      const Tag<float> d;
      const Words upper = hn::Set(Tag<int32_t>(), -0x10000);
      sums = hn::MulAdd(hn::BitCast(d, a & upper), hn::BitCast(d, b & upper), sums);
      sums = hn::MulAdd(hn::BitCast(d, hn::ShiftLeft<16>(a)), hn::BitCast(d, hn::ShiftLeft<16>(b)),
                        sums);
    } else {
#if HWY_ARCH_X86
      asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#else
      asm(".arch armv8.2-a+dotprod+bf16\n\tbfdot %0.4s, %1.8h, %2.8h"
          : "+w"(sums.raw)
          : "w"(a.raw), "w"(b.raw));
#endif
    }
  }
};

struct DotInstructions {
  bool quads;
  bool bfloat16;
};

// Those that the processor has, for this target's vectors.
inline DotInstructions FindDotInstructions() {
#if HWY_ARCH_X86
  struct {
    unsigned a = 0, b = 0, c = 0, d = 0;
  } first, second;
  __get_cpuid_count(7, 0, &first.a, &first.b, &first.c, &first.d);
  if (first.a > 0) __get_cpuid_count(7, 1, &second.a, &second.b, &second.c, &second.d);
  if (HWY_TARGET <= HWY_AVX3)
    return {(first.c & bit_AVX512VNNI) != 0, (second.a & bit_AVX512BF16) != 0};
  return {HWY_TARGET == HWY_AVX2 && (second.a & bit_AVXVNNI) != 0, false};
#else
  constexpr uint64_t kHwcap2BFloat16 = 1 << 14;  // Older headers lack its name.
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          (getauxval(AT_HWCAP2) & kHwcap2BFloat16) != 0};
#endif
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
