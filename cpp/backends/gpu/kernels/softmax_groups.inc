#include "backends/gpu/kernels/group.inc"

// Slots: src, dst, a maximum and a sum for each part. A group takes a whole row, or a part of a
// huge one: then one launch sums the parts, and a second combines the sums and writes.
KERNEL(SoftmaxParams, 3) {
  LOCAL_ARRAY(Acc, shared, 2 * kMaxGroupSize);
  Index row = GroupId();
  const Index start = TakeDigit(&row, p.inner) * (Index)p.part_length;
  const Index first = start + Lane() * kWidth;
  const Index end = Smaller(start + (Index)p.part_length, (Index)p.length);
  const Index step = GroupSize() * kWidth;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + row * (Index)p.length;
  GLOBAL T* dst = (GLOBAL T*)SLOT(1) + row * (Index)p.length;
  GLOBAL Acc* parts = (GLOBAL Acc*)SLOT(2);
  const Index first_part = row * (Index)p.inner.divisor + Lane();
  const Index end_part = (row + 1) * (Index)p.inner.divisor;

  // Not -inf: a part that is all -inf must sum to 0, and not to NaN.
  Vec most = (Vec)(LowestFinite());
  if (p.phase == kScaleParts) {
    for (Index k = first_part; k < end_part; k += GroupSize())
      most = AtLeast((Vec)(parts[2 * k]), most);
  } else {
    for (Index i = first; i < end; i += step) most = AtLeast(Load(src + i), most);
  }
  const Acc shift = ReduceGroup(shared, most, false);

  Vec sum = Zero();
  Vec lost = Zero();
  if (p.phase == kScaleParts) {
    // Every lane of the vector holds the same term.
    for (Index k = first_part; k < end_part; k += GroupSize()) {
      AddCarefully(&sum, &lost,
                   Exp((Vec)(parts[2 * k] - shift)) * (Vec)(parts[2 * k + 1] / kWidth));
    }
  } else {
    for (Index i = first; i < end; i += step)
      AddCarefully(&sum, &lost, Exp(Load(src + i) - (Vec)(shift)));
  }
  const Acc total = ReduceGroup(shared + kMaxGroupSize, sum, true);

  if (p.phase != kSumParts) {
    const Vec factor = (Vec)(1 / total);
    for (Index i = first; i < end; i += step)
      Store(Exp(Load(src + i) - (Vec)(shift)) * factor, dst + i);
  } else if (Lane() == 0) {
    parts[2 * GroupId()] = shift;
    parts[2 * GroupId() + 1] = total;
  }
}
