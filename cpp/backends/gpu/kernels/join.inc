// Concat and split. Slots: the joined array, then its pieces. Items go in the joined array's order,
// so it is passed over once however narrow the pieces are.
KERNEL(JoinParams, 1 + kMaxPieces) {
  Index row = GlobalId();
  if (row >= (Index)p.count) return;
  const Index column = TakeDigit(&row, p.row);
  GLOBAL Vec* joined = (GLOBAL Vec*)SLOT(0) + (row * (Index)p.joined_stride + column);

  GLOBAL Vec* piece = joined;
  Index start = 0;
  UNROLL
  for (int k = 0; k < kMaxPieces; ++k) {
    const Index end = (Index)p.ends[k];
    if (column < end) {
      const Index stride = (p.repeated >> k & 1) != 0 ? 0 : end - start;
      piece = (GLOBAL Vec*)SLOT(1 + k) + (row * stride + column - start);
      break;
    }
    start = end;
  }
  if (p.splits != 0) {
    *piece = *joined;
  } else {
    *joined = *piece;
  }
}
