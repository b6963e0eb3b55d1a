// Slots: src, dst. An item takes a vector of columns all the way down the axis. For short rows
// that is one row.
KERNEL(SoftmaxParams, 2) {
  Index outer = GlobalId();
  if (outer >= (Index)p.count) return;
  const Index column = TakeDigit(&outer, p.inner) * kWidth;
  const Index stride = (Index)p.inner.divisor * kWidth;
  const Index first = outer * (Index)p.length * stride + column;
  const Index last = first + ((Index)p.length - 1) * stride;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0);
  GLOBAL T* dst = (GLOBAL T*)SLOT(1);

  Vec most = Load(src + first);
  for (Index i = first + stride; i <= last; i += stride) most = AtLeast(Load(src + i), most);
  Vec sum = Zero();
  Vec lost = Zero();
  for (Index i = first; i <= last; i += stride)
    AddCarefully(&sum, &lost, Exp(Load(src + i) - most));
  const Vec factor = (Vec)((Acc)1) / sum;
  for (Index i = first; i <= last; i += stride) Store(Exp(Load(src + i) - most) * factor, dst + i);
}
