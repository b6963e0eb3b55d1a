#include "backends/gpu/kernels/product_tiles.inc"

// Slots: src, weights, bias, residual, dst, parts. A tile's rows are pixels, and its columns are
// filters.
KERNEL(ConvParams, 6) {
  LOCAL_ARRAY(Acc, inputs, kProductTileDepth * kProductTilePitch);
  LOCAL_ARRAY(Acc, weights, kProductTileDepth * kProductTileColumns);
  Index tile = GroupId();
  const Index part = TakeDigit(&tile, p.split.parts);
  const Index end = Smaller((part + 1) * (Index)p.split.terms, (Index)p.depth);
  const Index first_filter = TakeDigit(&tile, p.strips) * kProductTileColumns;
  const Index group = TakeDigit(&tile, p.groups);
  const Index first_pixel = tile * kProductTileRows;
  const Index filters = (Index)p.group_filters - first_filter;
  const Index pixels = (Index)p.pixels - first_pixel;
  const Index filter = group * (Index)p.group_filters + first_filter;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + group * (Index)p.group_channels.divisor;

  for (Index turn = 0; turn < kProductTileItems; turn += GroupSize()) {
    Acc totals[16];
    UNROLL
    for (int k = 0; k < 16; ++k) totals[k] = 0;

    for (Index done = part * (Index)p.split.terms; done < end; done += kProductTileDepth) {
      for (Index i = Lane(); i < kProductTileDepth * kProductTileRows; i += GroupSize()) {
        const Index pixel = i / kProductTileDepth;
        Index term = done + i % kProductTileDepth;
        Acc value = 0;
        if (pixel < pixels && term < (Index)p.depth) {
          const Index channel = TakeDigit(&term, p.group_channels);
          const Index column = TakeDigit(&term, p.window_columns);
          Corner corner;
          FindCorner(&p, first_pixel + pixel, &corner);
          const Index tap = TapOffset(&p, corner, term, column);
          if (tap >= 0) value = LoadOne(src + tap + channel);
        }
        inputs[i % kProductTileDepth * kProductTilePitch + pixel] = value;
      }
      LoadTileOfB(weights, (GLOBAL const T*)SLOT(1) + (done * (Index)p.filters + filter),
                  (Index)p.filters, 1, (Index)p.depth - done, filters);
      MultiplyTiles(inputs, weights, turn + Lane(), totals);
    }

    UNROLL
    for (int k = 0; k < 16; ++k) {
      const Index row = TileRow(turn + Lane(), k);
      const Index column = TileColumn(turn + Lane(), k);
      if (row >= pixels || column >= filters) continue;
      const Index at = (first_pixel + row) * (Index)p.filters + filter + column;
      if (KeptPart(p.split, part, totals[k], at, SLOT(5))) continue;
      FinishSum(p.epilogue, totals[k], at, filter + column, (GLOBAL const T*)SLOT(2),
                (GLOBAL const T*)SLOT(3), (GLOBAL T*)SLOT(4));
    }
  }
}
