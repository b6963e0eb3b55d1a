// How a map reads and writes a vector of any type, in any layout. A type that is a constant leaves
// only its own case.

// The vectors that an item takes.
enum { kBlock = kVariant == 1 ? kMapBlockVectors : 1 };

// A vector's place in the output.
typedef struct {
  Index element;
  Index plane;
  Index in_plane;
  Index lanes;  // Fewer than kWidth at the end of a plane.
} MapPlace;

// Where the lanes of an input are.
enum { kAdjacentLanes, kEqualLanes, kScatteredLanes };
typedef struct {
  Index first;
  int kind;
  // For scattered lanes. Lane k is k / row_length rows on from the first, after adding `skew` to k.
  Index lanes;
  Index skew;
  Index row_length;
  Index column_stride;
  Index row_stride;
  int row_magic;
} Source;

FUNCTION MapPlace MapPlaceOf(const MapParams* map, Index vector) {
  MapPlace place;
  place.plane = 0;
  place.in_plane = vector * kWidth;
  if (map->rank > 2) {
    place.plane = vector;
    place.in_plane = TakeDigit(&place.plane, map->plane_vectors) * kWidth;
  }
  place.element = place.plane * (Index)map->plane_size + place.in_plane;
  place.lanes = Smaller(kWidth, (Index)map->plane_size - place.in_plane);
  return place;
}

// The place of an item's whole block, as if it were one long vector.
FUNCTION MapPlace BlockPlaceOf(const MapParams* map, Index vector) {
  MapPlace place = MapPlaceOf(map, vector);
  place.lanes = Smaller(kBlock * kWidth, (Index)map->plane_size - place.in_plane);
  return place;
}

// `strides` is where the input's strides start. If it and `input` are constants, nothing indexes
// the parameters by a variable, which would make a GPU copy them to each item's memory.
FUNCTION Source SourceOf(const MapParams* map, MapPlace place, int input, int strides) {
  const bool is_whole =
      place.lanes >= kWidth && (kVariant == 1 || (map->aligned >> input & 1) != 0);
  Source source = {
      place.element, is_whole ? kAdjacentLanes : kScatteredLanes, place.lanes, 0, 0, 1, 0, 0};
  if ((map->dense >> input & 1) != 0) return source;

  Index row = place.in_plane;
  const Index column = TakeDigit(&row, map->size[0]);
  source.row_length = (Index)map->size[0].divisor;
  source.column_stride = (Index)map->strides[strides];
  source.row_stride = (Index)map->strides[strides + 1];
  source.first = column * source.column_stride + row * source.row_stride;
  Index plane = place.plane;
  UNROLL
  for (int k = 2; k < kMaxLoops; ++k) {
    if (k >= map->rank || strides + k >= kMaxMapStrides) break;
    const Index digit =
        k + 1 < kMaxLoops && k + 1 < map->rank ? TakeDigit(&plane, map->size[k]) : plane;
    source.first += digit * (Index)map->strides[strides + k];
  }

  const bool in_one_row = column + place.lanes <= source.row_length;
  if (source.column_stride == 0 && (in_one_row || source.row_stride == 0)) {
    source.kind = kEqualLanes;
  } else if (source.column_stride != 1 || !in_one_row) {
    source.kind = kScatteredLanes;
    // No more than one row of 16 or more can end in a vector, so it counts as a row of 16.
    source.skew = column - Smaller(column, source.row_length - Smaller(source.row_length, 16));
    source.row_magic = map->row_magic;
  }
  return source;
}

// Vector `v` of a block whose lanes are adjacent or equal.
FUNCTION Source SourceInBlock(Source block, int v) {
  block.kind = block.kind == kEqualLanes ? kEqualLanes : kAdjacentLanes;
  block.first += block.kind == kEqualLanes ? 0 : v * kWidth;
  return block;
}

FUNCTION MapPlace PlaceInBlock(MapPlace block, int v) {
  block.element += v * kWidth;
  block.lanes = kWidth;
  return block;
}

// A vector has 32-bit indices.
typedef union {
  WIDE(int) whole;
  int lanes[kWidth];
} LaneOffsets;

// Lanes past the end of the plane repeat the last one.
FUNCTION LaneOffsets LaneOffsetsOf(Source source) {
  LaneOffsets offsets;
  UNROLL
  for (int k = 0; k < kWidth; ++k) offsets.lanes[k] = k;
  const WIDE(int) last = (WIDE(int))((int)source.lanes - 1);
  const WIDE(int) lane = Select(offsets.whole < last, offsets.whole, last);
  const WIDE(int) rows = (lane + (int)source.skew) * source.row_magic >> 16;
  offsets.whole = (lane - rows * (int)source.row_length) * (int)source.column_stride +
                  rows * (int)source.row_stride;
  return offsets;
}

