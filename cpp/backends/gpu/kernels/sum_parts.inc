// Slots: the parts of a product's sums, bias, residual, dst. An item finishes one output.
KERNEL(SumPartsParams, 4) {
  const Index at = GlobalId();
  if (at >= (Index)p.count) return;
  Acc sum = 0;
  for (Index part = 0; part < (Index)p.parts; ++part)
    sum += ((GLOBAL const Acc*)SLOT(0))[part * (Index)p.count + at];
  Index row = at;
  FinishSum(p.epilogue, sum, at, TakeDigit(&row, p.columns), (GLOBAL const T*)SLOT(1),
            (GLOBAL const T*)SLOT(2), (GLOBAL T*)SLOT(3));
}
