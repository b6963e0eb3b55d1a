// Slots: src, dst, the slope of each channel.
KERNEL(UnaryParams, 3) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  Vec x = Load((GLOBAL const T*)SLOT(0) + i * kWidth);
  if (p.op == kReluOp) {
    x = Rectified(x);
  } else if (p.op == kClipOp) {
    x = AtLeast((Vec)(FromBits(p.low)), x);
  } else if (kIsFloat && p.op == kSigmoidOp) {
    const Vec one = (Vec)((Acc)1);
    const Vec e = Exp(Select(x < Zero(), x, (Vec)(-x)));
    x = Select(x < Zero(), e, one) / (one + e);
  } else if (kIsFloat && p.op == kHardSigmoidOp) {
    x = AtMost((Vec)((Acc)1), AtLeast(Zero(), (Vec)(x * FromBits(p.slope) + FromBits(p.offset))));
  } else if (kIsFloat && p.op == kHardSwishOp) {
    x = HardSwish(x);
  } else {
    Index pixel = i;
    const Vec slope = p.op == kChannelsReluOp
                          ? ((GLOBAL const Vec*)SLOT(2))[TakeDigit(&pixel, p.channels)]
                          : (Vec)(FromBits(p.slope));
    const Vec leaked = Select(slope == Zero(), Zero(), (Vec)(slope * x));
    x = Select(x <= Zero(), leaked, x);
  }
  Store(AtMost((Vec)(FromBits(p.high)), x), (GLOBAL T*)SLOT(1) + i * kWidth);
}
