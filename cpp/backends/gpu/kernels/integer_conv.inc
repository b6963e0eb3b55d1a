// Slots: x, weights, x's zero, the weights' zeros, scales, bias, residual, dst. An item takes one
// filter for a few adjacent pixels, which share the loads of its weights.

// The byte as a number. `flip` is 128 if it is signed.
FUNCTION Int ByteValue(Byte byte, Int flip) { return ((Int)byte ^ flip) - flip; }

FUNCTION Acc Requantized(Acc v, RequantizeParams to) {
  const Acc shifted = MATH1(rint, (Vec)(v)) + (Acc)to.zero;
  return AtMost((Vec)((Acc)to.high), AtLeast((Vec)((Acc)to.low), (Vec)(shifted)));
}

KERNEL(IntegerConvParams, 8) {
  enum { kPixels = kProductItemRows };
  Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Index strip = TakeDigit(&i, p.conv.strips);
  const Index group = TakeDigit(&i, p.conv.groups);
  const Index filter = group * (Index)p.conv.group_filters + strip;
  const Index channels = (Index)p.conv.group_channels.divisor;
  GLOBAL const Byte* src = (GLOBAL const Byte*)SLOT(0) + group * channels;
  GLOBAL const Byte* weights = (GLOBAL const Byte*)SLOT(1) + filter;
  const Int x_zero = *(GLOBAL const Int*)SLOT(2);
  const Int weight_zero = ((GLOBAL const Int*)SLOT(3))[filter];

  Corner corners[kPixels];
  Int sums[kPixels];
  UNROLL
  for (int k = 0; k < kPixels; ++k) {
    FindCorner(&p.conv, Smaller(i * kPixels + k, (Index)p.conv.pixels - 1), &corners[k]);
    sums[k] = 0;
  }
  for (Index row = 0; row < (Index)p.conv.rows.size; ++row) {
    for (Index column = 0; column < (Index)p.conv.columns.size; ++column) {
      Index taps[kPixels];
      UNROLL
      for (int k = 0; k < kPixels; ++k) taps[k] = TapOffset(&p.conv, corners[k], row, column);
      for (Index c = 0; c < channels; ++c, weights += p.conv.filters) {
        const Int weight = ByteValue(*weights, (Int)p.weight_flip) - weight_zero;
        UNROLL
        for (int k = 0; k < kPixels; ++k) {
          if (taps[k] >= 0)
            sums[k] += (ByteValue(src[taps[k] + c], (Int)p.x_flip) - x_zero) * weight;
        }
      }
    }
  }

  UNROLL
  for (int k = 0; k < kPixels; ++k) {
    if (i * kPixels + k >= (Index)p.conv.pixels) continue;
    const Index at = (i * kPixels + k) * (Index)p.conv.filters + filter;
    if (p.stores == kStoresSums) {
      ((GLOBAL Int*)SLOT(7))[at] = sums[k];
      continue;
    }
    const Acc scale = ((GLOBAL const T*)SLOT(4))[filter];
    if (p.stores == kStoresFloats) {
      FinishSum(p.conv.epilogue, (Vec)((Acc)sums[k] * scale), at, filter, (GLOBAL const T*)SLOT(5),
                (GLOBAL const T*)SLOT(6), (GLOBAL T*)SLOT(7));
      continue;
    }
    Acc v = (Acc)sums[k];
    if (p.conv.epilogue.has_bias != 0) v += ((GLOBAL const T*)SLOT(5))[filter];
    v = Requantized(v * scale, p.own);
    if (p.conv.epilogue.has_residual != 0) {
      const Int other = ByteValue(((GLOBAL const Byte*)SLOT(6))[at], (Int)p.output_flip);
      v = Requantized((v - (Acc)p.own.zero) * FromBits(p.own_factor) +
                          (Acc)(other - (Int)p.other_zero) * FromBits(p.other_factor),
                      p.total);
    }
    ((GLOBAL Byte*)SLOT(7))[at] = (Byte)(Int)v;
  }
}
