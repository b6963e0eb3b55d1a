// Slots: A, B, bias, residual, dst, parts. An item keeps a vector of columns for a few adjacent
// rows in registers, so that they share the loads of B. If vectors do not divide a row, the last
// overlaps its neighbour. Each sum takes its terms in the same order, whatever the width.
KERNEL(MatMulParams, 6) {
  enum { kRows = kWidth == 16 ? 2 * kProductItemRows : kProductItemRows };
  Index matrix = GlobalId();
  if (matrix >= (Index)p.count) return;
  const Index column = Smaller(TakeDigit(&matrix, p.strips) * kWidth, (Index)p.n - kWidth);
  const Index first_row = TakeDigit(&matrix, p.bands) * kRows;
  const Index part = TakeDigit(&matrix, p.split.parts);
  const Index start = part * (Index)p.split.terms;
  const Index end = Smaller(start + (Index)p.split.terms, (Index)p.k);
  const OffsetPair at = OffsetsOf(&p.batch, matrix);
  GLOBAL const T* b =
      (GLOBAL const T*)SLOT(1) + (at.second + start * (Index)p.ldb + column * (Index)p.b_step);

  GLOBAL const T* rows[kRows];
  Vec totals[kRows];
  UNROLL
  for (int r = 0; r < kRows; ++r) {
    rows[r] = (GLOBAL const T*)SLOT(0) +
              (at.first + Smaller(first_row + r, (Index)p.m - 1) * (Index)p.lda);
    totals[r] = Zero();
  }
  // Subtotals keep a long sum from drifting.
  for (Index first = start; first < end; first += 256) {
    const Index last = Smaller(first + 256, end);
    Vec sums[kRows];
    UNROLL
    for (int r = 0; r < kRows; ++r) sums[r] = Zero();
    for (Index term = first; term < last; ++term, b += p.ldb) {
      const Vec factor = Load(b);
      UNROLL
      for (int r = 0; r < kRows; ++r)
        sums[r] = Fma((Vec)(LoadOne(rows[r] + term * (Index)p.a_step)), factor, sums[r]);
    }
    UNROLL
    for (int r = 0; r < kRows; ++r) totals[r] += sums[r];
  }

  UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (first_row + r >= (Index)p.m) continue;
    const Index place = (matrix * (Index)p.m + first_row + r) * (Index)p.n + column;
    if (KeptPart(p.split, part, totals[r], place, SLOT(5))) continue;
    FinishSum(p.epilogue, totals[r], place, column, (GLOBAL const T*)SLOT(2),
              (GLOBAL const T*)SLOT(3), (GLOBAL T*)SLOT(4));
  }
}
