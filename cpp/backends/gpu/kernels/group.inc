// The maximum or the sum of every lane of every item's `v`, for all of them.
FUNCTION Acc ReduceGroup(LOCAL Acc* shared, Vec v, bool is_sum) {
  VecLanes parts;
  parts.whole = v;
  Acc own = parts.lanes[0];
  UNROLL
  for (int k = 1; k < kWidth; ++k) {
    const Acc other = parts.lanes[k];
    own = is_sum ? own + other : other > own ? other : own;
  }
  shared[Lane()] = own;
  for (Index apart = GroupSize() / 2; apart > 0; apart /= 2) {
    Barrier();
    if (Lane() < apart) {
      const Acc other = shared[Lane() + apart];
      own = is_sum ? own + other : other > own ? other : own;
      shared[Lane()] = own;
    }
  }
  Barrier();
  return shared[0];
}
