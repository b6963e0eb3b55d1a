// What matmul_tiles.inc and conv_tiles.inc share. A group computes a tile of the product of A and
// B. It brings kProductTileDepth terms of both into local memory at a time, and each item
// multiplies 4 rows by 4 columns from there. A group that is too small for the tile takes it in
// turns.

// Where sum k of an item's 16 lies in the tile. Neighbouring items take neighbouring columns.
FUNCTION Index TileRow(Index item, int k) { return item / (kProductTileColumns / 4) * 4 + k / 4; }
FUNCTION Index TileColumn(Index item, int k) {
  return item % (kProductTileColumns / 4) + k % 4 * (kProductTileColumns / 4);
}

// B has `terms` rows and `columns` columns left. The rest of the tile gets zeros.
FUNCTION void LoadTileOfB(LOCAL Acc* tile, GLOBAL const T* b, Index ldb, Index step, Index terms,
                          Index columns) {
  for (Index i = Lane(); i < kProductTileDepth * kProductTileColumns; i += GroupSize()) {
    const Index term = i / kProductTileColumns;
    const Index column = i % kProductTileColumns;
    tile[i] = column < columns && term < terms ? LoadOne(b + (term * ldb + column * step)) : (Acc)0;
  }
}

// Waits for the tiles, adds their product to an item's totals, and waits until all have done so.
// A's tile is transposed: a term's rows are adjacent, and terms are kProductTilePitch apart.
FUNCTION void MultiplyTiles(LOCAL const Acc* a, LOCAL const Acc* b, Index item, Acc* totals) {
  Barrier();
  Acc sums[16];  // Subtotals keep a long sum from drifting.
  UNROLL
  for (int k = 0; k < 16; ++k) sums[k] = 0;
  for (int term = 0; term < kProductTileDepth; ++term) {
    UNROLL
    for (int k = 0; k < 16; ++k) {
      sums[k] = Fma(a[term * kProductTilePitch + TileRow(item, k)],
                    b[term * kProductTileColumns + TileColumn(item, k)], sums[k]);
    }
  }
  UNROLL
  for (int k = 0; k < 16; ++k) totals[k] += sums[k];
  Barrier();
}
