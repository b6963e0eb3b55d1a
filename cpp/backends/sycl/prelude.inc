// The names that kernels/common.inc lists, as members of a functor. Its macros are in functors.h.
using Ops = Lanes<Element, kWidth>;
using T = typename Ops::Stored;
using Acc = typename Ops::Acc;
using Vec = typename Ops::Vec;
static constexpr bool kIsFloat = std::is_floating_point_v<Acc>;

FUNCTION sycl::nd_item<1> Item() { return sycl::ext::oneapi::this_work_item::get_nd_item<1>(); }
FUNCTION Index GlobalId() { return static_cast<Index>(Item().get_global_id(0)); }
FUNCTION Index GroupId() { return static_cast<Index>(Item().get_group(0)); }
FUNCTION Index Lane() { return static_cast<Index>(Item().get_local_id(0)); }
FUNCTION Index GroupSize() { return static_cast<Index>(Item().get_local_range(0)); }
FUNCTION void Barrier() { Item().barrier(sycl::access::fence_space::local_space); }
FUNCTION Uint MulHi(Uint a, Uint b) { return static_cast<Uint>(Ulong{a} * b >> 32); }

FUNCTION Vec Exp(Vec x) {
  if constexpr (kIsFloat) return MATH1(exp, x);
  return x;  // Never reached, but it must compile.
}
FUNCTION Vec Fma(Vec a, Vec b, Vec c) {
  if constexpr (kIsFloat) return Ops::Apply([](auto... v) { return sycl::fma(v...); }, a, b, c);
  return a * b + c;
}
FUNCTION Acc FromBits(Ulong bits) { return Ops::FromBits(bits); }
FUNCTION Acc LowestFinite() { return std::numeric_limits<Acc>::lowest(); }
FUNCTION Acc LoadOne(const T* src) { return Lanes<Element, 1>::Load(src); }
FUNCTION void StoreOne(Acc v, T* dst) { Lanes<Element, 1>::Store(v, dst); }
FUNCTION Vec Load(const T* src) { return Ops::Load(src); }
FUNCTION void Store(Vec v, T* dst) { Ops::Store(v, dst); }
FUNCTION typename Ops::Ring ToRing(Vec v) { return __builtin_bit_cast(typename Ops::Ring, v); }
FUNCTION Vec FromRing(typename Ops::Ring v) { return __builtin_bit_cast(Vec, v); }

// A kernel that mentions float16 runs only on a device that has it, so the others get stubs.
FUNCTION WIDE(float) FromHalves(WIDE(ushort) bits) {
  if constexpr (std::is_same_v<Element, Float16>) return CONVERT(float, AS(T, bits));
  return 0;
}
FUNCTION WIDE(ushort) ToHalves(WIDE(float) v) {
  if constexpr (std::is_same_v<Element, Float16>) return AS(ushort, CONVERT(T, v));
  return 0;
}

#include "backends/gpu/kernels/common.inc"
