// Concat and split. Slots: the joined array, then its pieces. Items go in the joined array's order,
// so it is passed over once however narrow the pieces are.
KERNEL(JoinParams, 1 + kMaxPieces) {
  Index i = GlobalId();
  if (i >= (Index)p.count) return;
  if (kVariant == 1) {  // For a CPU: an item takes whole rows, so that every array is one stream.
    GLOBAL Vec* pieces[kMaxPieces];
    UNROLL
    for (int k = 0; k < kMaxPieces; ++k) pieces[k] = (GLOBAL Vec*)SLOT(1 + k);
    const Index first = i * (Index)p.rows_per_item;
    for (Index row = first; row < Smaller(first + (Index)p.rows_per_item, (Index)p.rows); ++row) {
      for (Index k = 0, start = 0; start < (Index)p.row.divisor; start = (Index)p.ends[k++]) {
        const Index length = (Index)p.ends[k] - start;
        GLOBAL Vec* joined = (GLOBAL Vec*)SLOT(0) + (row * (Index)p.joined_stride + start);
        GLOBAL Vec* piece = pieces[k] + row * (Index)p.strides[k];
        GLOBAL const Vec* src = p.splits != 0 ? joined : piece;
        GLOBAL Vec* dst = p.splits != 0 ? piece : joined;
        for (Index j = 0; j < length; ++j) dst[j] = src[j];
      }
    }
    return;
  }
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
      stride = (Index)p.strides[k];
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