// Defines Read and Write, which move a vector of unsigned integers of one size. A CPU's
// vectors need no alignment.
#define DEFINE_MOVES(type, Read, Write, Whole, Lanes)                                             \
  typedef WIDE(type) Whole __attribute__((aligned(sizeof(type) * (kVariant == 1 ? 1 : kWidth)))); \
  typedef union {                                                                                 \
    WIDE(type) whole;                                                                             \
    type lanes[kWidth];                                                                           \
  } Lanes;                                                                                        \
  FUNCTION WIDE(type) Read(GLOBAL const char* array, Source source) {                             \
    GLOBAL const type* src = (GLOBAL const type*)array + source.first;                            \
    if (kWidth == 1 || source.kind == kAdjacentLanes) return *(GLOBAL const Whole*)src;           \
    if (source.kind == kEqualLanes) return (WIDE(type))(*src);                                    \
    const LaneOffsets offsets = LaneOffsetsOf(source);                                            \
    Lanes bits;                                                                                   \
    UNROLL                                                                                        \
    for (int k = 0; k < kWidth; ++k) bits.lanes[k] = src[offsets.lanes[k]];                       \
    return bits.whole;                                                                            \
  }                                                                                               \
  FUNCTION void Write(WIDE(type) v, GLOBAL char* array, MapPlace place, bool is_aligned) {        \
    GLOBAL type* dst = (GLOBAL type*)array + place.element;                                       \
    if (kWidth == 1 || (is_aligned && place.lanes == kWidth)) {                                   \
      *(GLOBAL Whole*)dst = v;                                                                    \
      return;                                                                                     \
    }                                                                                             \
    Lanes bits;                                                                                   \
    bits.whole = v;                                                                               \
    UNROLL                                                                                        \
    for (int k = 0; k < kWidth; ++k) {                                                            \
      if (k < place.lanes) dst[k] = bits.lanes[k];                                                \
    }                                                                                             \
  }
DEFINE_MOVES(uchar, Read8, Write8, Whole8, Lanes8)
DEFINE_MOVES(ushort, Read16, Write16, Whole16, Lanes16)
DEFINE_MOVES(uint, Read32, Write32, Whole32, Lanes32)
DEFINE_MOVES(ulong, Read64, Write64, Whole64, Lanes64)

enum { kIsDouble = kIsFloat && sizeof(Acc) == 8, kHasFloat16 = kIsFloat && sizeof(T) == 2 };

// These two are for float64, which the other kernels must not mention.
typedef union {
  Vec value;
  WIDE(ulong) bits;
} DoubleBits;
FUNCTION Vec DoubleOf(WIDE(ulong) bits) {
  DoubleBits both;
  both.bits = bits;
  return both.value;
}
FUNCTION WIDE(ulong) BitsOfDouble(Vec v) {
  DoubleBits both;
  both.value = v;
  return both.bits;
}

