// The microkernel. The sums of up to six rows by one panel stay in registers: each term loads the
// panel's row of B once, and broadcasts one item of A for each row.
#include "backends/cpu/matmul/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kRegisters >= 32 ? 4 : 2;

// Calls visit(p, v, access) for each vector of a tile. `rest` lanes of a row's last one count.
template <int kRows, int kVectors, typename Real, typename Visit>
HWY_INLINE void ForEachSum(int64_t rest, Visit visit) {
  HWY_UNROLL(6)
  for (int p = 0; p < kRows; ++p) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      if (v + 1 < kVectors || rest == kLanes<Real>) {
        visit(p, v, Whole{});
      } else {
        visit(p, v, Partial{rest});
      }
    }
  }
}

// `next` advances by `next_step` bytes a term.
template <int kRows, int kVectors, typename Real>
HWY_NOINLINE void MultiplyTile(const GemmBlock<Real>& block, int64_t row, const char* next,
                               int64_t next_step) {
  constexpr int64_t kStep = kLanes<Real>;
  const Tag<Real> d;
  Vec<Real> sum[kRows * kVectors];
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) sum[i] = hn::Zero(d);

  // With few terms, the tile would wait longer for its outputs' lines than it takes to multiply.
  HWY_UNROLL(6)
  for (int p = 0; p < kRows; ++p) {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kVectors * kStep; i += kLine / int64_t{sizeof(Real)})
      __builtin_prefetch(block.c + (row + p) * block.ldc + i);
  }

  const Real* b = block.b;
  const int64_t ldb = block.ldb;
  const int64_t length = block.length;
  const Real* const* rows = block.rows + row;
  int64_t segments = block.segments;
  do {
    const Real* ends[kRows];
    HWY_UNROLL(6)
    for (int p = 0; p < kRows; ++p) ends[p] = rows[p] + length;
    int64_t k = -length;
    do {
      Vec<Real> panel[kVectors];
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) panel[v] = Whole{}.Load(b + v * kStep);
      __builtin_prefetch(next, 0, 2);
      next += next_step;
      b += ldb;
      HWY_UNROLL(6)
      for (int p = 0; p < kRows; ++p) {
        const Vec<Real> x = hn::Set(d, ends[p][k]);
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v)
          sum[p * kVectors + v] = hn::MulAdd(x, panel[v], sum[p * kVectors + v]);
      }
    } while (++k != 0);
    rows += block.m;
  } while (--segments != 0);

  const int64_t rest = block.n - (kVectors - 1) * kStep;
  const int64_t dst_step = block.ldc;
  const auto add = [&](const Real* terms, int64_t step) HWY_ATTR __attribute__((always_inline)) {
    ForEachSum<kRows, kVectors, Real>(
        rest, [&](int p, int v, auto access) HWY_ATTR __attribute__((always_inline)) {
          sum[p * kVectors + v] =
              hn::Add(sum[p * kVectors + v], access.Load(terms + p * step + v * kStep));
        });
  };
  Real* dst = block.c + row * dst_step;
  if (block.adds_to_c) add(dst, dst_step);
  if (block.bias != nullptr) {
    ForEachSum<1, kVectors, Real>(
        rest, [&](int, int v, auto access) HWY_ATTR __attribute__((always_inline)) {
          const Vec<Real> bias = access.Load(block.bias + v * kStep);
          HWY_UNROLL(6)
          for (int p = 0; p < kRows; ++p)
            sum[p * kVectors + v] = hn::Add(sum[p * kVectors + v], bias);
        });
  }
  if (block.residual != nullptr) add(block.residual + row * dst_step, dst_step);
  if constexpr (std::is_floating_point_v<Real>) Activate(block.activation, sum);
  ForEachSum<kRows, kVectors, Real>(
      rest, [&](int p, int v, auto access) HWY_ATTR __attribute__((always_inline)) {
        access.Store(sum[p * kVectors + v], dst + p * dst_step + v * kStep);
      });
}

