// The names that kernels/common.inc lists, in OpenCL C 1.2. gpu/source.h lists the macros that
// come before this file, and the driver adds BUFFERS and BUFFER(i).
#pragma OPENCL FP_CONTRACT OFF
#if defined(IS_DOUBLE) && defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define UNROLL _Pragma("unroll")
#define LOCAL_ARRAY(type, name, count) __local type name[count]
// The hint keeps a CPU runtime from vectorising across items, which is slow to compile and to run.
#define KERNEL(Params, slots)                                                                     \
  typedef struct {                                                                                \
    long bytes[slots];                                                                            \
  } Offsets;                                                                                      \
  __kernel __attribute__((vec_type_hint(float4))) void run(const Params p, const Offsets offsets, \
                                                           BUFFERS)
#define SLOT(i) (BUFFER(i) + offsets.bytes[i])

// WIDE(float) is float4, or float.
#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#if WIDTH == 1
#define WIDE(name) name
#else
#define WIDE(name) PASTE(name, WIDTH)
#endif

typedef long Long;
typedef ulong Ulong;
typedef int Int;
typedef uint Uint;
typedef uchar Byte;
typedef STORED T;
typedef ACC Acc;
typedef WIDE(ACC) Vec;
typedef INDEX Index;
enum { kWidth = WIDTH, kVariant = VARIANT };

FUNCTION Index GlobalId() { return (Index)get_global_id(0); }
// A huge launch comes in parts, each with an offset.
FUNCTION Index GroupId() {
  return (Index)(get_group_id(0) + get_global_offset(0) / get_local_size(0));
}
FUNCTION Index Lane() { return (Index)get_local_id(0); }
FUNCTION Index GroupSize() { return (Index)get_local_size(0); }
#define Barrier() barrier(CLK_LOCAL_MEM_FENCE)
FUNCTION Uint MulHi(Uint a, Uint b) { return (Uint)((ulong)a * b >> 32); }
#define Select(test, a, b) ((test) ? (a) : (b))
#if WIDTH == 1
// PoCL's scalar functions round differently from its vector ones, and a result must not depend on
// where in an array its input lies. What the unused lanes cost on a GPU is not measured.
#define MATH1(name, x) name((PASTE(ACC, 4))(x)).s0
#define MATH2(name, x, y) name((PASTE(ACC, 4))(x), (PASTE(ACC, 4))(y)).s0
#else
#define MATH1(name, x) name(x)
#define MATH2(name, x, y) name(x, y)
#endif
#if defined(IS_INTEGER)
#define MAY_BE_FLOAT 0
#define Fma(a, b, c) ((a) * (b) + (c))
#define Exp(x) (x)  // Never reached, but it must compile.
#else
#define MAY_BE_FLOAT 1
#define Fma fma
#define Exp(x) MATH1(exp, x)
#endif
#define MAY_BE_INTEGER !MAY_BE_FLOAT
enum { kIsFloat = MAY_BE_FLOAT };

#define CONVERT(type, v) PASTE(convert_, WIDE(type))(v)
#define AS(type, v) PASTE(as_, WIDE(type))(v)
#define ToVec(v) CONVERT(ACC, v)
FUNCTION WIDE(RING) ToRing(Vec v) { return AS(RING, v); }
FUNCTION Vec FromRing(WIDE(RING) v) { return AS(ACC, v); }
FUNCTION WIDE(float) FromHalves(WIDE(ushort) bits) {
  return WIDE(vload_half)(0, (const half*)&bits);
}
FUNCTION WIDE(ushort) ToHalves(WIDE(float) v) {
  WIDE(ushort) bits;
  PASTE(WIDE(vstore_half), _rte)(v, 0, (half*)&bits);
  return bits;
}

#if defined(IS_DOUBLE)
FUNCTION Acc FromBits(Ulong bits) { return as_double(bits); }
FUNCTION Acc LowestFinite() { return -DBL_MAX; }
#elif defined(IS_HALF) || defined(IS_BFLOAT) || defined(IS_FLOAT)
FUNCTION Acc FromBits(Ulong bits) { return as_float((uint)bits); }
FUNCTION Acc LowestFinite() { return -FLT_MAX; }
#else
FUNCTION Acc FromBits(Ulong bits) { return (Acc)bits; }
#endif

typedef WIDE(STORED) InMemory
    __attribute__((aligned(sizeof(T) * ((WIDTH == 16) & (sizeof(T) > 1) ? 1 : WIDTH))));

#if defined(IS_HALF)
// These need no extension.
FUNCTION Acc LoadOne(GLOBAL const T* src) { return vload_half(0, (GLOBAL const half*)src); }
FUNCTION void StoreOne(Acc v, GLOBAL T* dst) { vstore_half_rte(v, 0, (GLOBAL half*)dst); }
// By way of their bits, since NVIDIA's vload_half4 loads 16 bits at a time.
FUNCTION Vec Load(GLOBAL const T* src) { return FromHalves(*(GLOBAL const InMemory*)src); }
FUNCTION void Store(Vec v, GLOBAL T* dst) { *(GLOBAL InMemory*)dst = ToHalves(v); }
#elif defined(IS_BFLOAT)
FUNCTION Acc LoadOne(GLOBAL const T* src) { return as_float((uint)*src << 16); }
FUNCTION Vec Load(GLOBAL const T* src) {
  return WIDE(as_float)(WIDE(convert_uint)(*(GLOBAL const InMemory*)src) << 16);
}
#define BFLOAT_BITS(v, bits) \
  ((v != v ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16)
FUNCTION void StoreOne(Acc v, GLOBAL T* dst) { *dst = (T)BFLOAT_BITS(v, as_uint(v)); }
FUNCTION void Store(Vec v, GLOBAL T* dst) {
  *(GLOBAL InMemory*)dst = CONVERT(ushort, BFLOAT_BITS(v, AS(uint, v)));
}
#else
FUNCTION Acc LoadOne(GLOBAL const T* src) { return *src; }
FUNCTION void StoreOne(Acc v, GLOBAL T* dst) { *dst = v; }
FUNCTION Vec Load(GLOBAL const T* src) { return *(GLOBAL const InMemory*)src; }
FUNCTION void Store(Vec v, GLOBAL T* dst) { *(GLOBAL InMemory*)dst = v; }
#endif
