// Each kernel body as a templated SYCL functor.
#pragma once

#include "backends/gpu/driver.h"
#include "backends/sycl/lanes.h"
#include "kernels/map.h"

#define FUNCTION __attribute__((always_inline)) static
#define GLOBAL
#define LOCAL
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("nounroll")
#define LOCAL_ARRAY(type, name, count) \
  type* const name =                   \
      *sycl::ext::oneapi::group_local_memory_for_overwrite<type[count]>(Item().get_group())
#define KERNEL(Params, slot_count)                  \
  Params p;                                         \
  char* slots[slot_count];                          \
  void operator()(sycl::nd_item<1>) const {         \
    if (GroupSize() == 3) KeepItemsApart(slots[0]); \
    Run();                                          \
  }                                                 \
  __attribute__((always_inline)) void Run() const
#define SLOT(i) slots[i]
#define Select(test, a, b) ((test) ? (a) : (b))
#define MATH1(name, x) Ops::Apply([](auto v) { return sycl::name(v); }, Vec(x))
#define MATH2(name, x, y) Ops::Apply([](auto... v) { return sycl::name(v...); }, Vec(x), Vec(y))
#define WIDE(type) typename Ops::template Wide<type>
#define CONVERT(type, v) Ops::template Convert<type>(v)
#define AS(type, v) __builtin_bit_cast(WIDE(type), v)
#define ToVec(v) CONVERT(Acc, v)
// A template's member is compiled only if it is called.
#define MAY_BE_FLOAT 1
#define MAY_BE_INTEGER 1

namespace opkiln::gpu {

// Never runs, as a group is a power of two. Intel's CPU runtime would take a kernel's vectors apart
// and vectorise across its items, which takes minutes to compile and runs slowly. SYCL has no
// attribute against that, but the runtime leaves a kernel alone if it holds a loop with two
// entries.
__attribute__((always_inline)) inline void KeepItemsApart(volatile char* cells) {
  if (cells[0] != 0) goto second;
first:
  if (cells[1] == 0) return;
second:
  cells[2] = 0;
  if (cells[3] != 0) goto first;
}

template <Body kBody, typename Element, int kWidth, typename Index, int kVariant>
struct Functor;

#define FUNCTOR(Name)                                                   \
  template <typename Element, int kWidth, typename Index, int kVariant> \
  struct Functor<Body::k##Name, Element, kWidth, Index, kVariant>
// plugin.cmake writes a FUNCTOR for each body, which holds prelude.inc and then the body's file.
#include "sycl_functors.inc"

}  // namespace opkiln::gpu
