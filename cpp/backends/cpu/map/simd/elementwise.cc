#include <complex>

#include "backends/cpu/map/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// Stores compute(i, access) at dst + i, for each vector of a row. Vectors start at multiples of
// kGroup elements.
template <int kGroup = 1, typename T, typename Compute>
HWY_INLINE void Map(T* dst, int64_t n, bool stream, Compute compute) {
  constexpr int64_t kStep = kLanes<T>;
  const auto part = [&](int64_t i, int64_t count) HWY_ATTR {
    if (count > 0) Partial{count}.Store(compute(i, Partial{count}), dst + i);
  };
  int64_t i = 0;
  // A store that splits a cache line costs as much as two.
  if (n >= 16 * kStep && LanesToBoundary(dst) % kGroup == 0) {
    i = LanesToBoundary(dst);
    part(0, i);
    constexpr int64_t kPerLine = kLine / sizeof(T);
    for (; stream && i + kPerLine <= n; i += kPerLine) {
      for (int64_t j = i; j < i + kPerLine; j += kStep)
        Streamed{}.Store(compute(j, Whole{}), dst + j);
    }
  }
  for (; i + 2 * kStep <= n; i += 2 * kStep) {
    const Vec<T> first = compute(i, Whole{});
    const Vec<T> second = compute(i + kStep, Whole{});
    Whole{}.Store(first, dst + i);
    Whole{}.Store(second, dst + i + kStep);
  }
  if (i + kStep <= n) {
    Whole{}.Store(compute(i, Whole{}), dst + i);
    i += kStep;
  }
  part(i, n - i);
}

template <BinaryOp kOp, int kParts, typename V>
HWY_INLINE V Apply(V a, V b) {
  if constexpr (kOp == BinaryOp::kAdd) {
    return hn::Add(a, b);
  } else if constexpr (kOp == BinaryOp::kMaximum) {
    return MaxOrNaN(a, b);
  } else if constexpr (kOp == BinaryOp::kMinimum) {
    return MinOrNaN(a, b);
  } else if constexpr (kOp == BinaryOp::kSubtract) {
    return hn::Sub(a, b);
  } else if constexpr (kOp == BinaryOp::kDivide) {
    return hn::Div(a, b);
  } else if constexpr (kParts == 1) {
    return hn::Mul(a, b);
  } else {
    const V straight = hn::Mul(a, hn::DupEven(b));
    const V crossed = hn::Mul(hn::Reverse2(hn::DFromV<V>(), a), hn::DupOdd(b));
    return hn::OddEven(hn::Add(straight, crossed), hn::Sub(straight, crossed));
  }
}

// An element is kParts lanes: two for a complex number.
template <BinaryOp kOp, typename T, int kParts = 1>
HWY_FLATTEN void Binary(const BinaryRow& row, int64_t n) {
  const auto* a = reinterpret_cast<const T*>(row.a);
  const auto* b = reinterpret_cast<const T*>(row.b);
  auto* dst = reinterpret_cast<T*>(row.dst);
  if (row.b_is_scalar) {
    const Vec<T> scalar = kParts == 1 ? Splat(*b) : hn::OddEven(Splat(b[kParts - 1]), Splat(*b));
    Map<kParts>(dst, n * kParts, row.stream, [=](int64_t i, auto access) HWY_ATTR {
      return Apply<kOp, kParts>(access.Load(a + i), scalar);
    });
    return;
  }
  Map<kParts>(dst, n * kParts, row.stream, [=](int64_t i, auto access) HWY_ATTR {
    return Apply<kOp, kParts>(access.Load(a + i), access.Load(b + i));
  });
}

template <typename V>
HWY_INLINE V Leak(V x, V slope) {
  const V zero = hn::Zero(hn::DFromV<V>());
  return hn::IfThenElse(hn::Le(x, zero), hn::IfThenZeroElse(hn::Eq(slope, zero), hn::Mul(slope, x)),
                        x);
}

