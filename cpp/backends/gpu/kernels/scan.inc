// Slots: src, dst. An item takes one column all the way down the axis.
KERNEL(ScanParams, 2) {
  Index outer = GlobalId();
  if (outer >= (Index)p.count) return;
  const Index column = TakeDigit(&outer, p.inner);
  const Index stride = (Index)p.inner.divisor;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + (outer * (Index)p.length * stride + column);
  GLOBAL T* dst = (GLOBAL T*)SLOT(1) + (outer * (Index)(p.length + p.added) * stride + column);
  if (p.added != 0) Store(Zero(), dst);
  Vec sum = -Zero();
  Vec lost = -Zero();
  for (Index i = 0; i < (Index)p.length; ++i) {
    AddAnything(&sum, &lost, Load(src + i * stride));
    Store(sum, dst + (i + (Index)p.added) * stride);
  }
}