FUNCTION WIDE(float) FromBFloats(WIDE(ushort) bits) { return AS(float, CONVERT(uint, bits) << 16); }
FUNCTION WIDE(ushort) ToBFloats(WIDE(float) v) {
  const WIDE(uint) bits = AS(uint, v);
  return CONVERT(ushort,
                 Select(v != v, bits | 0x400000U, bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
}

// Going through float32 would round twice.
FUNCTION WIDE(ushort) DoubleToHalves(Vec v) {
  const WIDE(ulong) infinity = (WIDE(ulong))(0x7C00UL);
  const WIDE(ulong) size = BitsOfDouble(v) & 0x7FFFFFFFFFFFFFFFUL;
  // The last bit of 2^28 is worth that of a subnormal float16, so adding it rounds to one.
  const WIDE(ulong) anchor = (WIDE(ulong))((1023UL + 28) << 52);
  const WIDE(ulong) subnormal = BitsOfDouble(DoubleOf(size) + DoubleOf(anchor)) - anchor;
  const WIDE(ulong) normal =
      (size - ((1023UL - 15) << 52) + ((1UL << 41) - 1) + (size >> 42 & 1UL)) >> 42;
  const WIDE(ulong) number =
      Select(size < (1023UL - 14) << 52, subnormal, Select(normal < infinity, normal, infinity));
  return CONVERT(ushort, Select(size > 0x7FFUL << 52, infinity | 0x200UL, number) |
                             (BitsOfDouble(v) >> 48 & 0x8000UL));
}

// A float32 that gives the same bfloat16 as `v` does. The nearest one does, unless it is halfway
// between two bfloat16 values and `v` is not. It then moves one step towards `v`.
FUNCTION WIDE(float) BeforeBFloats(Vec v) {
  const WIDE(float) nearest = CONVERT(float, v);
  if (kIsFloat && !kIsDouble) return nearest;
  const WIDE(uint) bits = AS(uint, nearest);
  const WIDE(uint) tie = Select((bits & 0xFFFFU) == 0x8000U, bits, (WIDE(uint))(0U));
  const Vec at = ToVec(AS(float, tie));
  const WIDE(uint) up = CONVERT(uint, Truth(v > at)) - CONVERT(uint, Truth(v < at));
  return AS(float, Select(tie == 0U, bits, Select(tie < 0x80000000U, tie + up, tie - up)));
}

FUNCTION Vec ReadInput(GLOBAL const char* array, int type, Source source) {
  if (type == kFloat32Type || type == kInt32Type || type == kUInt32Type) {
    const WIDE(uint) bits = Read32(array, source);
    if (kIsFloat && type == kFloat32Type) return ToVec(AS(float, bits));
    return type == kInt32Type ? ToVec(AS(int, bits)) : ToVec(bits);
  }
  if (type == kBoolType || type == kInt8Type || type == kUInt8Type) {
    const WIDE(uchar) bits = Read8(array, source);
    if (type == kBoolType) return Truth(ToVec(bits) != Zero());
    return type == kInt8Type ? ToVec(AS(char, bits)) : ToVec(bits);
  }
  if (type == kFloat64Type || type == kInt64Type || type == kUInt64Type) {
    const WIDE(ulong) bits = Read64(array, source);
    if (kIsDouble && type == kFloat64Type) return DoubleOf(bits);
    return type == kInt64Type ? ToVec(AS(long, bits)) : ToVec(bits);
  }
  const WIDE(ushort) bits = Read16(array, source);
  if (kHasFloat16 && type == kFloat16Type) return ToVec(FromHalves(bits));
  if (kIsFloat && type == kBFloat16Type) return ToVec(FromBFloats(bits));
  return type == kInt16Type ? ToVec(AS(short, bits)) : ToVec(bits);
}

// What storing `v` as a `type` and loading it again would give. The kernel can hold that type.
FUNCTION Vec Rounded(Vec v, int type) {
  if (kHasFloat16 && type == kFloat16Type) return ToVec(FromHalves(ToHalves(CONVERT(float, v))));
  if (kIsFloat && !kIsDouble && type == kBFloat16Type)
    return ToVec(FromBFloats(ToBFloats(CONVERT(float, v))));
  return type == kBoolType ? Truth(v != Zero()) : v;
}

// Converts `v` to an integer type. An integer wraps. A float is truncated and saturates, with 0 for
// NaN: `highest` may round up as a float, so values from there on are replaced after converting.
#define BELOW(type, lowest, highest) \
  CONVERT(type, Select(v < (Vec)((Acc)(highest)), AtLeast((Vec)((Acc)(lowest)), v), Zero()))
#define FROM(type, highest) (CONVERT(type, Truth(v >= (Vec)((Acc)(highest)))) * (type)(highest))
#define TO_INTEGER(type, lowest, highest) \
  (WIDE(type))(kIsFloat ? BELOW(type, lowest, highest) | FROM(type, highest) : CONVERT(type, v))

FUNCTION void WriteOutput(Vec v, int type, GLOBAL char* array, MapPlace place, bool is_aligned) {
  if (type == kFloat32Type || type == kInt32Type || type == kUInt32Type) {
    Write32(kIsFloat && type == kFloat32Type ? AS(uint, CONVERT(float, v))
            : type == kInt32Type             ? AS(uint, TO_INTEGER(int, -0x80000000L, 0x7FFFFFFF))
                                             : TO_INTEGER(uint, 0, 0xFFFFFFFFU),
            array, place, is_aligned);
  } else if (type == kBoolType || type == kInt8Type || type == kUInt8Type) {
    // A compiler drops the mask. Oclgrind needs it: it widens a true lane of a comparison to 255.
    Write8(type == kBoolType   ? (WIDE(uchar))(CONVERT(uchar, Rounded(v, kBoolType)) & (uchar)1)
           : type == kInt8Type ? AS(uchar, TO_INTEGER(char, -0x80, 0x7F))
                               : TO_INTEGER(uchar, 0, 0xFF),
           array, place, is_aligned);
  } else if (type == kFloat64Type || type == kInt64Type || type == kUInt64Type) {
    Write64(kIsDouble && type == kFloat64Type ? BitsOfDouble(v)
            : type == kInt64Type
                ? AS(ulong, TO_INTEGER(long, -0x7FFFFFFFFFFFFFFFL - 1, 0x7FFFFFFFFFFFFFFFL))
                : TO_INTEGER(ulong, 0, 0xFFFFFFFFFFFFFFFFUL),
            array, place, is_aligned);
  } else {
    Write16(kHasFloat16 && type == kFloat16Type ? ToHalves(CONVERT(float, v))
            : kIsDouble && type == kFloat16Type ? DoubleToHalves(v)
            : type == kBFloat16Type             ? ToBFloats(BeforeBFloats(v))
            : type == kInt16Type                ? AS(ushort, TO_INTEGER(short, -0x8000, 0x7FFF))
                                                : TO_INTEGER(ushort, 0, 0xFFFF),
            array, place, is_aligned);
  }
}
