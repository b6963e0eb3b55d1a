// Attention with an online softmax. The keys come in blocks, and each query keeps the largest score
// so far, the sum of its exponentials and the weighted sum of the values. When the largest score
// grows, both sums are scaled down. So no matrix of scores is ever held.
#include "backends/cpu/matmul/rows.h"
#include "backends/cpu/simd/lanes.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

constexpr int kQueryVectors = kRegisters >= 32 ? 4 : 2;
template <typename Real>
constexpr int64_t kQueries = kQueryVectors * kLanes<Real>;
template <typename Real>
constexpr Real kMasked = -std::numeric_limits<Real>::infinity();

// exp(x) in place, for x <= 0. What would be near to subnormal, and so slow to multiply, is 0.
template <typename V, int kCount>
HWY_INLINE void Probabilities(V (&x)[kCount]) {
  using Real = hn::TFromV<V>;
  const hn::DFromV<V> d;
  constexpr Real kUnscale = Real{0.5} / (uint64_t{1} << (ExpConstants<Real>::kScaleBits - 1));
  constexpr Real kLeast = sizeof(Real) == 4 ? 0x1p-68 : 0x1p-800;
  ScaledExp(x);
  HWY_UNROLL(4)
  for (V& e : x)
    e = hn::Mul(hn::IfThenZeroElse(hn::Lt(e, hn::Set(d, kLeast)), e), hn::Set(d, kUnscale));
}

// What the mask adds to a score.
template <typename Real>
HWY_INLINE Real BiasAt(const AttentionPlan& plan, const std::byte* mask, int64_t index) {
  if (plan.mask == MaskKind::kAdds) return reinterpret_cast<const Real*>(mask)[index];
  return mask[index] != std::byte{0} ? 0 : kMasked<Real>;
}

// The bias at which the plan's `masked_score` takes a score's place. NaN equals none.
template <typename Real>
HWY_INLINE Real ReplacingBias(const AttentionPlan& plan) {
  const bool only_adds = plan.mask == MaskKind::kAdds && plan.softmax != Softmaxed::kLenient;
  return only_adds ? std::numeric_limits<Real>::quiet_NaN() : kMasked<Real>;
}

// Mends the output of a query whose total is 0 or NaN. It holds the sums of the weighted values.
template <typename Real>
HWY_NOINLINE void FinishBlankRow(const AttentionPlan& plan, const Real* v, double total,
                                 Real* out) {
  if (plan.softmax == Softmaxed::kGuarded && total == 0) return;
  const bool is_zero =
      plan.softmax == Softmaxed::kLenient ? total == 0 : plan.softmax == Softmaxed::kGuarded;
  std::fill_n(out, plan.value_depth, is_zero ? 0 : std::numeric_limits<Real>::quiet_NaN());
  for (int64_t key = 0; plan.softmax == Softmaxed::kGuarded && key < plan.keys; ++key) {
    for (int64_t c = 0; c < plan.value_depth; ++c)
      out[c] += 0 * v[key * plan.row_strides[AttentionPlan::kV] + c];
  }
}

// Rows of a matrix with any strides, times a dense panel with a query to each lane.
template <typename Real>
struct PanelProduct {
  const Real* a;
  int64_t row_stride;
  int64_t term_stride;
  int64_t terms;
  const Real* panel;
  Real* sums;
  const Real* factors;  // Of what `sums` holds. If this is null, that is overwritten.
};

template <int kRows, int kVectors, typename Real>
HWY_NOINLINE void MultiplyByPanel(const PanelProduct<Real>& product, int64_t first_row) {
  constexpr int64_t kStep = kLanes<Real>;
  const Tag<Real> d;
  Vec<Real> sum[kRows * kVectors];
  HWY_UNROLL(24)
  for (Vec<Real>& v : sum) v = hn::Zero(d);
  const Real* a = product.a + first_row * product.row_stride;
  const Real* panel = product.panel;
  const int64_t row_stride = product.row_stride;
  const int64_t term_stride = product.term_stride;
  int64_t left = product.terms;
  do {
    Vec<Real> b[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) b[v] = Whole{}.Load(panel + v * kStep);
    HWY_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Vec<Real> x = hn::Set(d, a[r * row_stride]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v)
        sum[r * kVectors + v] = hn::MulAdd(x, b[v], sum[r * kVectors + v]);
    }
    a += term_stride;
    panel += kQueries<Real>;
  } while (--left != 0);
  Real* const sums = product.sums + first_row * kQueries<Real>;
  const auto dst = [&](int i) {
    return sums + i / kVectors * kQueries<Real> + i % kVectors * kStep;
  };
  if (const Real* factors = product.factors) {
    HWY_UNROLL(24)
    for (int i = 0; i < kRows * kVectors; ++i)
      sum[i] = hn::MulAdd(hn::Load(d, dst(i)), hn::Load(d, factors + i % kVectors * kStep), sum[i]);
  }
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sum[i], d, dst(i));
}

