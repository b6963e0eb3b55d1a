// The row kernels of reductions. A column takes its terms in their order, however they come in
// blocks.
#include "backends/cpu/reduce/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

template <Reduction kKind, typename V>
HWY_INLINE V Folded(V a, V b) {
  if constexpr (kKind == Reduction::kSum) return hn::Add(a, b);
  if constexpr (kKind == Reduction::kProduct) return hn::Mul(a, b);
  if constexpr (kKind == Reduction::kMax) return MaxOrNaN(a, b);
  if constexpr (kKind == Reduction::kMin) return MinOrNaN(a, b);
}

template <Reduction kKind, typename T>
HWY_INLINE Vec<T> Identity() {
  using Limits = std::numeric_limits<T>;
  if (kKind == Reduction::kSum) return hn::Set(Tag<T>(), static_cast<T>(-T{0}));
  if (kKind == Reduction::kProduct) return hn::Set(Tag<T>(), 1);
  if (kKind == Reduction::kMin)
    return hn::Set(Tag<T>(), Limits::has_infinity ? Limits::infinity() : Limits::max());
  return hn::Set(Tag<T>(),
                 Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest());
}

template <Reduction kKind, typename D>
HWY_INLINE hn::TFromD<D> FoldLanes(D d, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(d) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return FoldLanes<kKind>(half, Folded<kKind>(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

template <Reduction kKind, typename T>
HWY_FLATTEN void FoldRows(const std::byte* terms, int64_t length, int64_t rows,
                          std::byte* results) {
  constexpr int64_t kStep = kLanes<T>;
  constexpr int kSums = 4;  // Independent ones, which hide one another's latency.
  const auto* src = reinterpret_cast<const T*>(terms);
  for (int64_t row = 0; row < rows; ++row, src += length) {
    Vec<T> sums[kSums];
    HWY_UNROLL(4)
    for (Vec<T>& sum : sums) sum = Identity<kKind, T>();
    int64_t i = 0;
    for (; i + 2 * kStep * kSums <= length; i += 2 * kStep * kSums) {
      HWY_UNROLL(4)
      for (int k = 0; k < kSums; ++k) {  // Taking pairs halves the rounding error of a sum.
        const T* pair = src + i + 2 * kStep * k;
        sums[k] =
            Folded<kKind>(sums[k], Folded<kKind>(Whole{}.Load(pair), Whole{}.Load(pair + kStep)));
      }
    }
    for (; i + 2 * kStep <= length; i += 2 * kStep)
      sums[2] = Folded<kKind>(sums[2],
                              Folded<kKind>(Whole{}.Load(src + i), Whole{}.Load(src + i + kStep)));
    for (; i + kStep <= length; i += kStep) sums[0] = Folded<kKind>(sums[0], Whole{}.Load(src + i));
    if (i < length) {
      const Vec<T> rest = hn::IfThenElse(hn::FirstN(Tag<T>(), length - i),
                                         Partial{length - i}.Load(src + i), Identity<kKind, T>());
      sums[1] = Folded<kKind>(sums[1], rest);
    }
    reinterpret_cast<T*>(results)[row] = FoldLanes<kKind>(
        Tag<T>(), Folded<kKind>(Folded<kKind>(sums[0], sums[1]), Folded<kKind>(sums[2], sums[3])));
  }
}

// So many rows are read side by side, which the prefetchers can follow.
constexpr int64_t kRowsAbreast = 8;

template <Reduction kKind, typename T>
HWY_FLATTEN void FoldColumns(const ColumnBlock& block, std::byte* results) {
  const auto* src = reinterpret_cast<const T*>(block.terms);
  auto* sums = reinterpret_cast<T*>(results);
  const int64_t stride = block.stride;
  for (int64_t row = 0; row < block.rows; row += kRowsAbreast, src += kRowsAbreast * stride) {
    const int64_t count = HWY_MIN(kRowsAbreast, block.rows - row);
    const T* start = block.first_row + row == 0 ? src : sums;
    const int64_t skipped = start == src ? 1 : 0;
    int64_t i = 0;
    for (; i + 2 * kLanes<T> <= block.columns; i += 2 * kLanes<T>) {
      Vec<T> left = Whole{}.Load(start + i);
      Vec<T> right = Whole{}.Load(start + i + kLanes<T>);
      for (int64_t k = skipped; k < count; ++k) {
        left = Folded<kKind>(left, Whole{}.Load(src + k * stride + i));
        right = Folded<kKind>(right, Whole{}.Load(src + k * stride + i + kLanes<T>));
      }
      Whole{}.Store(left, sums + i);
      Whole{}.Store(right, sums + i + kLanes<T>);
    }
    ForEachVector<T>(block.columns - i, [&](int64_t j, auto access) HWY_ATTR {
      Vec<T> sum = access.Load(start + i + j);
      for (int64_t k = skipped; k < count; ++k)
        sum = Folded<kKind>(sum, access.Load(src + k * stride + i + j));
      access.Store(sum, sums + i + j);
    });
  }
}

// Where `x` is beyond `bound`, or either is NaN.
template <bool kAbove, typename V>
HWY_INLINE auto MayPass(V x, V bound) {
  return hn::Not(kAbove ? hn::Le(x, bound) : hn::Ge(x, bound));
}

template <bool kLargest, typename T>
HWY_FLATTEN void TrackColumns(const ColumnBlock& block, std::byte* extremes, std::byte* positions) {
  using Position = hwy::MakeSigned<T>;
  const Tag<Position> di;
  const auto* src = reinterpret_cast<const T*>(block.terms);
  auto* bests = reinterpret_cast<T*>(extremes);
  auto* places = reinterpret_cast<Position*>(positions);
  const int64_t stride = block.stride;
  for (int64_t row = 0; row < block.rows; row += kRowsAbreast, src += kRowsAbreast * stride) {
    const int64_t count = HWY_MIN(kRowsAbreast, block.rows - row);
    const int64_t first = block.first_row + row;
    ForEachVector<T>(block.columns, [&](int64_t i, auto access) HWY_ATTR {
      Vec<T> best = first == 0 ? access.Load(src + i) : Whole{}.Load(bests + i);
      Vec<Position> place = first == 0 ? hn::Zero(di) : Whole{}.Load(places + i);
      Vec<Position> here = hn::Set(di, static_cast<Position>(first));
      for (int64_t k = 0; k < count; ++k, here = hn::Add(here, hn::Set(di, 1))) {
        const Vec<T> x = access.Load(src + k * stride + i);
        const auto wins = hn::And(MayPass<kLargest>(x, best), hn::Eq(best, best));
        best = hn::IfThenElse(wins, x, best);
        place = hn::IfThenElse(hn::RebindMask(di, wins), here, place);
      }
      Whole{}.Store(best, bests + i);
      Whole{}.Store(place, places + i);
    });
  }
}

template <typename T, typename Test>
HWY_INLINE int64_t FindFirst(const std::byte* terms, int64_t n, Test test) {
  constexpr int64_t kStep = kLanes<T>;
  const auto* src = reinterpret_cast<const T*>(terms);
  const auto at = [&](int64_t i) HWY_ATTR { return test(Whole{}.Load(src + i)); };
  int64_t i = 0;
  for (; i + 4 * kStep <= n; i += 4 * kStep) {
    const auto any =
        hn::Or(hn::Or(at(i), at(i + kStep)), hn::Or(at(i + 2 * kStep), at(i + 3 * kStep)));
    if (!hn::AllFalse(Tag<T>(), any)) break;
  }
  for (; i < n; i += kStep) {
    const intptr_t lane =
        hn::FindFirstTrue(Tag<T>(), i + kStep <= n ? at(i) : test(Partial{n - i}.Load(src + i)));
    if (lane >= 0) return HWY_MIN(i + lane, n);
  }
  return n;
}

template <typename T>
int64_t FindEqual(const std::byte* terms, int64_t n, const std::byte* item) {
  const T value = *reinterpret_cast<const T*>(item);
  if (std::isnan(static_cast<double>(value)))
    return FindFirst<T>(terms, n, [](Vec<T> x) HWY_ATTR { return hn::Not(hn::Eq(x, x)); });
  return FindFirst<T>(terms, n,
                      [wanted = Splat(value)](Vec<T> x) HWY_ATTR { return hn::Eq(x, wanted); });
}

template <bool kAbove, typename T>
int64_t FindBeyond(const std::byte* terms, int64_t n, const std::byte* item) {
  const Vec<T> bound = Splat(*reinterpret_cast<const T*>(item));
  return FindFirst<T>(terms, n, [bound](Vec<T> x) HWY_ATTR { return MayPass<kAbove>(x, bound); });
}

template <typename T>
HWY_FLATTEN int64_t SplitShortRows(const std::byte* rows, int64_t length, int64_t count,
                                   std::byte* columns) {
  const auto* src = reinterpret_cast<const T*>(rows);
  auto* dst = reinterpret_cast<T*>(columns);
  const auto split = [&]<int kLength>() HWY_ATTR {
    int64_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) {
      Vec<T> v[4];
      if constexpr (kLength == 2) hn::LoadInterleaved2(Tag<T>(), src + 2 * i, v[0], v[1]);
      if constexpr (kLength == 3) hn::LoadInterleaved3(Tag<T>(), src + 3 * i, v[0], v[1], v[2]);
      if constexpr (kLength == 4)
        hn::LoadInterleaved4(Tag<T>(), src + 4 * i, v[0], v[1], v[2], v[3]);
      HWY_UNROLL(4)
      for (int k = 0; k < kLength; ++k) Whole{}.Store(v[k], dst + k * count + i);
    }
    return i;
  };
  if (length == 2) return split.template operator()<2>();
  if (length == 3) return split.template operator()<3>();
  return length == 4 ? split.template operator()<4>() : 0;
}

template <Reduction kKind, typename T>
void AddFold(FoldKernels& kernels) {
  kernels.rows[static_cast<int>(kKind)] = FoldRows<kKind, T>;
  kernels.columns[static_cast<int>(kKind)] = FoldColumns<kKind, T>;
}

template <typename T>
void AddFoldsOf(ReduceKernels& reduce) {
  FoldKernels& kernels = reduce.folds[static_cast<int>(kScalarTypeOf<T>)];
  AddFold<Reduction::kMax, T>(kernels);
  AddFold<Reduction::kMin, T>(kernels);
  kernels.split_short_rows = SplitShortRows<hwy::MakeUnsigned<T>>;
  if constexpr (Holds(kSummable, kScalarTypeOf<T>)) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    AddFold<Reduction::kSum, Wrapping>(kernels);
    AddFold<Reduction::kProduct, Wrapping>(kernels);
  }
  if constexpr (Holds(kRankable, kScalarTypeOf<T>)) {
    kernels.track_columns = {TrackColumns<false, T>, TrackColumns<true, T>};
    kernels.find_beyond = {FindBeyond<false, T>, FindBeyond<true, T>};
    kernels.find_equal = FindEqual<T>;
  }
}

}  // namespace

void AddFoldKernels(ReduceKernels& reduce) {
  [&]<typename... Ts>(Types<Ts...>) {
    (AddFoldsOf<Ts>(reduce), ...);
  }(kIntegerTypes + Types<float, double>());
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
