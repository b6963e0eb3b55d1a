FUNCTION Vec Operand(GLOBAL const T* src, Long is_scalar) {
  return is_scalar != 0 ? (Vec)(LoadOne(src)) : Load(src);
}

// Slots: a, b, dst.
KERNEL(BinaryParams, 3) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const OffsetPair at = OffsetsOf(&p.loops, i);
  const Vec a = Operand((GLOBAL const T*)SLOT(0) + at.first, p.first_is_scalar);
  const Vec b = Operand((GLOBAL const T*)SLOT(1) + at.second, p.second_is_scalar);
  Vec result;
  if (p.op == kAddOp) {
    result = a + b;
  } else if (p.op == kMultiplyOp) {
    result = a * b;
  } else {
    result = p.op == kMaximumOp ? MaxOrNaN(a, b) : MinOrNaN(a, b);
  }
  Store(result, (GLOBAL T*)SLOT(2) + i * kWidth);
}