// Only the first `width` lanes of the panel count, which are UsedLanes.
template <typename Real, int kVectors = kQueryVectors>
void MultiplyRowsByPanel(const PanelProduct<Real>& product, int64_t rows, int64_t width) {
  if constexpr (kVectors > 1) {
    if (width < kVectors * kLanes<Real>)
      return MultiplyRowsByPanel<Real, kVectors / 2>(product, rows, width);
  }
  static constexpr auto kTiles = []<int... kRows>(std::integer_sequence<int, kRows...>) {
    return std::array{MultiplyByPanel<kRows + 1, kVectors, Real>...};
  }(std::make_integer_sequence<int, kTileRows>());
  for (int64_t row = 0; row < rows;) {
    const int64_t left = rows - row;
    const int64_t count = left <= kTileRows ? left : HWY_MIN(left / 2, kTileRows);
    kTiles[count - 1](product, row);
    row += count;
  }
}

// A panel of few queries is worked on in its first half or quarter alone.
template <typename Real>
HWY_INLINE int64_t UsedLanes(const Queries<Real>& queries) {
  return std::max<int64_t>(std::bit_ceil(static_cast<uint64_t>(queries.count)), kLanes<Real>);
}

// `scores` is [key][query], for the keys from `first_key` on.
template <typename Real>
void MaskPanel(const AttentionPlan& plan, const Queries<Real>& queries, int64_t first_key,
               int64_t keys, Real* scores) {
  const Tag<Real> d;
  const Vec<Real> replacing = hn::Set(d, ReplacingBias<Real>(plan));
  const Vec<Real> masked = hn::Set(d, static_cast<Real>(plan.masked_score));
  const int64_t query_stride = plan.row_strides[AttentionPlan::kMask];
  const int64_t width = UsedLanes(queries);
  HWY_ALIGN Real biases[kQueries<Real>] = {};
  for (int64_t key = 0; plan.mask != MaskKind::kNone && key < keys; ++key) {
    const int64_t at = (first_key + key) * plan.mask_key_stride;
    for (int64_t i = 0; i < (query_stride == 0 ? 1 : queries.count); ++i)
      biases[i] = BiasAt<Real>(plan, queries.mask, at + i * query_stride);
    for (int64_t i = 0; i < width; i += kLanes<Real>) {
      Real* score = scores + key * kQueries<Real> + i;
      const Vec<Real> bias = query_stride == 0 ? hn::Set(d, biases[0]) : hn::Load(d, biases + i);
      hn::Store(hn::IfThenElse(hn::Eq(bias, replacing), masked, hn::Add(hn::Load(d, score), bias)),
                d, score);
    }
  }
  if (!plan.causal) return;
  const int64_t seen = queries.first + plan.keys - plan.queries + 1;  // By the first query.
  for (int64_t key = HWY_MAX(seen - first_key, 0); key < keys; ++key)
    std::fill_n(scores + key * kQueries<Real>, HWY_MIN(first_key + key + 1 - seen, kQueries<Real>),
                kMasked<Real>);
}

// How many keys the last of the queries may see.
template <typename Real>
HWY_INLINE int64_t SeenKeys(const AttentionPlan& plan, const Queries<Real>& queries) {
  return plan.causal ? queries.first + queries.count + plan.keys - plan.queries : plan.keys;
}

// Each lane has a query, so the scores are computed transposed, as K Q^T. Then K and V are read
// where they lie, and the softmax has no sum across lanes.
template <typename Real>
struct QueryPanel {
  using enum AttentionPlan::Input;
  static constexpr int64_t kStep = kLanes<Real>;
  static constexpr int64_t kWidth = kQueries<Real>;

  // Panel `index` of `all`. Its arrays lie in the scratch, after the scores.
  QueryPanel(const AttentionPlan& plan, const Queries<Real>& all, int64_t index, Real* scratch)
      : plan(plan), queries(all), scores(scratch) {
    const int64_t skipped = index * kWidth;
    const int64_t mask_bytes = plan.mask == MaskKind::kAdds ? sizeof(Real) : 1;
    queries.first += skipped;
    queries.count = HWY_MIN(all.count - skipped, kWidth);
    queries.q += skipped * plan.row_strides[kQ];
    queries.out += skipped * plan.value_depth;
    if (all.mask != nullptr) queries.mask += skipped * plan.row_strides[kMask] * mask_bytes;
    mosts = scores + (kAttentionKeys + index * PanelRows(plan)) * kWidth;
    totals = mosts + kWidth;
    panel = totals + kWidth;
    sums = panel + plan.depth * kWidth;
  }

