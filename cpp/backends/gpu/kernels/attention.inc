// Adds the state of other keys to this item's: its sums, their total and the largest score.
#define ABSORB(state)                                                                   \
  {                                                                                     \
    VecLanes larger;                                                                    \
    larger.whole = AtLeast((state)[kVectors + 1], (Vec)(most));                         \
    const Vec own = Exp((Vec)(most) - larger.whole);                                    \
    const Vec other = Exp((state)[kVectors + 1] - larger.whole);                        \
    UNROLL                                                                              \
    for (int j = 0; j < kVectors; ++j) sums[j] = Fma(sums[j], own, (state)[j] * other); \
    total = Fma(total, own, (state)[kVectors] * other);                                 \
    most = larger.lanes[0];                                                             \
  }
#define KEEP(state)                                          \
  {                                                          \
    UNROLL                                                   \
    for (int j = 0; j < kVectors; ++j) (state)[j] = sums[j]; \
    (state)[kVectors] = total;                               \
    (state)[kVectors + 1] = (Vec)(most);                     \
  }

// Slots: Q, K, V, the mask, dst, parts. An item takes one query and kAttentionColumns of the
// values, and goes through the keys with an online softmax. When the largest score grows, its sums
// shrink. In variant 1 the items of a group share the keys. If several groups do, each keeps its
// state as a part, and a second launch merges those.
KERNEL(AttentionParams, 6) {
  enum { kVectors = kAttentionColumns / kWidth, kState = kVectors + 2 };
  LOCAL_ARRAY(Vec, shared, kVariant == 1 ? kAttentionLanes / 2 * kState : 1);
  const Index lane = kVariant == 1 ? Lane() : 0;
  const Index lanes = kVariant == 1 ? GroupSize() : 1;
  const Index parts = kVariant == 1 ? (Index)p.parts : 1;
  const Index merged = kVariant == 1 ? (Index)p.merged_parts : 0;
  const Index task = kVariant == 1 ? GroupId() : GlobalId();
  if (task >= (Index)p.count) return;
  const Index part = task % parts;
  Index head = task / parts;
  const Index column = TakeDigit(&head, p.strips) * kAttentionColumns;
  const Index row = head;
  const Index query = TakeDigit(&head, p.queries);
  const OffsetPair factors = OffsetsOf(&p.q_and_k, head);
  const OffsetPair others = OffsetsOf(&p.v_and_mask, head);
  GLOBAL const T* q = (GLOBAL const T*)SLOT(0) + (factors.first + query * (Index)p.q_stride);
  const Index mask_row = others.second + query * (Index)p.mask_stride;
  const Index columns = (Index)p.value_depth - column;
  const Index keys = (Index)p.keys + (p.causal != 0 ? query + 1 - (Index)p.queries.divisor : 0);

  Vec sums[kVectors];
  UNROLL
  for (int j = 0; j < kVectors; ++j) sums[j] = Zero();
  Acc most = LowestFinite();
  Vec total = Zero();
  for (Index k = lane; k < merged; k += lanes)
    ABSORB((GLOBAL const Vec*)SLOT(5) + (task * merged + k) * kState)
  for (Index key = part * lanes + lane; merged == 0 && key < keys; key += parts * lanes) {
    const Index at = mask_row + key * (Index)p.mask_key_stride;
    const bool is_masked = p.mask == kMaskKeeps && ((GLOBAL const Byte*)SLOT(3))[at] == 0;
    const Acc bias = p.mask == kMaskAdds ? ((GLOBAL const T*)SLOT(3))[at] : (Acc)0;
    if (p.softmax == kLenientSoftmax && (is_masked || bias < LowestFinite())) continue;

    GLOBAL const T* k = (GLOBAL const T*)SLOT(1) + (factors.second + key * (Index)p.k_stride);
    VecLanes dot;
    dot.whole = Zero();
    for (Index c = 0; c < (Index)p.depth; c += kWidth)
      dot.whole = Fma(Load(q + c), Load(k + c), dot.whole);
    Acc score = 0;
    UNROLL
    for (int j = 0; j < kWidth; ++j) score += dot.lanes[j];
    score = is_masked ? FromBits(p.masked_score) : score * FromBits(p.scale) + bias;

    const bool grows = score > most;
    const Vec smaller = Exp((Vec)(grows ? most - score : score - most));
    const Vec factor = grows ? smaller : One();
    const Vec weight = grows ? (Vec)(One() + (score - score)) : smaller;  // NaN if it is infinite.
    most = grows ? score : most;
    total = Fma(total, factor, weight);
    GLOBAL const T* v =
        (GLOBAL const T*)SLOT(2) + (others.first + key * (Index)p.v_stride + column);
    UNROLL
    for (int j = 0; j < kVectors; ++j) {
      if (j * kWidth < columns) sums[j] = Fma(sums[j], factor, weight * Load(v + j * kWidth));
    }
  }

  // The upper half of the items hand their sums to the lower half, until one has them all.
  for (Index apart = lanes / 2; kVariant == 1 && apart > 0; apart /= 2) {
    LOCAL Vec* state = shared + lane % apart * kState;
    if (lane >= apart && lane < 2 * apart) KEEP(state)
    Barrier();
    if (lane < apart) ABSORB(state)
    Barrier();
  }
  if (lane > 0) return;
  if (parts > 1) {
    KEEP((GLOBAL Vec*)SLOT(5) + task * kState)
    return;
  }

  VecLanes totals;
  totals.whole = total;
  if (p.softmax == kGuardedSoftmax && !(totals.lanes[0] > 0)) {  // Every probability is 0.
    total = One();
    GLOBAL const T* v = (GLOBAL const T*)SLOT(2) + (others.first + column);
    UNROLL
    for (int j = 0; j < kVectors; ++j) {
      sums[j] = Zero();
      for (Index key = 0; j * kWidth < columns && key < keys; ++key)
        sums[j] += Zero() * Load(v + key * (Index)p.v_stride + j * kWidth);
    }
  }
  if (p.softmax == kPlainSoftmax) total = Select(total == Zero(), (Vec)(total / total), total);

  GLOBAL T* dst = (GLOBAL T*)SLOT(4) + (row * (Index)p.value_depth + column);
  UNROLL
  for (int j = 0; j < kVectors; ++j) {
    if (j * kWidth < columns)
      Store(Select(total == Zero(), Zero(), sums[j] / total), dst + j * kWidth);
  }
}

#undef ABSORB
#undef KEEP
