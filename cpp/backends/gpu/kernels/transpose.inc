// Slots: src, dst. A group turns one tile in local memory, so that it both reads and writes along
// rows. The tile's spare column keeps a column's cells in different banks.
KERNEL(TransposeParams, 2) {
  LOCAL_ARRAY(Vec, tile, kTileSide * (kTileSide + 1));
  Index matrix = GroupId();
  const Index row = TakeDigit(&matrix, p.row_tiles) * kTileSide;
  const Index column = TakeDigit(&matrix, p.column_tiles) * kTileSide;
  const OffsetPair at = OffsetsOf(&p.matrices, matrix);
  GLOBAL const Vec* src =
      (GLOBAL const Vec*)SLOT(0) + (at.first + row * (Index)p.src_stride + column);
  GLOBAL Vec* dst = (GLOBAL Vec*)SLOT(1) + (at.second + column * (Index)p.dst_stride + row);
  const Index rows = Smaller((Index)p.rows - row, kTileSide);
  const Index columns = Smaller((Index)p.columns - column, kTileSide);

  const Index across = Smaller(GroupSize(), kTileSide);
  const Index down = GroupSize() / across;
  const Index x = Lane() % across;
  const Index y = Lane() / across;
  for (Index r = y; r < rows; r += down) {
    for (Index c = x; c < columns; c += across)
      tile[r * (kTileSide + 1) + c] = src[r * (Index)p.src_stride + c];
  }
  Barrier();
  for (Index c = y; c < columns; c += down) {
    for (Index r = x; r < rows; r += across)
      dst[c * (Index)p.dst_stride + r] = tile[r * (kTileSide + 1) + c];
  }
}
