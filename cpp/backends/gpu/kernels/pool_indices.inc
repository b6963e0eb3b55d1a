// Slots: src, dst, the indices. An item takes one window of one channel.
KERNEL(WindowParams, 3) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Place place = PlaceOf(&p, i);
  const Taps rows = TapsOf(p.rows, place.y);
  const Taps columns = TapsOf(p.columns, place.x);
  GLOBAL const T* image =
      (GLOBAL const T*)SLOT(0) + place.channel + PixelOffset(&p, place.image, 0, 0);

  Acc best = 0;
  Index where = -1;
  for (Index y = rows.first; y < rows.last; ++y) {
    for (Index x = columns.first; x < columns.last; ++x) {
      const Index position = (rows.start + y * (Index)p.rows.dilation) * (Index)p.columns.input +
                             columns.start + x * (Index)p.columns.dilation;
      const Acc value = LoadOne(image + position * (Index)p.channels);
      const bool wins = where < 0 || (best == best && !(value <= best));
      best = wins ? value : best;
      where = wins ? position : where;
    }
  }
  Store(best, (GLOBAL T*)SLOT(1) + i);
  ((GLOBAL Long*)SLOT(2))[i] = where;
}
