// Slots: src, dst. Items go in the target's order.
KERNEL(CopyParams, 2) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const OffsetPair at = OffsetsOf(&p.loops, i);
  ((GLOBAL Vec*)SLOT(1))[at.second] = ((GLOBAL const Vec*)SLOT(0))[at.first];
}
