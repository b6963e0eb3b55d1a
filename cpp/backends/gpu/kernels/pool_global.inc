// Slots: src, dst. A group takes a few vectors of channels of one image. Its items share the pixels
// out in order and are combined in order, so the first maximum still wins.
KERNEL(GlobalPoolParams, 2) {
  LOCAL_ARRAY(Vec, shared, kMaxGroupSize);
  Index image = GroupId();
  const Index block = TakeDigit(&image, p.blocks) * (Index)p.group_vectors;
  const Index across = Smaller((Index)p.group_vectors, GroupSize());
  const Index slices = GroupSize() / across;
  const Index slice = Lane() / across;
  const Index pixels = (Index)p.pixels;
  const Index share = (pixels - 1) / slices + 1;
  const Index step = (Index)p.vectors * kWidth;

  for (Index done = 0; done < (Index)p.group_vectors; done += across) {
    const Index wanted = block + done + Lane() % across;
    const Index vector = Smaller(wanted, (Index)p.vectors - 1);
    GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + (image * pixels * step + vector * kWidth);
    const Index end = Smaller((slice + 1) * share, pixels);
    Vec result = p.is_mean != 0 ? (Vec)(-Zero()) : Load(src);
    for (Index first = slice * share; first < end; first += (Index)p.per_subtotal) {
      Vec part = Load(src + first * step);
      for (Index i = first + 1; i < Smaller(first + (Index)p.per_subtotal, end); ++i) {
        part = p.is_mean != 0 ? (Vec)(part + Load(src + i * step))
                              : MaxOrNaN(part, Load(src + i * step));
      }
      result = p.is_mean != 0 ? (Vec)(result + part) : MaxOrNaN(result, part);
    }

    shared[Lane()] = result;
    for (Index apart = 1; apart < slices; apart *= 2) {
      Barrier();
      if ((slice & (2 * apart - 1)) == 0) {
        const Vec later = shared[Lane() + apart * across];
        result = p.is_mean != 0 ? (Vec)(result + later) : MaxOrNaN(result, later);
        shared[Lane()] = result;
      }
    }
    Barrier();
    if (slice == 0 && wanted == vector) {
      if (p.is_mean != 0) result = result / (Vec)(FromBits(p.divisor));
      Store(result, (GLOBAL T*)SLOT(1) + (image * step + vector * kWidth));
    }
  }
}
