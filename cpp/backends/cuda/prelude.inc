// The names that kernels/common.inc lists, for NVRTC with -default-device. It includes no header.
// gpu/source.h lists the macros that come before this file.
#define FUNCTION static __forceinline__
#define GLOBAL
#define LOCAL
#define UNROLL _Pragma("unroll")
#define LOCAL_ARRAY(type, name, count) __shared__ type name[count]
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__  // Taking its address makes no copy.
#else
#define IN_PLACE
#endif
// A grid holds under 2^31 blocks, so more take several launches. There are no launch bounds: 256
// threads fit a block with any number of registers, and ptxas would spill to fit one more block.
#define KERNEL(Params, slots)                                                           \
  struct Slots {                                                                        \
    char* at[slots];                                                                    \
  };                                                                                    \
  extern "C" __global__ void run(const IN_PLACE Params p, const IN_PLACE Slots buffers, \
                                 const Long first_group)
#define SLOT(i) buffers.at[i]
#define GroupId() ((Index)(first_group + blockIdx.x))
#define GlobalId() (GroupId() * GroupSize() + Lane())
#define Barrier() __syncthreads()
#define MulHi __umulhi

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;
#define char signed char  // On Arm it would be unsigned.
typedef long Long;
typedef ulong Ulong;
typedef int Int;
typedef uint Uint;
typedef uchar Byte;
typedef STORED T;
typedef ACC Acc;
typedef INDEX Index;
enum { kWidth = WIDTH, kVariant = VARIANT };

FUNCTION Index Lane() { return (Index)threadIdx.x; }
FUNCTION Index GroupSize() { return (Index)blockDim.x; }

template <typename To, typename From>
FUNCTION To SameBits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

#if WIDTH == 1
#define WIDE(type) type
#define Select(test, a, b) ((test) ? (a) : (b))

template <typename Function, typename... Es>
FUNCTION auto EachLane(Function function, Es... xs) {
  return function(xs...);
}
#else
// The kernels for a CPU, which the tests also run here, have long vectors that are not aligned.
#if defined(MAP_CODE) && VARIANT == 1
#define ALIGNED_LANES(E) 1
#else
#define ALIGNED_LANES(E) \
  (WIDTH == 16 && sizeof(E) > 1 ? 1 : WIDTH * sizeof(E) > 16 ? 16 / sizeof(E) : WIDTH)
#endif

// A vector with OpenCL's operators. A comparison gives a vector of bools.
template <typename E>
struct alignas(sizeof(E) * ALIGNED_LANES(E)) Wide {
  E at[kWidth];

  Wide() = default;
  __forceinline__ Wide(E x) {
    UNROLL
    for (int k = 0; k < kWidth; ++k) at[k] = x;
  }
#define BINARY(op, Result)                                              \
  friend __forceinline__ Wide<Result> operator op(Wide a, Wide b) {     \
    Wide<Result> result;                                                \
    UNROLL                                                              \
    for (int k = 0; k < kWidth; ++k) result.at[k] = a.at[k] op b.at[k]; \
    return result;                                                      \
  }
#define ARITHMETIC(op) \
  BINARY(op, E)        \
  friend __forceinline__ void operator op## = (Wide & a, Wide b) { a = a op b; }
  ARITHMETIC(+)
  ARITHMETIC(-)
  ARITHMETIC(*)
  ARITHMETIC(/)
  ARITHMETIC(&)
  ARITHMETIC(|)
  ARITHMETIC(^)
  ARITHMETIC(<<)
  ARITHMETIC(>>)
  BINARY(<, bool)
  BINARY(<=, bool)
  BINARY(>, bool)
  BINARY(>=, bool)
  BINARY(==, bool)
  BINARY(!=, bool)
  friend __forceinline__ Wide operator-(Wide a) {
    UNROLL
    for (int k = 0; k < kWidth; ++k) a.at[k] = -a.at[k];
    return a;
  }
};
#define WIDE(type) Wide<type>

