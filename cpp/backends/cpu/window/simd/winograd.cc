// The transforms of Winograd's F(2, 3) and F(4, 3), along both axes of a tile and for a vector of
// channels at a time. The first evaluates polynomials at 0, ±1 and infinity, and the second at 0,
// ±kA, ±kB and infinity.
#include "backends/cpu/simd/lanes.h"
#include "backends/cpu/window/rows.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

// These round better than the customary 1 and 2, and their powers are exact.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;

using Floats = Vec<float>;

HWY_INLINE Floats Times(float factor, Floats x) {
  return hn::Mul(hn::Set(Tag<float>(), factor), x);
}
HWY_INLINE Floats PlusTimes(Floats sum, float factor, Floats x) {
  return hn::MulAdd(hn::Set(Tag<float>(), factor), x, sum);
}

struct InputLine {
  static HWY_INLINE void Apply(const Floats (&d)[4], Floats (&v)[4]) {
    v[0] = hn::Sub(d[2], d[0]);
    v[1] = hn::Add(d[2], d[1]);
    v[2] = hn::Sub(d[2], d[1]);
    v[3] = hn::Sub(d[3], d[1]);
  }
  static HWY_INLINE void Apply(const Floats (&d)[6], Floats (&v)[6]) {
    const Floats even_a = PlusTimes(d[4], -kB * kB, d[2]);
    const Floats odd_a = PlusTimes(d[3], -kB * kB, d[1]);
    const Floats even_b = PlusTimes(d[4], -kA * kA, d[2]);
    const Floats odd_b = PlusTimes(d[3], -kA * kA, d[1]);
    v[0] = PlusTimes(even_a, -kA * kA, PlusTimes(d[2], -kB * kB, d[0]));
    v[1] = PlusTimes(even_a, kA, odd_a);
    v[2] = PlusTimes(even_a, -kA, odd_a);
    v[3] = PlusTimes(even_b, kB, odd_b);
    v[4] = PlusTimes(even_b, -kB, odd_b);
    v[5] = PlusTimes(PlusTimes(d[5], -kB * kB, d[3]), -kA * kA, odd_a);
  }
};

struct WeightLine {
  static HWY_INLINE Floats At(const Floats (&g)[3], float point) {
    return PlusTimes(g[0], point, PlusTimes(g[1], point, g[2]));
  }
  static HWY_INLINE void Apply(const Floats (&g)[3], Floats (&u)[4]) {
    u[0] = hn::Neg(g[0]);
    u[1] = Times(0.5F, At(g, 1));
    u[2] = Times(0.5F, At(g, -1));
    u[3] = g[2];
  }
  static HWY_INLINE void Apply(const Floats (&g)[3], Floats (&u)[6]) {
    const auto over = [](Floats x, float divisor)
                          HWY_ATTR { return hn::Div(x, hn::Set(Tag<float>(), divisor)); };
    constexpr float kApart = kB * kB - kA * kA;
    u[0] = over(g[0], kA * kA * kB * kB);
    u[1] = over(At(g, kA), -2 * kA * kA * kApart);
    u[2] = over(At(g, -kA), -2 * kA * kA * kApart);
    u[3] = over(At(g, kB), 2 * kB * kB * kApart);
    u[4] = over(At(g, -kB), 2 * kB * kB * kApart);
    u[5] = g[2];
  }
};

