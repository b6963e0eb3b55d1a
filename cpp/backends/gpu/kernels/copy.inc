// Slots: src, dst. Items go in the target's order.
KERNEL(CopyParams, 2) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const OffsetPair at = OffsetsOf(&p.loops, i);
  GLOBAL const Vec* src = (GLOBAL const Vec*)SLOT(0) + at.first;
  GLOBAL Vec* dst = (GLOBAL Vec*)SLOT(1) + at.second;
  for (Index k = 0; k < (Index)p.steps.count;
       ++k, src += p.steps.first_stride, dst += p.steps.second_stride)
    *dst = *src;
}
