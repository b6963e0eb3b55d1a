// Comes before a kernel's CUDA text, so that the host's compiler can build it.
#pragma once

#define __global__
#define __forceinline__ inline
#define __shared__ static
#define memcpy __builtin_memcpy

#define MATH(name, parameters, ...)                                                       \
  static inline float name parameters(float) { return __builtin_##name##f(__VA_ARGS__); } \
  static inline double name parameters(double) { return __builtin_##name(__VA_ARGS__); }
#define OF_ONE(type) (type x)
#define OF_TWO(type) (type x, type y)
#define OF_THREE(type) (type x, type y, type z)
#define UNARY(name) MATH(name, OF_ONE, x)
// clang-format off
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(log)
UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(rint) UNARY(sin) UNARY(sinh) UNARY(sqrt) UNARY(tan)
UNARY(tanh) UNARY(trunc)
MATH(atan2, OF_TWO, x, y) MATH(copysign, OF_TWO, x, y) MATH(fmod, OF_TWO, x, y)
MATH(pow, OF_TWO, x, y) MATH(fma, OF_THREE, x, y, z)

static inline unsigned __umulhi(unsigned a, unsigned b) { return 1UL * a * b >> 32; }
// clang-format on
static inline float HalfToFloat(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static inline unsigned short FloatToHalf(float x) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}

// The stand-in sets these before it runs a thread.
extern "C" {
struct RunningThread {
  unsigned thread;
  unsigned block;
  unsigned threads;
  void (*barrier)();
} running;
}
struct Dimension {
  unsigned x;
};
#define threadIdx (Dimension{running.thread})
#define blockIdx (Dimension{running.block})
#define blockDim (Dimension{running.threads})
#define __syncthreads() running.barrier()

template <typename A, typename B, typename C>
void CallWith(void (*kernel)(A, B, C), void** arguments) {
  kernel(*static_cast<A*>(arguments[0]), *static_cast<B*>(arguments[1]),
         *static_cast<C*>(arguments[2]));
}
