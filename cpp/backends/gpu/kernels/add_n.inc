// Slots: dst, the running sum between launches, then the terms.
KERNEL(AddNParams, 2 + kMaxPieces) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  Index row = i;
  const Index column = p.has_rows != 0 ? TakeDigit(&row, p.row) : 0;
  GLOBAL Vec* carry = (GLOBAL Vec*)SLOT(1);

  Vec sum = p.carries_in != 0 ? carry[i] : Zero();
  // Without the count, AMD's compiler keeps the loop, and copies the arguments to index them.
  _Pragma("unroll 32") for (int k = 0; k < kMaxPieces; ++k) {
    if (k >= p.term_count) break;
    GLOBAL const T* src = (GLOBAL const T*)SLOT(2 + k);
    const Index stride = p.terms == kPaddedTerms ? (Index)p.values[k] : (Index)p.strides[k];
    const bool is_padding = p.terms == kPaddedTerms && column >= stride;
    Vec term = is_padding ? Zero() : Load(src + (row * stride + column) * kWidth);
    if (p.terms == kWeightedTerms) term = (Vec)(FromBits(p.values[k])) * term;
    sum = k == 0 && p.carries_in == 0 ? term : (Vec)(sum + term);
  }
  if (p.carries_out != 0) {
    carry[i] = sum;
  } else {
    Store(sum, (GLOBAL T*)SLOT(0) + i * kWidth);
  }
}
