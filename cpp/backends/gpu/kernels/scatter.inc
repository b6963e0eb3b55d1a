// Slots: the updates, the indices, dst. An item takes a run of the updates in one column. Where
// they are combined, that is the whole column, so no two items meet.
KERNEL(ScatterParams, 3) {
  Index outer = GlobalId();
  if (outer >= (Index)p.count) return;
  const Index column = TakeDigit(&outer, p.inner);
  const Index first = TakeDigit(&outer, p.runs) * (Index)p.run;
  const Index inner = (Index)p.inner.divisor;
  GLOBAL T* dst = (GLOBAL T*)SLOT(2) + (outer * (Index)p.length * inner + column);
  for (Index i = first; i < first + (Index)p.run; ++i) {
    const Index at = (outer * (Index)p.runs.divisor * (Index)p.run + i) * inner + column;
    GLOBAL T* item =
        dst + (Index)((GLOBAL const Long*)SLOT(1))[p.has_own_indices != 0 ? at : i] * inner;
    Vec value = Load((GLOBAL const T*)SLOT(0) + at);
    if (p.combine == kScatterAdds) value = FromRing(ToRing(Load(item)) + ToRing(value));
    if (p.combine == kScatterMultiplies) value = FromRing(ToRing(Load(item)) * ToRing(value));
    if (p.combine == kScatterMax) value = MaxOrNaN(Load(item), value);
    if (p.combine == kScatterMin) value = MinOrNaN(Load(item), value);
    Store(value, item);
  }
}
