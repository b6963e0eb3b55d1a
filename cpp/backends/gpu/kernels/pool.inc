// The cells of a window that are in the input. Steps are in elements.
typedef struct {
  Index height;
  Index width;
  Index row_step;
  Index column_step;
} Cells;

FUNCTION Vec MaxOf(GLOBAL const T* src, Cells cells) {
  Vec most = Load(src);
  for (Index y = 0, x = 1; y < cells.height; ++y, x = 0, src += cells.row_step) {
    for (; x < cells.width; ++x) most = MaxOrNaN(most, Load(src + x * cells.column_step));
  }
  return most;
}

FUNCTION Vec SumOf(GLOBAL const T* src, Cells cells, Index per_subtotal) {
  Vec subtotal = -Zero();
  Vec total = subtotal;
  for (Index y = 0, terms = 0; y < cells.height; ++y, src += cells.row_step) {
    for (Index x = 0; x < cells.width; ++x) {
      subtotal += Load(src + x * cells.column_step);
      if (++terms < per_subtotal) continue;
      total += subtotal;
      subtotal = -Zero();
      terms = 0;
    }
  }
  return total + subtotal;
}

// Slots: src, dst. An item takes one window, for one vector of channels or for all.
KERNEL(WindowParams, 2) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Place place = PlaceOf(&p, i);
  const Taps rows = TapsOf(p.rows, place.y);
  const Taps columns = TapsOf(p.columns, place.x);
  const Cells cells = {
      rows.last - rows.first, columns.last - columns.first,
      PixelOffset(&p, 0, Smaller((Index)p.rows.dilation, (Index)p.rows.input), 0),
      Smaller((Index)p.columns.dilation, (Index)p.columns.input) * (Index)p.channels};
  GLOBAL const T* src =
      (GLOBAL const T*)SLOT(0) +
      PixelOffset(&p, place.image, rows.start + rows.first * (Index)p.rows.dilation,
                  columns.start + columns.first * (Index)p.columns.dilation);
  GLOBAL T* dst = (GLOBAL T*)SLOT(1) + place.pixel * (Index)p.channels;
  Acc divisor = (Acc)(cells.height * cells.width);
  if (p.kind == kMeanWithPadding) {
    divisor =
        (Acc)TapsWithin(p.rows, (Index)(p.rows.input + p.rows.after) - rows.start) *
        (Acc)TapsWithin(p.columns, (Index)(p.columns.input + p.columns.after) - columns.start);
  }

  for (Index k = 0; k < (Index)p.vectors_per_item; ++k) {
    const Index c = k == 0 ? place.channel : ChannelOf(&p, k);
    if (p.kind == kMaxOfWindow) {
      Store(MaxOf(src + c, cells), dst + c);
    } else {
      Store(SumOf(src + c, cells, (Index)p.per_subtotal) / (Vec)(divisor), dst + c);
    }
  }
}
