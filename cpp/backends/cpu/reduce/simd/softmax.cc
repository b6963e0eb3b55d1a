#include "backends/cpu/reduce/rows.h"
#include "backends/cpu/scratch.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

constexpr int kChains = 4;  // Independent exponentials that hide one another's latency.
// A lane adds at most so many terms in a row, which bounds the rounding error of a long sum.
constexpr int64_t kMaxTerms = 64;

// Like Partial, but the other lanes load as -inf, whose exponential is 0.
template <typename T>
HWY_INLINE Vec<T> LoadTail(const T* src, int64_t count) {
  return hn::IfThenElse(hn::FirstN(Tag<T>(), count), Partial{count}.Load(src),
                        hn::Neg(hn::Inf(Tag<T>())));
}

template <typename T>
HWY_INLINE Accumulator<T> RowMax(const T* src, int64_t n) {
  constexpr int64_t kStep = kLanes<T>;
  if (n < kStep) return hn::ReduceMax(Tag<T>(), LoadTail(src, n));
  Vec<T> max = Whole{}.Load(src + n - kStep);
  int64_t i = 0;
  for (; i + 4 * kStep <= n; i += 4 * kStep) {
    const auto pair = [&](int64_t at) HWY_ATTR {
      return hn::Max(Whole{}.Load(src + at), Whole{}.Load(src + at + kStep));
    };
    max = hn::Max(max, hn::Max(pair(i), pair(i + 2 * kStep)));
  }
  for (; i + kStep < n; i += kStep) max = hn::Max(max, Whole{}.Load(src + i));
  return hn::ReduceMax(Tag<T>(), max);
}

// `ahead` elements further on is memory that the caller will want next.
template <typename T>
HWY_INLINE double ExpAndSumAhead(const T* src, Accumulator<T> max, Accumulator<T>* exps, int64_t n,
                                 int64_t ahead) {
  constexpr int64_t kStep = kLanes<T>;
  const Tag<T> d;
  const Vec<T> shift = hn::Set(d, max);
  double total = 0;
  Vec<T> sum = hn::Zero(d);
  int64_t i = 0;
  for (int64_t terms = 0; i + kChains * kStep <= n; i += kChains * kStep) {
    Vec<T> v[kChains];
    HWY_UNROLL(4)
    for (int k = 0; k < kChains; ++k) {
      if (k * kStep * sizeof(T) % kLine == 0) __builtin_prefetch(src + i + k * kStep + ahead);
      v[k] = hn::Sub(Whole{}.Load(src + i + k * kStep), shift);
    }
    ScaledExp(v);
    HWY_UNROLL(4)
    for (int k = 0; k < kChains; ++k) hn::StoreU(v[k], d, exps + i + k * kStep);
    sum = hn::Add(sum, hn::Add(hn::Add(v[0], v[1]), hn::Add(v[2], v[3])));
    if (++terms % kMaxTerms == 0) {
      total += hn::ReduceSum(d, sum);
      sum = hn::Zero(d);
    }
  }
  for (; i + kStep <= n; i += kStep) {
    Vec<T> v[] = {hn::Sub(Whole{}.Load(src + i), shift)};
    ScaledExp(v);
    hn::StoreU(v[0], d, exps + i);
    sum = hn::Add(sum, v[0]);
  }
  if (i < n) {
    Vec<T> v[] = {hn::Sub(LoadTail(src + i, n - i), shift)};
    ScaledExp(v);
    Partial{n - i}.Store(v[0], exps + i);
    sum = hn::Add(sum, v[0]);
  }
  return total + hn::ReduceSum(d, sum);
}

template <typename T>
double ExpAndSum(const T* src, Accumulator<T> max, Accumulator<T>* exps, int64_t n) {
  return ExpAndSumAhead(src, max, exps, n, 1024 / sizeof(T));
}

template <typename T>
HWY_INLINE void Scale(const Accumulator<T>* src, Accumulator<T> factor, T* dst, int64_t n) {
  constexpr int64_t kStep = kLanes<T>;
  const Vec<T> f = hn::Set(Tag<T>(), factor);
  int64_t i = 0;
  HWY_UNROLL(4)
  for (; i + kStep <= n; i += kStep) Whole{}.Store(hn::Mul(Whole{}.Load(src + i), f), dst + i);
  if (i < n) Partial{n - i}.Store(hn::Mul(Partial{n - i}.Load(src + i), f), dst + i);
}

template <typename D, typename Op>
HWY_INLINE void StoreFolded(D d, hn::Vec<D> v, Op op, hn::TFromD<D>* dst) {
  if constexpr (sizeof(v) > 16) {
    const hn::Half<D> half;
    StoreFolded(half, op(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), op, dst);
  } else {
    hn::StoreU(v, d, dst);
  }
}

