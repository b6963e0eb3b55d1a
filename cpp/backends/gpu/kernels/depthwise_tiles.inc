// A 3x3 window at a stride of kVariant. Slots: src, weights, bias, dst. An item keeps the weights
// and a tile of sums in registers, and loads each input pixel of the tile once.
KERNEL(WindowParams, 4) {
  const Index i = GlobalId();
  if (i >= (Index)p.count) return;
  const Place tile = PlaceOf(&p, i);
  const Index channels = (Index)p.channels;
  const Index top = tile.y * kTileRows * kVariant - (Index)p.rows.before;
  const Index left = tile.x * kTileColumns * kVariant - (Index)p.columns.before;
  GLOBAL const T* src = (GLOBAL const T*)SLOT(0) + tile.channel;

  Vec weights[9];
  UNROLL
  for (int k = 0; k < 9; ++k)
    weights[k] = Load((GLOBAL const T*)SLOT(1) + (k * channels + tile.channel));
  const Vec bias = p.has_bias != 0 ? Load((GLOBAL const T*)SLOT(2) + tile.channel) : Zero();
  Vec sums[kTileRows * kTileColumns];
  UNROLL
  for (int k = 0; k < kTileRows * kTileColumns; ++k) sums[k] = bias;

  UNROLL
  for (int y = 0; y < (kTileRows - 1) * kVariant + 3; ++y) {
    if (top + y < 0 || top + y >= (Index)p.rows.input) continue;
    GLOBAL const T* row = src + PixelOffset(&p, tile.image, top + y, 0);
    UNROLL
    for (int x = 0; x < (kTileColumns - 1) * kVariant + 3; ++x) {
      if (left + x < 0 || left + x >= (Index)p.columns.input) continue;
      const Vec value = Load(row + (left + x) * channels);
      UNROLL
      for (int k = 0; k < kTileRows * kTileColumns; ++k) {
        const int tap_y = y - k / kTileColumns * kVariant;
        const int tap_x = x - k % kTileColumns * kVariant;
        if (tap_y < 0 || tap_y >= 3 || tap_x < 0 || tap_x >= 3) continue;
        sums[k] = Fma(value, weights[tap_y * 3 + tap_x], sums[k]);
      }
    }
  }

  UNROLL
  for (int k = 0; k < kTileRows * kTileColumns; ++k) {
    const Index y = tile.y * kTileRows + k / kTileColumns;
    const Index x = tile.x * kTileColumns + k % kTileColumns;
    if (y >= (Index)p.rows.output || x >= (Index)p.columns.output) continue;
    const Index pixel = (tile.image * (Index)p.rows.output + y) * (Index)p.columns.output + x;
    Store(Activated(sums[k], p.kind), (GLOBAL T*)SLOT(3) + (pixel * channels + tile.channel));
  }
}