template <typename Real, int kVectors = HWY_MAX(kPanelVectors, 3)>
void MultiplyBlock(const GemmBlock<Real>& block) {
  if constexpr (kVectors > 1) {
    if (block.n <= (kVectors - 1) * kLanes<Real>) return MultiplyBlock<Real, kVectors - 1>(block);
  }
  constexpr int64_t kMost = kVectors > kPanelVectors ? 4 : kTileRows;
  static constexpr auto kTiles = []<int... kRows>(std::integer_sequence<int, kRows...>) {
    return std::array{MultiplyTile<kRows + 1, kVectors, Real>...};
  }(std::make_integer_sequence<int, kMost>());
  const int64_t terms = block.segments * block.length;
  const auto* next = static_cast<const char*>(block.next != nullptr ? block.next : block.b);
  const int64_t row_bytes =
      block.next != nullptr ? kVectors * kLanes<Real> * block.next_item_bytes : 0;
  const int64_t next_step = HWY_MIN(CeilDiv(row_bytes, CeilDiv(block.m, kMost)), kLine);
  for (int64_t row = 0; row < block.m; next += terms * next_step) {
    // The last two tiles share their rows evenly, as a tile of one or two is bound by its loads.
    const int64_t left = block.m - row;
    const int64_t count = left <= kMost ? left : HWY_MIN(left / 2, kMost);
    kTiles[count - 1](block, row, next, next_step);
    row += count;
  }
}

// Adds kTerms rows of B to a row's sums.
template <int kTerms, typename T>
HWY_INLINE void AddRows(const Accumulator<T>* src, const T* b, int64_t ldb, int64_t n,
                        Accumulator<T>* sums) {
  Vec<T> x[kTerms];
  HWY_UNROLL(8)
  for (int k = 0; k < kTerms; ++k) x[k] = hn::Set(Tag<T>(), src[k]);
  const auto add = [&](int64_t i, auto access) HWY_ATTR {
    Vec<T> sum = Whole{}.Load(sums + i);
    HWY_UNROLL(8)
    for (int k = 0; k < kTerms; ++k) sum = hn::MulAdd(x[k], access.Load(b + k * ldb + i), sum);
    Whole{}.Store(sum, sums + i);
  };
  ForEachVector<T>(n, add);
}

template <typename T>
HWY_FLATTEN void StreamBlock(const GemmBlock<Accumulator<T>>& block, const T* b,
                             Accumulator<T>* sums) {
  constexpr int kTerms = 8;
  const int64_t n = block.n;
  const int64_t pitch = RoundUp(n, kLanes<T>);
  std::fill_n(sums, block.m * pitch, 0);
  for (int64_t segment = 0; segment < block.segments; ++segment) {
    for (int64_t k = 0, count = 0; k < block.length; k += count, b += count * block.ldb) {
      count = block.length - k >= kTerms ? kTerms : 1;
      for (int64_t p = 0; p < block.m; ++p) {
        const Accumulator<T>* src = block.rows[segment * block.m + p] + k;
        count == 1 ? AddRows<1>(src, b, block.ldb, n, sums + p * pitch)
                   : AddRows<kTerms>(src, b, block.ldb, n, sums + p * pitch);
      }
    }
  }
  for (int64_t p = 0; p < block.m; ++p) {
    const auto finish = [&](int64_t i, auto access) HWY_ATTR {
      const int64_t at = p * block.ldc + i;
      Vec<T> sum[1] = {Whole{}.Load(sums + p * pitch + i)};
      if (block.adds_to_c) sum[0] = hn::Add(sum[0], access.Load(block.c + at));
      if (block.bias != nullptr) sum[0] = hn::Add(sum[0], access.Load(block.bias + i));
      if (block.residual != nullptr) sum[0] = hn::Add(sum[0], access.Load(block.residual + at));
      if constexpr (!std::is_integral_v<T>) Activate(block.activation, sum);
      access.Store(sum[0], block.c + at);
    };
    ForEachVector<T>(n, finish);
  }
}

