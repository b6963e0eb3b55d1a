#include "backends/gpu/kernels/map_functions.inc"
#include "backends/gpu/kernels/map_memory.inc"

// Slots: the inputs, and dst as the last. An item reads all of a vector's inputs before it writes.
#if defined(MAP_CODE)

// A driver that compiles at run time has the code as statements, which gpu/source.cc writes.
#define FIND_BLOCK(name, i, type, strides)                     \
  const Source name##_block = SourceOf(&p, block, i, strides); \
  is_plain = is_plain && name##_block.kind != kScatteredLanes;
#define READ_IN_BLOCK(name, i, type, strides) \
  const Vec name = ReadInput(SLOT(i), type, SourceInBlock(name##_block, v));
#define READ(name, i, type, strides) \
  const Vec name = ReadInput(SLOT(i), type, SourceOf(&p, place, i, strides));
#define CONSTANT(name, i) const Vec name = (Vec)(FromBits(p.constants[i]));
#define STEP(name, value, type) const Vec name = Rounded(value, type);
#define OUTPUT(value, type) \
  WriteOutput(value, type, SLOT(kMaxMapInputs), place, kVariant == 1 || p.output_is_aligned != 0);

KERNEL(MapParams, kMaxMapInputs + 1) {
  if (GlobalId() >= (Index)p.count) return;
  const Index first = GlobalId() * kBlock;
#if VARIANT == 1
  // In most blocks each input is contiguous or one value, and is found once.
  const MapPlace block = BlockPlaceOf(&p, first);
  bool is_plain = block.lanes == kBlock * kWidth;
  MAP_INPUTS(FIND_BLOCK)
  if (is_plain) {
    for (int v = 0; v < kBlock; ++v) {
      const MapPlace place = PlaceInBlock(block, v);
      MAP_INPUTS(READ_IN_BLOCK)
      MAP_CODE
    }
    return;
  }
#endif
  const Index end = Smaller(first + kBlock, (Index)p.vectors);
  for (Index vector = first; vector < end; ++vector) {
    const MapPlace place = MapPlaceOf(&p, vector);
    MAP_INPUTS(READ)
    MAP_CODE
  }
}

#else
#include "backends/sycl/map_interpreter.inc"
#endif
