// Slots: src, weights, bias, dst. An item takes one output pixel, for a vector of channels. With a
// channel multiplier, a vector is one element.
KERNEL(WindowParams, 4) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Place place = PlaceOf(&p, i);
  const Taps rows = TapsOf(p.rows, place.y);
  const Taps columns = TapsOf(p.columns, place.x);
  const Index channels = (Index)p.out_channels;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + Quotient(place.channel, p.multiplier);
  GLOBAL const T* weights = (GLOBAL const T*)SLOT(1) + place.channel;

  Vec sum = p.has_bias != 0 ? Load((GLOBAL const T*)SLOT(2) + place.channel) : Zero();
  for (Index y = rows.first; y < rows.last; ++y) {
    for (Index x = columns.first; x < columns.last; ++x) {
      const Index pixel = PixelOffset(&p, place.image, rows.start + y * (Index)p.rows.dilation,
                                      columns.start + x * (Index)p.columns.dilation);
      sum = Fma(Load(src + pixel), Load(weights + (y * (Index)p.columns.size + x) * channels), sum);
    }
  }
  Store(Activated(sum, p.kind), (GLOBAL T*)SLOT(3) + (place.pixel * channels + place.channel));
}
