// Slots: A, codes, scales, zeros, bias, residual, dst, parts. An item takes one column for a few
// adjacent rows, so neighbouring items read neighbouring words.
KERNEL(BlockMatMulParams, 8) {
  enum { kRows = kProductItemRows };
  Index band = GlobalId();
  if (band >= (Index)p.count) return;
  const Index column = TakeDigit(&band, p.n);
  const Index part = TakeDigit(&band, p.split.parts);
  const Index start = part * (Index)p.split.terms;
  const Index end = Smaller(start + (Index)p.split.terms, (Index)p.k);
  const Index n = (Index)p.n.divisor;
  const Index word_terms = 32 / (Index)p.bits;
  GLOBAL const Uint* codes = (GLOBAL const Uint*)SLOT(1) + (start / word_terms * n + column);

  GLOBAL const T* rows[kRows];
  Acc totals[kRows];
  UNROLL
  for (int r = 0; r < kRows; ++r) {
    rows[r] = (GLOBAL const T*)SLOT(0) + Smaller(band * kRows + r, (Index)p.m - 1) * (Index)p.k;
    totals[r] = 0;
  }
  for (Index term = start, at = start / (Index)p.block * n + column; term < end; at += n) {
    const Acc zero = p.has_zeros != 0 ? ((GLOBAL const T*)SLOT(3))[at] : (Acc)(1 << (p.bits - 1));
    const Index block_end = Smaller(term + (Index)p.block, (Index)p.k);
    Acc sums[kRows];
    UNROLL
    for (int r = 0; r < kRows; ++r) sums[r] = 0;
    for (; term < block_end; codes += n) {
      const Index word_end = Smaller(term + word_terms, block_end);
      for (Uint word = *codes; term < word_end; ++term, word >>= p.bits) {
        const Acc code = (Acc)(word & ((1U << p.bits) - 1)) - zero;
        UNROLL
        for (int r = 0; r < kRows; ++r) sums[r] += rows[r][term] * code;
      }
    }
    UNROLL
    for (int r = 0; r < kRows; ++r) totals[r] += sums[r] * ((GLOBAL const T*)SLOT(2))[at];
  }

  UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (band * kRows + r >= (Index)p.m) continue;
    const Index place = (band * kRows + r) * n + column;
    if (KeptPart(p.split, part, totals[r], place, SLOT(7))) continue;
    FinishSum(p.epilogue, (Vec)(totals[r]), place, column, (GLOBAL const T*)SLOT(4),
              (GLOBAL const T*)SLOT(5), (GLOBAL T*)SLOT(6));
  }
}
