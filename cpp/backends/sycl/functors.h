// Each kernel body as a templated SYCL functor.
#pragma once

#include "backends/gpu/driver.h"
#include "backends/sycl/lanes.h"

#define FUNCTION __attribute__((always_inline)) static
#define GLOBAL
#define LOCAL
#define UNROLL _Pragma("unroll")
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

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kFill, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/fill.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kCopy, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/copy.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kTranspose, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/transpose.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kJoin, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/join.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kAddN, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/add_n.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kBinary, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/binary.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kUnary, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/unary.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kSoftmaxItems, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/softmax_items.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kSoftmaxGroups, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/softmax_groups.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kPool, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/pool.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kPoolIndices, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/pool_indices.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kPoolGlobal, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/pool_global.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kDepthwise, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/depthwise.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kDepthwiseTiles, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/depthwise_tiles.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kConv, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/conv.inc"
};

template <typename Element, int kWidth, typename Index, int kVariant>
struct Functor<Body::kConvTiles, Element, kWidth, Index, kVariant> {
#include "backends/sycl/prelude.inc"
// The body.
#include "backends/gpu/kernels/conv_tiles.inc"
};

}  // namespace opkiln::gpu
