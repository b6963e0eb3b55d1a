FUNCTION Vec Operand(GLOBAL const T* src, Long is_scalar) {
  return is_scalar != 0 ? (Vec)(LoadOne(src)) : Load(src);
}

FUNCTION Vec Combined(Long op, Vec a, Vec b) {
  if (op == kAddOp) return a + b;
  if (op == kMultiplyOp) return a * b;
  if (op == kSubtractOp) return a - b;
  if (kIsFloat && op == kDivideOp) return a / b;
  return op == kMaximumOp ? MaxOrNaN(a, b) : MinOrNaN(a, b);
}

// Slots: a, b, dst.
KERNEL(BinaryParams, 3) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const OffsetPair at = OffsetsOf(&p.loops, i);
  const Index step = (Index)p.step_items.divisor;
  const Index skipped =
      p.steps.count == 1 ? 0 : Quotient(i, p.step_items) * step * ((Index)p.steps.count - 1);
  GLOBAL const T* a = (GLOBAL const T*)SLOT(0) + at.first;
  GLOBAL const T* b = (GLOBAL const T*)SLOT(1) + at.second;
  GLOBAL T* dst = (GLOBAL T*)SLOT(2) + (i + skipped) * kWidth;
  for (Index k = 0; k < (Index)p.steps.count; ++k) {
    Store(Combined(p.op, Operand(a, p.first_is_scalar), Operand(b, p.second_is_scalar)), dst);
    a += p.steps.first_stride;
    b += p.steps.second_stride;
    dst += step * kWidth;
  }
}
