// Slots: src, weights, bias, residual, dst. An item keeps a vector of filters for a few adjacent
// pixels in registers, so that they share the loads of the weights.
KERNEL(ConvParams, 5) {
  enum { kPixels = kWidth == 16 ? 2 * kProductItemRows : kProductItemRows };
  Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Index strip = TakeDigit(&i, p.strips);
  const Index group = TakeDigit(&i, p.groups);
  const Index filter =
      group * (Index)p.group_filters + Smaller(strip * kWidth, (Index)p.group_filters - kWidth);
  const Index channels = (Index)p.group_channels.divisor;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + group * channels;
  GLOBAL const T* weights = (GLOBAL const T*)SLOT(1) + filter;

  Corner corners[kPixels];
  Vec totals[kPixels];
  UNROLL
  for (int k = 0; k < kPixels; ++k) {
    FindCorner(&p, Smaller(i * kPixels + k, (Index)p.pixels - 1), &corners[k]);
    totals[k] = Zero();
  }
  for (Index row = 0; row < (Index)p.rows.size; ++row) {
    for (Index column = 0; column < (Index)p.columns.size; ++column) {
      Index taps[kPixels];
      Index least = 0;
      UNROLL
      for (int k = 0; k < kPixels; ++k) {
        taps[k] = TapOffset(&p, corners[k], row, column);
        least = Smaller(least, taps[k]);
      }
      // Subtotals keep a long sum from drifting.
      for (Index first = 0; first < channels; first += 256) {
        const Index last = Smaller(first + 256, channels);
        Vec sums[kPixels];
        UNROLL
        for (int k = 0; k < kPixels; ++k) sums[k] = Zero();
        if (least == 0) {
          for (Index c = first; c < last; ++c, weights += p.filters) {
            const Vec weight = Load(weights);
            UNROLL
            for (int k = 0; k < kPixels; ++k)
              sums[k] = Fma((Vec)(LoadOne(src + taps[k] + c)), weight, sums[k]);
          }
        } else {
          for (Index c = first; c < last; ++c, weights += p.filters) {
            const Vec weight = Load(weights);
            UNROLL
            for (int k = 0; k < kPixels; ++k)
              sums[k] =
                  Fma((Vec)(taps[k] < 0 ? (Acc)0 : LoadOne(src + taps[k] + c)), weight, sums[k]);
          }
        }
        UNROLL
        for (int k = 0; k < kPixels; ++k) totals[k] += sums[k];
      }
    }
  }

  UNROLL
  for (int k = 0; k < kPixels; ++k) {
    if (i * kPixels + k >= (Index)p.pixels) continue;
    FinishSum(p.epilogue, totals[k], (i * kPixels + k) * (Index)p.filters + filter, filter,
              (GLOBAL const T*)SLOT(2), (GLOBAL const T*)SLOT(3), (GLOBAL T*)SLOT(4));
  }
}