template <typename T>
void PackRows(const T* src, int64_t src_step, int64_t rows, int64_t n, Accumulator<T>* dst) {
  constexpr int64_t kRowsAhead = 8;  // The rows are too far apart for the processor to foresee.
  if (n < kLanes<T>) {
    HWY_UNROLL(4)
    for (; rows > 0; --rows, src += src_step, dst += kLanes<T>)
      Whole{}.Store(Partial{n}.Load(src), dst);
  }
  for (; rows > 0; --rows, src += src_step) {
    for (int64_t i = 0; i < n; i += kLanes<T>, dst += kLanes<T>) {
      __builtin_prefetch(src + kRowsAhead * src_step + i);
      Whole{}.Store(i + kLanes<T> <= n ? Whole{}.Load(src + i) : Partial{n - i}.Load(src + i), dst);
    }
  }
}

template <typename T>
void UnpackRows(const Accumulator<T>* src, int64_t rows, int64_t n, T* dst, int64_t dst_step) {
  for (; rows > 0; --rows, src += RoundUp(n, kLanes<T>), dst += dst_step) {
    ForEachVector<T>(
        n, [&](int64_t i, auto access) HWY_ATTR { access.Store(Whole{}.Load(src + i), dst + i); });
  }
}

template <typename T>
void WidenRow(const T* src, int64_t n, Accumulator<T>* dst) {
  if (n < kLanes<T>) return Partial{n}.Store(Partial{n}.Load(src), dst);
  ForEachTile(n, kLanes<T>,
              [&](int64_t i) HWY_ATTR { Whole{}.Store(Whole{}.Load(src + i), dst + i); });
}

// A vector may run on into the next row of C, which then overwrites it.
template <typename T>
HWY_FLATTEN void MultiplySmall(const MatMulPlan& plan, const Loop& line, const T* a, const T* b,
                               T* c) {
  const int64_t m = plan.m;
  const int64_t n = plan.n;
  const int64_t k = plan.k;
  const int64_t lda = plan.lda;
  const int64_t ldb = plan.ldb;
  const T* const end = c + line.size * m * n;
  const auto rows = [&]<int kRows>(const T* row) HWY_ATTR {
    Vec<T> sums[kRows];
    HWY_UNROLL(4)
    for (Vec<T>& sum : sums) sum = hn::Zero(Tag<T>());
    for (int64_t term = 0; term < k; ++term) {
      const Vec<T> factor = Partial{n}.Load(b + term * ldb);
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r)
        sums[r] = hn::MulAdd(Splat(row[r * lda + term]), factor, sums[r]);
    }
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r, c += n) {
      if (HWY_LIKELY(end - c >= kLanes<T>)) {
        Whole{}.Store(sums[r], c);
      } else {
        Partial{n}.Store(sums[r], c);
      }
    }
  };
  for (int64_t left = line.size; left > 0; --left) {
    int64_t row = 0;
    for (; row + 4 <= m; row += 4) rows.template operator()<4>(a + row * lda);
    if (m - row == 3) rows.template operator()<3>(a + row * lda);
    if (m - row == 2) rows.template operator()<2>(a + row * lda);
    if (m - row == 1) rows.template operator()<1>(a + row * lda);
    a += line.stride[0] / int64_t{sizeof(T)};
    b += line.stride[1] / int64_t{sizeof(T)};
  }
}

}  // namespace

void AddAttentionKernels(MatMulKernels& matmul);
void AddDotKernels(NarrowKernels& narrow);
void AddRequantizeKernels(NarrowKernels& narrow);
void AddBlockWeightKernels(NarrowKernels& narrow);

MatMulKernels* NewMatMulKernels() {
  auto* matmul = new MatMulKernels{};
  matmul->gemm.ForEach([]<typename T>(GemmKernels<T>& kernels) {
    using Real = Accumulator<T>;
    kernels = {.lanes = kLanes<T>,
               .panel_vectors = kPanelVectors,
               .block = MultiplyBlock<Real>,
               .stream = StreamBlock<T>,
               .pack = PackRows<T>,
               .unpack = UnpackRows<T>,
               .small = MultiplySmall<T>,
               .widen = WidenRow<T>};
  });
  AddAttentionKernels(*matmul);
  AddDotKernels(matmul->narrow);
  AddRequantizeKernels(matmul->narrow);
  AddBlockWeightKernels(matmul->narrow);
  return matmul;
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
