// Slots: src, weights, bias, residual, dst. A group computes a tile of pixels by filters. It brings
// kConvTileDepth terms of both operands into local memory at a time, and each item multiplies 4
// pixels by 4 filters from there. A group that is too small for the tile takes it in turns.
KERNEL(ConvParams, 5) {
  const int kAcross = kConvTileFilters / 4;
  const int kItems = kAcross * kConvTilePixels / 4;
  LOCAL_ARRAY(Acc, inputs, kConvTileDepth * kConvTilePitch);
  LOCAL_ARRAY(Acc, weights, kConvTileDepth * kConvTileFilters);
  Index tile = GroupId();
  const Index first_filter = TakeDigit(&tile, p.strips) * kConvTileFilters;
  const Index group = TakeDigit(&tile, p.groups);
  const Index first_pixel = tile * kConvTilePixels;
  const Index filters = (Index)p.group_filters - first_filter;
  const Index pixels = (Index)p.pixels - first_pixel;
  const Index filter = group * (Index)p.group_filters + first_filter;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + group * (Index)p.group_channels.divisor;

  for (Index turn = 0; turn < kItems; turn += GroupSize()) {
    const Index x = (turn + Lane()) % kAcross;
    const Index y = (turn + Lane()) / kAcross * 4;
    Acc totals[16];
    UNROLL
    for (int k = 0; k < 16; ++k) totals[k] = 0;

    for (Index done = 0; done < (Index)p.depth; done += kConvTileDepth) {
      for (Index i = Lane(); i < kConvTileDepth * kConvTilePixels; i += GroupSize()) {
        const Index pixel = i / kConvTileDepth;
        Index term = done + i % kConvTileDepth;
        Acc value = 0;
        if (pixel < pixels && term < (Index)p.depth) {
          const Index channel = TakeDigit(&term, p.group_channels);
          const Index column = TakeDigit(&term, p.window_columns);
          const Index tap = TapOffset(&p, CornerOf(&p, first_pixel + pixel), term, column);
          if (tap >= 0) value = LoadOne(src + tap + channel);
        }
        inputs[i % kConvTileDepth * kConvTilePitch + pixel] = value;
      }
      for (Index i = Lane(); i < kConvTileDepth * kConvTileFilters; i += GroupSize()) {
        const Index term = done + i / kConvTileFilters;
        const Index column = i % kConvTileFilters;
        weights[i] =
            column < filters && term < (Index)p.depth
                ? LoadOne((GLOBAL const T*)SLOT(1) + (term * (Index)p.filters + filter + column))
                : (Acc)0;
      }
      Barrier();

      Acc sums[16];  // Subtotals keep a long sum from drifting.
      UNROLL
      for (int k = 0; k < 16; ++k) sums[k] = 0;
      for (int term = 0; term < kConvTileDepth; ++term) {
        UNROLL
        for (int k = 0; k < 16; ++k) {
          sums[k] = Fma(inputs[term * kConvTilePitch + y + k / 4],
                        weights[term * kConvTileFilters + x + k % 4 * kAcross], sums[k]);
        }
      }
      UNROLL
      for (int k = 0; k < 16; ++k) totals[k] += sums[k];
      Barrier();
    }

    UNROLL
    for (int k = 0; k < 16; ++k) {
      const Index column = x + k % 4 * kAcross;
      if (y + k / 4 >= pixels || column >= filters) continue;
      FinishSum(&p, totals[k], first_pixel + y + k / 4, filter + column, (GLOBAL const T*)SLOT(2),
                (GLOBAL const T*)SLOT(3), (GLOBAL T*)SLOT(4));
    }
  }
}
