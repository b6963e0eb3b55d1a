// Slot: dst.
KERNEL(FillParams, 1) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  union {
    Uint words[16];
    Vec value;
  } pattern;
  UNROLL
  for (int k = 0; k < kWidth; ++k) pattern.words[k] = p.pattern[k];
  ((GLOBAL Vec*)SLOT(0))[i] = pattern.value;
}