// Reduces each vector to a number. They share the shuffles, and each takes its lanes in one order.
template <typename V, typename Op>
HWY_INLINE void ReduceEach(const V (&v)[kChains], Op op, hn::TFromV<V>* results) {
  const hn::DFromV<V> d;
  const auto pair = [&](V a, V b) HWY_ATTR {
    return op(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b));
  };
  if constexpr (sizeof(*results) == 4) {
    StoreFolded(d, pair(pair(v[0], v[2]), pair(v[1], v[3])), op, results);
  } else {
    StoreFolded(d, pair(v[0], v[1]), op, results);
    StoreFolded(d, pair(v[2], v[3]), op, results + 2);
  }
}

// For rows of a few vectors, which cannot fill the chains alone: each chain takes a row. A last
// group repeats its last row.
template <typename T>
void RowsAbreast(const T* src, T* dst, Accumulator<T>* exps, int64_t length, int64_t rows) {
  using Real = Accumulator<T>;
  constexpr int64_t kStep = kLanes<T>;
  constexpr int64_t kBatch = 16;
  const Tag<T> d;
  const int64_t pitch = RoundUp(length, kStep);
  const int64_t whole = length - length % kStep;
  for (; rows > 0; rows -= kBatch, src += kBatch * length, dst += kBatch * length) {
    const int64_t count = HWY_MIN(kBatch, rows);
    const auto row = [&](int64_t r) { return HWY_MIN(r, count - 1); };
    Real values[kBatch];
    for (int64_t r = 0; r < count; r += kChains) {
      Vec<T> max[kChains];
      HWY_UNROLL(4)
      for (int k = 0; k < kChains; ++k)
        max[k] = Whole{}.Load(src + row(r + k) * length + length - kStep);
      for (int64_t i = 0; i + kStep < length; i += kStep) {
        HWY_UNROLL(4)
        for (int k = 0; k < kChains; ++k)
          max[k] = hn::Max(max[k], Whole{}.Load(src + row(r + k) * length + i));
      }
      ReduceEach(max, [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); }, values + r);
    }
    for (int64_t r = 0; r < count; r += kChains) {
      Vec<T> sum[kChains];
      HWY_UNROLL(4)
      for (auto& chain : sum) chain = hn::Zero(d);
      const auto add = [&](int64_t i, auto load) HWY_ATTR {
        Vec<T> v[kChains];
        HWY_UNROLL(4)
        for (int k = 0; k < kChains; ++k) {
          const T* from = src + row(r + k) * length + i;
          __builtin_prefetch(from + count * length);
          v[k] = hn::Sub(load(from), hn::Set(d, values[r + k]));
        }
        ScaledExp(v);
        HWY_UNROLL(4)
        for (int k = 0; k < kChains; ++k) {
          hn::StoreU(v[k], d, exps + (r + k) * pitch + i);
          sum[k] = hn::Add(sum[k], v[k]);
        }
      };
      for (int64_t i = 0; i < whole; i += kStep)
        add(i, [](const T* from) HWY_ATTR { return Whole{}.Load(from); });
      if (whole < length)
        add(whole, [&](const T* from) HWY_ATTR { return LoadTail(from, length - whole); });
      ReduceEach(sum, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); }, values + r);
    }
    for (int64_t r = 0; r < count; ++r) {
      const Vec<T> factor = hn::Set(d, 1 / values[r]);
      ForEachTile(length, kStep, [&](int64_t i) HWY_ATTR {
        Whole{}.Store(hn::Mul(hn::LoadU(d, exps + r * pitch + i), factor), dst + r * length + i);
      });
    }
  }
}

// Takes each step for several rows before the next, so that short rows overlap in the pipeline.
template <typename T>
void Rows(const T* src, T* dst, Accumulator<T>* exps, int64_t length, int64_t rows) {
  using Real = Accumulator<T>;
  constexpr int64_t kBatch = 16;
  const int64_t pitch = RoundUp(length, kLanes<T>);
  for (int64_t first = 0; first < rows; first += kBatch) {
    const int64_t count = HWY_MIN(kBatch, rows - first);
    const auto start = [&](int64_t r) { return (first + r) * length; };
    Real values[kBatch];
    for (int64_t r = 0; r < count; ++r) values[r] = RowMax(src + start(r), length);
    for (int64_t r = 0; r < count; ++r) {
      values[r] = 1 / static_cast<Real>(ExpAndSumAhead(src + start(r), values[r], exps + r * pitch,
                                                       length, count * length));
    }
    for (int64_t r = 0; r < count; ++r) Scale(exps + r * pitch, values[r], dst + start(r), length);
  }
}