  HWY_INLINE void Start() const {
    const Tag<Real> d;
    std::fill_n(mosts, kWidth, std::numeric_limits<Real>::lowest());
    std::fill_n(totals, queries.count < kWidth ? sums - totals : kWidth, 0);
    std::fill_n(sums, plan.value_depth * kWidth, 0);
    queries.transpose(queries.move, queries.q, plan.row_strides[kQ], panel, kWidth, queries.count,
                      plan.depth);
    for (Real* q = panel; q < sums; q += kStep)
      hn::Store(hn::Mul(hn::Load(d, q), hn::Set(d, static_cast<Real>(plan.scale))), d, q);
  }

  HWY_INLINE void AddKeys(int64_t first) const {
    Real* const scores =
        this->scores;  // A store could change a member, for all the compiler knows.
    const Tag<Real> d;
    const int64_t keys = HWY_MIN(kAttentionKeys, SeenKeys(plan, queries) - first);
    if (keys <= 0) return;
    const int64_t width = UsedLanes(queries);
    HWY_ALIGN Real factors[kWidth];
    MultiplyRowsByPanel<Real>({queries.k + first * plan.row_strides[kK], plan.row_strides[kK], 1,
                               plan.depth, panel, scores, nullptr},
                              keys, width);
    MaskPanel(plan, queries, first, keys, scores);
    for (int64_t i = 0; i < width; i += kStep) {
      const auto score = [&](int64_t key)
                             HWY_ATTR { return hn::Load(d, scores + key * kWidth + i); };
      Vec<Real> most = hn::Max(hn::Load(d, mosts + i), score(keys - 1));
      for (int64_t key = 0; key + 1 < keys; key += 2)
        most = hn::Max(most, hn::Max(score(key), score(key + 1)));
      Vec<Real> factor[1] = {hn::Sub(hn::Load(d, mosts + i), most)};
      Probabilities(factor);
      Vec<Real> total = hn::Zero(d);
      const auto weigh = [&]<int kCount>(int64_t key) HWY_ATTR {
        Vec<Real> p[kCount];
        HWY_UNROLL(4)
        for (int k = 0; k < kCount; ++k) p[k] = hn::Sub(score(key + k), most);
        Probabilities(p);
        HWY_UNROLL(4)
        for (int k = 0; k < kCount; ++k) {
          hn::Store(p[k], d, scores + (key + k) * kWidth + i);
          total = hn::Add(total, p[k]);
        }
      };
      int64_t key = 0;
      for (; key + 4 <= keys; key += 4) weigh.template operator()<4>(key);
      for (; key < keys; ++key) weigh.template operator()<1>(key);
      hn::Store(hn::MulAdd(hn::Load(d, totals + i), factor[0], total), d, totals + i);
      hn::Store(factor[0], d, factors + i);
      hn::Store(most, d, mosts + i);
    }
    MultiplyRowsByPanel<Real>({queries.v + first * plan.row_strides[kV], 1, plan.row_strides[kV],
                               keys, scores, sums, factors},
                              plan.value_depth, width);
  }

  HWY_INLINE void Finish() const {
    const Tag<Real> d;
    for (int64_t i = 0; i < queries.count; i += kStep) {
      const Vec<Real> one = hn::Set(d, 1);
      const Vec<Real> total = hn::Load(d, totals + i);
      const Vec<Real> share = hn::IfThenElse(hn::Gt(total, hn::Zero(d)), hn::Div(one, total), one);
      for (Real* sum = sums + i; sum < sums + plan.value_depth * kWidth; sum += kWidth)
        hn::Store(hn::Mul(hn::Load(d, sum), share), d, sum);
    }
    queries.transpose(queries.move, sums, kWidth, queries.out, plan.value_depth, plan.value_depth,
                      queries.count);
    for (int64_t i = 0; i < queries.count; ++i) {
      if (!(totals[i] > 0))
        FinishBlankRow(plan, queries.v, totals[i], queries.out + i * plan.value_depth);
    }
  }

  const AttentionPlan& plan;
  Queries<Real> queries;
  Real* scores;
  Real* mosts;
  Real* totals;
  Real* panel;
  Real* sums;
};