template <UnaryOp kOp, typename T>
HWY_FLATTEN void Unary(const UnaryRow<T>& row, int64_t n) {
  const T* src = row.src;
  const Vec<T> high = Splat(row.high.template As<T>());
  const auto map = [&](auto f) HWY_ATTR {
    Map(row.dst, n, row.stream, [=](int64_t i, auto access) HWY_ATTR {
      return AtMost(high, f(access.Load(src + i), i, access));
    });
  };
  if constexpr (kOp == UnaryOp::kRelu) {
    map([](Vec<T> x, int64_t, auto) HWY_ATTR { return Rectified(x); });
  } else if constexpr (kOp == UnaryOp::kClip) {
    const Vec<T> low = Splat(row.low.template As<T>());
    map([=](Vec<T> x, int64_t, auto) HWY_ATTR { return AtLeast(low, x); });
  } else if constexpr (kOp == UnaryOp::kSigmoid) {
    map([](Vec<T> x, int64_t, auto) HWY_ATTR { return Sigmoid(x); });
  } else if constexpr (kOp == UnaryOp::kHardSwish) {
    map([](Vec<T> x, int64_t, auto) HWY_ATTR { return HardSwish(x); });
  } else if constexpr (kOp == UnaryOp::kHardSigmoid) {
    const Vec<T> slope = hn::Set(Tag<T>(), row.slope);
    const Vec<T> offset = hn::Set(Tag<T>(), row.offset);
    map([=](Vec<T> x, int64_t, auto)
            HWY_ATTR { return WithinUnit(hn::Add(hn::Mul(slope, x), offset)); });
  } else if (const Accumulator<T>* slopes = row.slopes) {
    map([=](Vec<T> x, int64_t i, auto access)
            HWY_ATTR { return Leak(x, access.Load(slopes + i)); });
  } else {
    const Vec<T> slope = hn::Set(Tag<T>(), row.slope);
    map([=](Vec<T> x, int64_t, auto) HWY_ATTR { return Leak(x, slope); });
  }
}

template <typename T>
void AddElementwiseFor(ElementwiseKernels<T>& kernels) {
  using enum BinaryOp;
  using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                               std::type_identity<T>>::type;
  kernels.binary[static_cast<int>(kAdd)] = Binary<kAdd, Wrapping>;
  kernels.binary[static_cast<int>(kMultiply)] = Binary<kMultiply, Wrapping>;
  kernels.binary[static_cast<int>(kMaximum)] = Binary<kMaximum, T>;
  kernels.binary[static_cast<int>(kMinimum)] = Binary<kMinimum, T>;
  kernels.binary[static_cast<int>(kSubtract)] = Binary<kSubtract, Wrapping>;
  kernels.unary[static_cast<int>(UnaryOp::kRelu)] = Unary<UnaryOp::kRelu, T>;
  kernels.unary[static_cast<int>(UnaryOp::kClip)] = Unary<UnaryOp::kClip, T>;
  if constexpr (!std::is_integral_v<T>) {
    kernels.unary[static_cast<int>(UnaryOp::kLeakyRelu)] = Unary<UnaryOp::kLeakyRelu, T>;
    kernels.unary[static_cast<int>(UnaryOp::kSigmoid)] = Unary<UnaryOp::kSigmoid, T>;
    kernels.unary[static_cast<int>(UnaryOp::kHardSigmoid)] = Unary<UnaryOp::kHardSigmoid, T>;
    kernels.unary[static_cast<int>(UnaryOp::kHardSwish)] = Unary<UnaryOp::kHardSwish, T>;
    kernels.binary[static_cast<int>(kDivide)] = Binary<kDivide, T>;
  }
}

template <typename T>
void AddElementwiseFor(ElementwiseKernels<std::complex<T>>& kernels) {
  using enum BinaryOp;
  kernels.binary[static_cast<int>(kAdd)] = Binary<kAdd, T, 2>;
  kernels.binary[static_cast<int>(kMultiply)] = Binary<kMultiply, T, 2>;
}

}  // namespace

void AddSumKernels(MapKernels& map);

MapKernels* NewMapKernels() {
  auto* map = new MapKernels{};
  AddSumKernels(*map);
  map->elementwise.ForEach([](auto& kernels) { AddElementwiseFor(kernels); });
  return map;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
