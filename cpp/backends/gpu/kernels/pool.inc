// Slots: src, dst. An item takes one window, for a vector of channels.
KERNEL(WindowParams, 2) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Place place = PlaceOf(&p, i);
  const Taps rows = TapsOf(p.rows, place.y);
  const Taps columns = TapsOf(p.columns, place.x);
  const Index height = rows.last - rows.first;
  const Index width = columns.last - columns.first;
  const Index column_step =
      Smaller((Index)p.columns.dilation, (Index)p.columns.input) * (Index)p.channels;
  const Index row_step =
      PixelOffset(&p, 0, Smaller((Index)p.rows.dilation, (Index)p.rows.input), 0);
  GLOBAL const T* src =
      (GLOBAL const T*)SLOT(0) + place.channel +
      PixelOffset(&p, place.image, rows.start + rows.first * (Index)p.rows.dilation,
                  columns.start + columns.first * (Index)p.columns.dilation);

  Vec result = Load(src);
  if (p.kind == kMaxOfWindow) {
    for (Index y = 0; y < height; ++y) {
      for (Index x = 0; x < width; ++x)
        result = MaxOrNaN(result, Load(src + (y * row_step + x * column_step)));
    }
  } else {
    Vec subtotal = -Zero();
    result = subtotal;
    for (Index y = 0, terms = 0; y < height; ++y) {
      for (Index x = 0; x < width; ++x) {
        subtotal += Load(src + (y * row_step + x * column_step));
        if (++terms < (Index)p.per_subtotal) continue;
        result += subtotal;
        subtotal = -Zero();
        terms = 0;
      }
    }
    Acc cells = (Acc)(height * width);
    if (p.kind == kMeanWithPadding) {
      cells =
          (Acc)TapsWithin(p.rows, (Index)(p.rows.input + p.rows.after) - rows.start) *
          (Acc)TapsWithin(p.columns, (Index)(p.columns.input + p.columns.after) - columns.start);
    }
    result = (Vec)(result + subtotal) / (Vec)(cells);
  }
  Store(result, (GLOBAL T*)SLOT(1) + i * kWidth);
}
