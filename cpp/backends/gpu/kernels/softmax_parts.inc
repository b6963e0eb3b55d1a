// Slots: src, dst, the pairs that are read, the pairs that are written. An item takes a part of one
// column. A pair is a maximum, and the sum of the exponentials below it. Each launch but the last
// makes a pair of a part's elements or pairs, until a column has one. The last writes the results.
KERNEL(SoftmaxParams, 4) {
  Index outer = GlobalId();
  if (outer >= (Index)p.count) return;
  const Index inner = (Index)p.inner.divisor;
  const Index column = TakeDigit(&outer, p.inner);
  const Index parts = ((Index)p.length - 1) / (Index)p.part_length + 1;
  const Index start = outer % parts * (Index)p.part_length;
  outer /= parts;
  const Index first = (outer * (Index)p.length + start) * inner + column;
  const Index last = first + (Smaller((Index)p.part_length, (Index)p.length - start) - 1) * inner;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0);
  GLOBAL const Acc* pairs = (GLOBAL const Acc*)SLOT(2);

  if (p.phase == kScaleParts) {
    const Acc shift = pairs[2 * (outer * inner + column)];
    const Acc factor = 1 / pairs[2 * (outer * inner + column) + 1];
    for (Index i = first; i <= last; i += inner)
      StoreOne(Exp(LoadOne(src + i) - shift) * factor, (GLOBAL T*)SLOT(1) + i);
    return;
  }
  const bool merges = p.phase == kMergeParts;
  Acc most = LowestFinite();  // Not -inf: a part that is all -inf must sum to 0, and not to NaN.
  for (Index i = first; i <= last; i += inner)
    most = AtLeast(merges ? pairs[2 * i] : LoadOne(src + i), most);
  Acc sum = 0;
  for (Index i = first; i <= last; i += inner)
    sum += merges ? Exp(pairs[2 * i] - most) * pairs[2 * i + 1] : Exp(LoadOne(src + i) - most);
  ((GLOBAL Acc*)SLOT(3))[2 * GlobalId()] = most;
  ((GLOBAL Acc*)SLOT(3))[2 * GlobalId() + 1] = sum;
}
