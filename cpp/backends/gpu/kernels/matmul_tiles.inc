#include "backends/gpu/kernels/product_tiles.inc"

// Slots: A, B, bias, residual, dst, parts.
KERNEL(MatMulParams, 6) {
  LOCAL_ARRAY(Acc, tile_a, kProductTileDepth * kProductTilePitch);
  LOCAL_ARRAY(Acc, tile_b, kProductTileDepth * kProductTileColumns);
  Index matrix = GroupId();
  const Index part = TakeDigit(&matrix, p.split.parts);
  const Index end = Smaller((part + 1) * (Index)p.split.terms, (Index)p.k);
  const Index first_column = TakeDigit(&matrix, p.strips) * kProductTileColumns;
  const Index first_row = TakeDigit(&matrix, p.bands) * kProductTileRows;
  const Index columns = (Index)p.n - first_column;
  const Index rows = (Index)p.m - first_row;
  const OffsetPair at = OffsetsOf(&p.batch, matrix);
  GLOBAL const T* a = (GLOBAL const T*)SLOT(0) + (at.first + first_row * (Index)p.lda);
  GLOBAL const T* b = (GLOBAL const T*)SLOT(1) + (at.second + first_column * (Index)p.b_step);
  const Index corner = (matrix * (Index)p.m + first_row) * (Index)p.n + first_column;

  for (Index turn = 0; turn < kProductTileItems; turn += GroupSize()) {
    Acc totals[16];
    UNROLL
    for (int k = 0; k < 16; ++k) totals[k] = 0;

    for (Index done = part * (Index)p.split.terms; done < end; done += kProductTileDepth) {
      for (Index i = Lane(); i < kProductTileDepth * kProductTileRows; i += GroupSize()) {
        const Index row = i / kProductTileDepth;
        const Index term = i % kProductTileDepth;
        tile_a[term * kProductTilePitch + row] =
            row < rows && done + term < (Index)p.k
                ? LoadOne(a + (row * (Index)p.lda + (done + term) * (Index)p.a_step))
                : (Acc)0;
      }
      LoadTileOfB(tile_b, b + done * (Index)p.ldb, (Index)p.ldb, (Index)p.b_step, (Index)p.k - done,
                  columns);
      MultiplyTiles(tile_a, tile_b, turn + Lane(), totals);
    }

    UNROLL
    for (int k = 0; k < 16; ++k) {
      const Index row = TileRow(turn + Lane(), k);
      const Index column = TileColumn(turn + Lane(), k);
      if (row >= rows || column >= columns) continue;
      const Index place = corner + row * (Index)p.n + column;
      if (KeptPart(p.split, part, totals[k], place, SLOT(5))) continue;
      FinishSum(p.epilogue, totals[k], place, first_column + column, (GLOBAL const T*)SLOT(2),
                (GLOBAL const T*)SLOT(3), (GLOBAL T*)SLOT(4));
    }
  }
}