// A block of keys serves all the panels while it is in the cache.
template <typename Real>
HWY_FLATTEN void AttendByPanels(const AttentionPlan& plan, const Queries<Real>& queries,
                                Real* scratch) {
  const int64_t count = CeilDiv(queries.count, kQueries<Real>);
  const auto panel = [&](int64_t i)
                         HWY_ATTR { return QueryPanel<Real>(plan, queries, i, scratch); };
  for (int64_t i = 0; i < count; ++i) panel(i).Start();
  for (int64_t first = 0, end = SeenKeys(plan, queries); first < end; first += kAttentionKeys) {
    for (int64_t i = 0; i < count; ++i) panel(i).AddKeys(first);
  }
  for (int64_t i = 0; i < count; ++i) panel(i).Finish();
}

// One query, with vectors along the depth. Its sums gather in the output.
template <typename Real>
HWY_FLATTEN void AttendByRow(const AttentionPlan& plan, const Queries<Real>& query, Real* scores) {
  using enum AttentionPlan::Input;
  constexpr int64_t kStep = kLanes<Real>;
  const Tag<Real> d;
  const int64_t k_stride = plan.row_strides[kK];
  const int64_t v_stride = plan.row_strides[kV];
  Real most = std::numeric_limits<Real>::lowest();
  double total = 0;
  std::fill_n(query.out, plan.value_depth, 0);
  for (int64_t first = 0, end = SeenKeys(plan, query); first < end; first += kAttentionKeys) {
    const int64_t keys = HWY_MIN(kAttentionKeys, end - first);
    const Real* v = query.v + first * v_stride;
    Vec<Real> factor[1] = {hn::Set(d, most)};
    for (int64_t key = 0; key < keys; ++key) {
      const Real* k = query.k + (first + key) * k_stride;
      Vec<Real> sum = hn::Zero(d);
      ForEachVector<Real>(plan.depth, [&](int64_t c, auto access) HWY_ATTR {
        __builtin_prefetch(v + key * v_stride + c, 0, 2);
        sum = hn::MulAdd(access.Load(query.q + c), access.Load(k + c), sum);
      });
      Real score = hn::ReduceSum(d, sum) * static_cast<Real>(plan.scale);
      if (plan.mask != MaskKind::kNone) {
        const Real bias = BiasAt<Real>(plan, query.mask, (first + key) * plan.mask_key_stride);
        score =
            bias == ReplacingBias<Real>(plan) ? static_cast<Real>(plan.masked_score) : score + bias;
      }
      most = HWY_MAX(scores[key] = score, most);
    }
    std::fill(scores + keys, scores + RoundUp(keys, kStep), kMasked<Real>);
    factor[0] = hn::Sub(factor[0], hn::Set(d, most));
    Probabilities(factor);
    Vec<Real> sum = hn::Zero(d);
    for (int64_t key = 0; key < keys; key += kStep) {
      Vec<Real> p[1] = {hn::Sub(hn::Load(d, scores + key), hn::Set(d, most))};
      Probabilities(p);
      hn::Store(p[0], d, scores + key);
      sum = hn::Add(sum, p[0]);
    }
    total = total * hn::GetLane(factor[0]) + hn::ReduceSum(d, sum);

    const auto add_values = [&]<int kCount>(int64_t c, auto access) HWY_ATTR {
      Vec<Real> sums[kCount];
      HWY_UNROLL(8)
      for (Vec<Real>& part : sums) part = hn::Zero(d);
      for (int64_t key = 0; key < keys; ++key) {
        HWY_UNROLL(8)
        for (int j = 0; j < kCount; ++j)
          sums[j] = hn::MulAdd(hn::Set(d, scores[key]),
                               access.Load(v + key * v_stride + c + j * kStep), sums[j]);
      }
      HWY_UNROLL(8)
      for (int j = 0; j < kCount; ++j) {
        Real* out = query.out + c + j * kStep;
        access.Store(hn::MulAdd(access.Load(out), factor[0], sums[j]), out);
      }
    };
    int64_t c = 0;
    for (; c + 4 * kStep <= plan.value_depth; c += 4 * kStep)
      add_values.template operator()<4>(c, Whole{});
    ForEachVector<Real>(plan.value_depth - c, [&](int64_t i, auto access) HWY_ATTR {
      add_values.template operator()<1>(c + i, access);
    });
  }
  if (!(total > 0)) return FinishBlankRow(plan, query.v, total, query.out);
  for (int64_t c = 0; c < plan.value_depth; ++c)
    query.out[c] = static_cast<Real>(query.out[c] * (1 / total));
}

}  // namespace

void AddAttentionKernels(MatMulKernels& matmul) {
  matmul.attention.ForEach([]<typename Real>(AttentionKernels<Real>& kernels) {
    kernels = {.panel_queries = kQueries<Real>,
               .by_panel = AttendByPanels<Real>,
               .by_row = AttendByRow<Real>};
  });
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
