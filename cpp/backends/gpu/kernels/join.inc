// Concat and split. Slots: the joined array, then its pieces. Items go in the joined array's order,
// so it is passed over once however narrow the pieces are.
KERNEL(JoinParams, 1 + kMaxPieces) {
  Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Index column = TakeDigit(&i, p.row);
  const Index row = i * (Index)p.rows_per_item;
  GLOBAL Vec* joined = (GLOBAL Vec*)SLOT(0) + (row * (Index)p.joined_stride + column);

  GLOBAL Vec* piece = joined;
  Index start = 0;
  Index stride = 0;
  UNROLL
  for (int k = 0; k < kMaxPieces; ++k) {
    const Index end = (Index)p.ends[k];
    if (column < end) {
      stride = (p.repeated >> k & 1) != 0 ? 0 : end - start;
      piece = (GLOBAL Vec*)SLOT(1 + k) + (row * stride + column - start);
      break;
    }
    start = end;
  }

  const bool splits = p.splits != 0;
  GLOBAL const Vec* src = splits ? joined : piece;
  GLOBAL Vec* dst = splits ? piece : joined;
  const Index src_stride = splits ? (Index)p.joined_stride : stride;
  const Index dst_stride = splits ? stride : (Index)p.joined_stride;
  const Index rows = Smaller((Index)p.rows_per_item, (Index)p.rows - row);
  for (Index k = 0; k < rows; ++k, src += src_stride, dst += dst_stride) *dst = *src;
}