// kCount vectors of columns. Rows that are a power of two apart evict one another from the caches,
// so they are read once, into a buffer. Those that do not fit it have their exponentials taken
// twice.
template <int kCount, typename T, typename Access>
HWY_NOINLINE void Strip(const T* src, T* dst, int64_t length, int64_t stride, std::byte* scratch,
                        Access access) {
  auto* buffer = reinterpret_cast<Vec<T>(*)[kCount]>(scratch);
  constexpr int64_t kStep = kLanes<T>;
  constexpr int64_t kBuffered = cpu::kScratchBytes / (kChains * kVector);
  const Tag<T> d;

  Vec<T> max[kCount];
  Vec<T> total[kCount];
  Vec<T> lost[kCount];
  HWY_UNROLL(4)
  for (int k = 0; k < kCount; ++k) {
    max[k] = hn::Neg(hn::Inf(d));
    total[k] = lost[k] = hn::Zero(d);
  }
  for (int64_t row = 0; row < length; ++row) {
    HWY_UNROLL(4)
    for (int k = 0; k < kCount; ++k) {
      const Vec<T> x = access.Load(src + row * stride + k * kStep);
      if (row < kBuffered) buffer[row][k] = x;
      max[k] = hn::Max(max[k], x);
    }
  }

  const auto exps_of = [&](int64_t row, Vec<T>(&v)[kCount]) HWY_ATTR {
    HWY_UNROLL(4)
    for (int k = 0; k < kCount; ++k) {
      v[k] = hn::Sub(row < kBuffered ? buffer[row][k] : access.Load(src + row * stride + k * kStep),
                     max[k]);
      if (k * kStep * sizeof(T) % kLine == 0) {
        __builtin_prefetch(src + row * stride + (kCount + k) * kStep, 0, 2);
        __builtin_prefetch(dst + row * stride + k * kStep, 0, 2);
      }
    }
    ScaledExp(v);
  };
  for (int64_t first = 0; first < length; first += kMaxTerms) {
    Vec<T> sum[kCount];
    HWY_UNROLL(4)
    for (int k = 0; k < kCount; ++k) sum[k] = lost[k];
    for (int64_t row = first; row < HWY_MIN(first + kMaxTerms, length); ++row) {
      Vec<T> v[kCount];
      exps_of(row, v);
      HWY_UNROLL(4)
      for (int k = 0; k < kCount; ++k) {
        if (row < kBuffered) buffer[row][k] = v[k];
        sum[k] = hn::Add(sum[k], v[k]);
      }
    }
    HWY_UNROLL(4)
    for (int k = 0; k < kCount; ++k) {  // Kahan's summation.
      const Vec<T> next = hn::Add(total[k], sum[k]);
      lost[k] = hn::Sub(sum[k], hn::Sub(next, total[k]));
      total[k] = next;
    }
  }

  HWY_UNROLL(4)
  for (int k = 0; k < kCount; ++k) total[k] = hn::Div(hn::Set(d, 1), total[k]);
  const auto store = [&](int64_t row, const Vec<T>(&v)[kCount]) HWY_ATTR {
    HWY_UNROLL(4)
    for (int k = 0; k < kCount; ++k)
      access.Store(hn::Mul(v[k], total[k]), dst + row * stride + k * kStep);
  };
  for (int64_t row = 0; row < HWY_MIN(length, kBuffered); ++row) store(row, buffer[row]);
  for (int64_t row = kBuffered; row < length; ++row) {
    Vec<T> v[kCount];
    exps_of(row, v);
    store(row, v);
  }
}

template <typename T>
void Columns(const T* src, T* dst, int64_t length, int64_t stride, int64_t n) {
  std::byte* scratch = cpu::ThreadScratch();
  constexpr int64_t kStep = kLanes<T>;
  int64_t i = 0;
  for (; i + kChains * kStep <= n; i += kChains * kStep)
    Strip<kChains>(src + i, dst + i, length, stride, scratch, Whole{});
  for (; i + kStep <= n; i += kStep) Strip<1>(src + i, dst + i, length, stride, scratch, Whole{});
  if (i < n) Strip<1>(src + i, dst + i, length, stride, scratch, Partial{n - i});
}

}  // namespace

void AddFoldKernels(ReduceKernels& reduce);
void AddNormalizeKernels(ReduceKernels& reduce);

ReduceKernels* NewReduceKernels() {
  auto* reduce = new ReduceKernels{};
  reduce->softmax.ForEach([]<typename T>(SoftmaxKernels<T>& kernels) {
    kernels = {.rows = Rows<T>,
               .rows_abreast = RowsAbreast<T>,
               .columns = Columns<T>,
               .max = RowMax<T>,
               .exp_and_sum = ExpAndSum<T>,
               .scale = Scale<T>};
  });
  AddFoldKernels(*reduce);
  AddNormalizeKernels(*reduce);
  return reduce;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