struct OutputLine {
  static HWY_INLINE void Apply(const Floats (&m)[4], Floats (&y)[2]) {
    y[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    y[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
  static HWY_INLINE void Apply(const Floats (&m)[6], Floats (&y)[4]) {
    const Floats even_a = hn::Add(m[1], m[2]);
    const Floats odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]);
    const Floats odd_b = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    y[1] = PlusTimes(Times(kA, odd_a), kB, odd_b);
    y[2] = PlusTimes(Times(kA * kA, even_a), kB * kB, even_b);
    y[3] = PlusTimes(PlusTimes(m[5], kA * kA * kA, odd_a), kB * kB * kB, odd_b);
  }
};

// Turns a square of kFrom cells a side into one of kTo. load(cell) gives the cells in row-major
// order, and store(y, row) takes the rows.
template <typename Line, int kFrom, int kTo, typename Load, typename Store>
HWY_INLINE void Transform(Load load, Store store) {
  Floats half[kTo][kFrom];
  HWY_UNROLL(6)
  for (int x = 0; x < kFrom; ++x) {
    Floats column[kFrom];
    Floats turned[kTo];
    HWY_UNROLL(6)
    for (int y = 0; y < kFrom; ++y) column[y] = load(y * kFrom + x);
    Line::Apply(column, turned);
    HWY_UNROLL(6)
    for (int y = 0; y < kTo; ++y) half[y][x] = turned[y];
  }
  HWY_UNROLL(6)
  for (int y = 0; y < kTo; ++y) {
    Floats row[kTo];
    Line::Apply(half[y], row);
    store(y, row);
  }
}

template <int kCells>
HWY_INLINE auto RowsInto(float* dst, int64_t step) {
  return [=](int y, const Floats(&row)[kCells]) HWY_ATTR {
    float* to = dst + int64_t{y} * kCells * step;
    HWY_UNROLL(6)
    for (int x = 0; x < kCells; ++x, to += step) Whole{}.Store(row[x], to);
  };
}

template <int kSide>
HWY_FLATTEN void TransformWeights(const float* src, int64_t src_step, int64_t n, float* dst,
                                  int64_t dst_step) {
  for (int64_t i = 0; i < n; i += kLanes<float>) {
    const Partial access{HWY_MIN(n - i, kLanes<float>)};
    Transform<WeightLine, 3, kSide + 2>(
        [&](int cell) HWY_ATTR { return access.Load(src + cell * src_step + i); },
        RowsInto<kSide + 2>(dst + i, dst_step));
  }
}

template <int kSide>
HWY_FLATTEN void TransformInput(const float* const* cells, int64_t n, float* dst,
                                int64_t dst_step) {
  ForEachTile(n, kLanes<float>, [&](int64_t i) HWY_ATTR {
    Transform<InputLine, kSide + 2, kSide + 2>(
        [&](int cell) HWY_ATTR { return Whole{}.Load(cells[cell] + i); },
        RowsInto<kSide + 2>(dst + i, dst_step));
  });
}

template <int kSide>
HWY_FLATTEN bool TransformOutput(const WinogradTile& shared) {
  const WinogradTile tile = shared;
  Floats total = hn::Zero(Tag<float>());
  const auto finish = [&](int64_t i, auto access) HWY_ATTR {
    Transform<OutputLine, kSide + 2, kSide>(
        [&](int cell)
            HWY_ATTR { return Whole{}.Load(tile.products + cell * tile.product_step + i); },
        [&](int y, Floats(&row)[kSide]) HWY_ATTR {
          if (y >= tile.rows) return;
          const int64_t start = y * tile.row_step + i;
          HWY_UNROLL(4)
          for (int x = 0; x < kSide; ++x) {
            total = hn::Add(total, row[x]);
            if (tile.bias != nullptr) row[x] = hn::Add(row[x], access.Load(tile.bias + i));
            if (tile.residual != nullptr && x < tile.columns)
              row[x] = hn::Add(row[x], access.Load(tile.residual + start + x * tile.pixel_step));
          }
          Activate(tile.activation, row);
          HWY_UNROLL(4)
          for (int x = 0; x < kSide; ++x) {
            if (x < tile.columns) access.Store(row[x], tile.dst + start + x * tile.pixel_step);
          }
        });
  };
  ForEachVector<float>(tile.filters, finish);
  return hn::AllTrue(Tag<float>(), hn::IsFinite(total));
}

}  // namespace

void AddWinogradKernels(WindowKernels& window) {
  window.winograd[0] = {TransformWeights<2>, TransformInput<2>, TransformOutput<2>};
  window.winograd[1] = {TransformWeights<4>, TransformInput<4>, TransformOutput<4>};
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