template <typename Function, typename... Es>
FUNCTION auto EachLane(Function function, Wide<Es>... xs) {
  Wide<decltype(function(xs.at[0]...))> result;
  UNROLL
  for (int k = 0; k < kWidth; ++k) result.at[k] = function(xs.at[k]...);
  return result;
}

template <typename E>
FUNCTION Wide<E> Select(Wide<bool> test, Wide<E> a, Wide<E> b) {
  return EachLane([](bool holds, E x, E y) { return holds ? x : y; }, test, a, b);
}
#endif

typedef WIDE(ACC) Vec;

template <typename To, typename V>
FUNCTION auto Converted(V v) {
  return EachLane([](auto x) { return (To)x; }, v);
}
#define CONVERT(type, v) Converted<type>(v)
#define AS(type, v) SameBits<WIDE(type)>(v)
#define ToVec(v) CONVERT(Acc, v)
#define MATH1(name, x) EachLane([](Acc a) { return (Acc)name(a); }, (Vec)(x))
#define MATH2(name, x, y) EachLane([](Acc a, Acc b) { return (Acc)name(a, b); }, (Vec)(x), (Vec)(y))
FUNCTION WIDE(RING) ToRing(Vec v) { return AS(RING, v); }
FUNCTION Vec FromRing(WIDE(RING) v) { return AS(ACC, v); }

#if defined(IS_INTEGER)
#define MAY_BE_FLOAT 0
#define Exp(x) (x)  // Never reached, but it must compile.
FUNCTION Vec Fma(Vec a, Vec b, Vec c) { return a * b + c; }
FUNCTION Acc FromBits(Ulong bits) { return (Acc)bits; }
#else
#define MAY_BE_FLOAT 1
FUNCTION Vec Exp(Vec x) { return MATH1(exp, x); }
FUNCTION Vec Fma(Vec a, Vec b, Vec c) {
  return EachLane([](Acc x, Acc y, Acc z) { return (Acc)fma(x, y, z); }, a, b, c);
}
#if defined(IS_DOUBLE)
FUNCTION Acc FromBits(Ulong bits) { return SameBits<double>(bits); }
FUNCTION Acc LowestFinite() { return -0x1.fffffffffffffp1023; }
#else
FUNCTION Acc FromBits(Ulong bits) { return SameBits<float>((uint)bits); }
FUNCTION Acc LowestFinite() { return -0x1.fffffep127F; }
#endif
#endif
#define MAY_BE_INTEGER !MAY_BE_FLOAT
enum { kIsFloat = MAY_BE_FLOAT };

// The tests' stand-in for the device defines these two itself.
#if defined(__CUDA_ARCH__)
FUNCTION float HalfToFloat(ushort bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION ushort FloatToHalf(float x) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif
FUNCTION WIDE(float) FromHalves(WIDE(ushort) bits) {
  return EachLane([](ushort x) { return HalfToFloat(x); }, bits);
}
FUNCTION WIDE(ushort) ToHalves(WIDE(float) v) {
  return EachLane([](float x) { return FloatToHalf(x); }, v);
}

#if defined(IS_HALF)
FUNCTION Acc Widened(T x) { return HalfToFloat(x); }
FUNCTION T Narrowed(Acc x) { return FloatToHalf(x); }
#elif defined(IS_BFLOAT)
FUNCTION Acc Widened(T x) { return SameBits<float>((uint)x << 16); }
FUNCTION T Narrowed(Acc x) {
  const uint bits = SameBits<uint>(x);
  return (x != x ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
}
#else
FUNCTION Acc Widened(T x) { return x; }
FUNCTION T Narrowed(Acc x) { return x; }
#endif
FUNCTION Acc LoadOne(const T* src) { return Widened(*src); }
FUNCTION void StoreOne(Acc v, T* dst) { *dst = Narrowed(v); }
FUNCTION Vec Load(const T* src) {
  return EachLane([](T x) { return Widened(x); }, *(const WIDE(T)*)src);
}
FUNCTION void Store(Vec v, T* dst) {
  *(WIDE(T)*)dst = EachLane([](Acc x) { return Narrowed(x); }, v);
}
