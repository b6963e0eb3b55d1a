// Slots: src, the first tap and the number of taps of each output, their weights, dst. An item
// takes one sample.
KERNEL(ResampleParams, 4) {
  Index outer = GlobalId();
  if (outer >= (Index)p.count) return;
  const Index column = TakeDigit(&outer, p.inner);
  const Index output = TakeDigit(&outer, p.outputs);
  const Index stride = (Index)p.inner.divisor;
  GLOBAL const Int* span = (GLOBAL const Int*)SLOT(1) + 2 * output;
  GLOBAL const T* weights = (GLOBAL const T*)SLOT(2) + output * (Index)p.most_taps;

  Index at = (outer * (Index)p.length + span[0]) * stride + column;
  Vec sum = -Zero();
  for (int tap = 0; tap < span[1]; ++tap, at += stride) {
    const Acc x = p.reads_bytes != 0 ? (Acc)((GLOBAL const Byte*)SLOT(0))[at]
                                     : ((GLOBAL const T*)SLOT(0))[at];
    sum = Fma(weights[tap], x, sum);
  }
  if (p.writes_bytes != 0) {
    ((GLOBAL Byte*)SLOT(3))[GlobalId()] = (Byte)MATH1(rint, AtMost((Acc)255, AtLeast(Zero(), sum)));
  } else {
    ((GLOBAL T*)SLOT(3))[GlobalId()] = sum;
  }
}
