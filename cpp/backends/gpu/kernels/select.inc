// Whether item a, at position i, is picked before item b at position j.
FUNCTION bool IsBefore(const SelectParams* select, Acc a, Index i, Acc b, Index j) {
  if (a != a && b != b) return i < j;
  if (a != a || b != b) return (a != a) == (select->nan_is_first != 0);
  if (a == b) return i < j;
  return (a > b) == (select->largest != 0);
}

// Slots: src, the values, their positions. A group takes one column, and passes over it once for
// each item that it picks: the first of those that come after the last pick.
KERNEL(SelectParams, 3) {
  LOCAL_ARRAY(Index, shared, kMaxGroupSize);
  Index outer = GroupId();
  const Index column = TakeDigit(&outer, p.inner);
  const Index stride = (Index)p.inner.divisor;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + (outer * (Index)p.length * stride + column);

  Index last = -1;
  for (Index pick = 0; pick < (Index)p.k; ++pick) {
    const Acc bound = src[last < 0 ? 0 : last * stride];
    Acc best = bound;
    Index place = -1;
    for (Index i = Lane(); i < (Index)p.length; i += GroupSize()) {
      const Acc x = src[i * stride];
      if (place >= 0 && !IsBefore(&p, x, i, best, place)) continue;
      if (last >= 0 && !IsBefore(&p, bound, last, x, i)) continue;
      best = x;
      place = i;
    }
    shared[Lane()] = place;
    for (Index apart = GroupSize() / 2; apart > 0; apart /= 2) {
      Barrier();
      const Index other = Lane() < apart ? shared[Lane() + apart] : -1;
      if (other >= 0 && (place < 0 || IsBefore(&p, src[other * stride], other, best, place))) {
        best = src[other * stride];
        shared[Lane()] = place = other;
      }
    }
    Barrier();
    // There is none only if another thread has written to the items meanwhile.
    last = shared[0] < 0 ? 0 : shared[0];
    if (Lane() == 0) {
      const Index at = (outer * (Index)p.k + pick) * stride + column;
      if (p.has_values != 0) ((GLOBAL T*)SLOT(1))[at] = src[last * stride];
      ((GLOBAL Long*)SLOT(2))[at] = last;
    }
    Barrier();
  }
}
