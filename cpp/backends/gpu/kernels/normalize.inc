#include "backends/gpu/kernels/group.inc"

// Slots: src, weight, bias, dst. A group takes a row.
KERNEL(NormalizeParams, 4) {
  LOCAL_ARRAY(Acc, shared, 2 * kMaxGroupSize);
  const Index length = (Index)p.length;
  const Index step = GroupSize() * kWidth;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + GroupId() * length;
  GLOBAL T* dst = (GLOBAL T*)SLOT(3) + GroupId() * length;
  const bool is_log = p.kind == kLogSoftmaxRows;

  // Measuring from the first item keeps a large mean from costing any accuracy.
  const Vec first = p.kind == kLayerNormRows ? (Vec)(LoadOne(src)) : Zero();
  Vec sum = is_log ? (Vec)(LoadOne(src)) : Zero();
  Vec lost = Zero();
  for (Index i = Lane() * kWidth; p.kind != kRmsNormRows && i < length; i += step) {
    if (is_log) {
      sum = AtLeast(Load(src + i), sum);
    } else {
      AddAnything(&sum, &lost, Load(src + i) - first);
    }
  }
  const Vec centre = (Vec)(ReduceGroup(shared, sum, !is_log) / (is_log ? (Acc)1 : (Acc)length));

  sum = lost = Zero();
  for (Index i = Lane() * kWidth; i < length; i += step) {
    const Vec x = Load(src + i) - first - centre;
    AddAnything(&sum, &lost, is_log ? Exp(x) : x * x);
  }
  const Vec total = (Vec)(ReduceGroup(shared + kMaxGroupSize, sum, true));
  const Vec last =
      is_log ? MATH1(log, total) : One() / MATH1(sqrt, total / (Acc)length + FromBits(p.epsilon));

  for (Index i = Lane() * kWidth; i < length; i += step) {
    const Vec x = Load(src + i) - first - centre;
    Vec y = is_log ? x - last : x * last;
    if (p.has_weight != 0) y *= Load((GLOBAL const T*)SLOT(1) + i);
    if (p.has_bias != 0) y += Load((GLOBAL const T*)SLOT(2) + i);
    Store(y, dst + i);
  }
}
