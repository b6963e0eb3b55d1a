// Slots: src, the indices, dst. Items go in the target's order, and each takes a chunk of one run.
KERNEL(GatherParams, 3) {
  Index run = GlobalId();
  if (run >= (Index)p.count) return;
  const Index first = TakeDigit(&run, p.chunks) * (Index)p.chunk;
  Index outer = run;
  Index place = TakeDigit(&outer, p.indices);
  const Index position = p.has_own_indices != 0 ? run : place;
  const Index column = TakeDigit(&place, p.columns);
  Long index = p.has_long_indices != 0 ? ((GLOBAL const Long*)SLOT(1))[position]
                                       : (Long)((GLOBAL const Int*)SLOT(1))[position];
  if (index < 0) index += p.length;
  // The indices have been checked, but another thread may have written to them since.
  if (index < 0 || index >= p.length) return;

  GLOBAL const Vec* src =
      (GLOBAL const Vec*)SLOT(0) +
      ((outer * (Index)p.length + (Index)index) * (Index)p.columns.divisor + column) * (Index)p.run;
  GLOBAL Vec* dst = (GLOBAL Vec*)SLOT(2) + run * (Index)p.run;
  const Index end = Smaller(first + (Index)p.chunk, (Index)p.run);
  for (Index i = first; i < end; ++i) dst[i] = src[i];
}
