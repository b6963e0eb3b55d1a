// What the kernel bodies share. They are written once, in the common subset of C++ and OpenCL C
// 1.2, over these names, which each driver's prelude defines:
//
//   KERNEL(Params, slots)   opens the kernel, whose arguments are `p` and SLOT(0)...SLOT(slots - 1)
//   FUNCTION, GLOBAL, LOCAL, UNROLL, LOCAL_ARRAY(type, name, count)
//   T, Acc, Vec             an element in memory, in arithmetic, and kWidth of those
//   Index, kVariant, kIsFloat
//   Load, Store             between elements and a Vec, aligned unless the vector is a CPU's 16
//                           elements of 2 or 4 bytes; LoadOne and StoreOne move one Acc
//   FromBits                an Acc from an argument
//   GlobalId, GroupId       only in the kernel itself
//   Lane, GroupSize, Barrier, MulHi, Exp, Fma, LowestFinite
//   Select(test, a, b)      `test ? a : b` in each lane
//   MATH1(name, x), MATH2   one of OpenCL's built-in functions, on Vecs
//
// A comparison of vectors gives a vector, so conditions on values use Select, and never `if` or
// `?:`. A body that mixes types also has these, over OpenCL's names for types, such as `uchar`:
//
//   WIDE(type)              kWidth of them
//   CONVERT(type, v)        converts each lane, and ToVec(v) does so to Acc
//   AS(type, v)             gives each lane's bits another type of the same size
//   FromHalves, ToHalves    between float16's bits and floats, where the element is float16
//   ToRing, FromRing        between a Vec and the type in which integers wrap
//   MAY_BE_FLOAT, MAY_BE_INTEGER   for an #if around functions that compile only for such an Acc
//
// A body may include another file of this folder, by its whole path.

FUNCTION Index Quotient(Index n, Divider d) {
  if (sizeof(Index) == 8) return n / (Index)d.divisor;
  return (Index)((MulHi((Uint)n, d.magic) + (Uint)n) >> d.shift);
}

// Divides *n, and returns the remainder.
FUNCTION Index TakeDigit(Index* n, Divider d) {
  const Index quotient = Quotient(*n, d);
  const Index digit = *n - quotient * (Index)d.divisor;
  *n = quotient;
  return digit;
}

typedef struct {
  Index first;
  Index second;
} OffsetPair;

FUNCTION OffsetPair OffsetsOf(const LoopNest* loops, Index i) {
  OffsetPair at = {0, 0};
  UNROLL
  for (int k = 0; k < kMaxLoops; ++k) {
    const bool last = k + 1 >= loops->rank;
    const Index digit = last ? i : TakeDigit(&i, loops->size[k]);
    at.first += digit * (Index)loops->first_stride[k];
    at.second += digit * (Index)loops->second_stride[k];
    if (last) break;
  }
  return at;
}

FUNCTION Index Smaller(Index a, Index b) { return a < b ? a : b; }

FUNCTION Vec Zero() { return (Vec)((Acc)0); }
FUNCTION Vec One() { return (Vec)((Acc)1); }

typedef union {
  Vec whole;
  Acc lanes[kWidth];
} VecLanes;

// x, unless it is beyond the bound. NaN stays NaN.
FUNCTION Vec AtLeast(Vec bound, Vec x) { return Select(bound > x, bound, x); }
FUNCTION Vec AtMost(Vec bound, Vec x) { return Select(bound < x, bound, x); }

// NaN if either is. Of equals, the first.
FUNCTION Vec MaxOrNaN(Vec first, Vec second) {
  return Select(second != second, second, AtLeast(second, first));
}
FUNCTION Vec MinOrNaN(Vec first, Vec second) {
  return Select(second != second, second, AtMost(second, first));
}

FUNCTION Vec Rectified(Vec x) { return Select(x <= Zero(), Zero(), x); }

FUNCTION Vec HardSwish(Vec x) {
  const Vec bounded = AtLeast((Vec)((Acc)-3), x);
  return bounded * AtMost((Vec)((Acc)1), (Vec)((bounded + (Acc)3) * (Acc)((Acc)1 / (Acc)6)));
}

FUNCTION Vec Activated(Vec x, Long activation) {
  if (activation == kNoActivation) return x;
  if (activation == kHardSwishActivation) return HardSwish(x);
  if (activation == kClip6Activation) return AtMost((Vec)((Acc)6), AtLeast(Zero(), x));
  return activation == kRelu6Activation ? AtMost((Vec)((Acc)6), Rectified(x)) : Rectified(x);
}

// Kahan's summation, for terms that are not infinite.
FUNCTION void AddCarefully(Vec* sum, Vec* lost, Vec term) {
  const Vec whole = term + *lost;
  const Vec next = *sum + whole;
  *lost = whole - (next - *sum);
  *sum = next;
}

// The same for any terms.
FUNCTION void AddAnything(Vec* sum, Vec* lost, Vec term) {
  AddCarefully(sum, lost, term);
  *lost = Select((Vec)(*lost - *lost) == Zero(), *lost, Zero());  // An infinite sum loses nothing.
}

// As WindowAxis has them: tap t reads the cell start + t * dilation, and [first, last) are inside.
typedef struct {
  Index start;
  Index first;
  Index last;
} Taps;

FUNCTION Index TapsWithin(AxisParams axis, Index cells) {
  if (cells <= 0) return 0;
  return Smaller(axis.dilation == 1 ? cells : (cells - 1) / (Index)axis.dilation + 1,
                 (Index)axis.size);
}

FUNCTION Taps TapsOf(AxisParams axis, Index output) {
  Taps taps;
  taps.start = output * (Index)axis.stride - (Index)axis.before;
  taps.first = TapsWithin(axis, -taps.start);
  taps.last = TapsWithin(axis, (Index)axis.input - taps.start);
  return taps;
}

// Neighbouring items take neighbouring channels, and then neighbouring columns.
typedef struct {
  Index image;
  Index y;
  Index x;
  Index channel;
  Index pixel;  // Of the output.
} Place;

// Where a pixel's vector starts. If they do not divide it, the last overlaps its neighbour.
FUNCTION Index ChannelOf(const WindowParams* window, Index vector) {
  return Smaller(vector * kWidth, (Index)window->out_channels - kWidth);
}

FUNCTION Place PlaceOf(const WindowParams* window, Index i) {
  Place place;
  place.channel = ChannelOf(window, TakeDigit(&i, window->vectors));
  place.pixel = i;
  place.x = TakeDigit(&i, window->across);
  place.y = TakeDigit(&i, window->down);
  place.image = i;
  return place;
}

FUNCTION Index PixelOffset(const WindowParams* window, Index image, Index y, Index x) {
  return ((image * (Index)window->rows.input + y) * (Index)window->columns.input + x) *
         (Index)window->channels;
}

// The first cell of an output pixel's window, which may lie in the padding.
typedef struct {
  Index image_row;  // The rows of the images before this one.
  Index y;
  Index x;
} Corner;

// It does not return the corner: Mesa 25 miscompiles the assignment of a struct to an array's item.
FUNCTION void FindCorner(const ConvParams* conv, Index pixel, Corner* corner) {
  corner->x =
      TakeDigit(&pixel, conv->across) * (Index)conv->columns.stride - (Index)conv->columns.before;
  corner->y = TakeDigit(&pixel, conv->down) * (Index)conv->rows.stride - (Index)conv->rows.before;
  corner->image_row = pixel * (Index)conv->rows.input;
}

// Where a tap of the window starts in the input. Negative for the padding.
FUNCTION Index TapOffset(const ConvParams* conv, Corner corner, Index row, Index column) {
  const Index y = corner.y + row * (Index)conv->rows.dilation;
  const Index x = corner.x + column * (Index)conv->columns.dilation;
  if (y < 0 || y >= (Index)conv->rows.input || x < 0 || x >= (Index)conv->columns.input) return -1;
  return ((corner.image_row + y) * (Index)conv->columns.input + x) * (Index)conv->channels;
}

// Stores a product's sum at dst[at], which is in `column`.
FUNCTION void FinishSum(EpilogueParams epilogue, Vec sum, Index at, Index column,
                        GLOBAL const T* bias, GLOBAL const T* residual, GLOBAL T* dst) {
  if (epilogue.has_bias != 0) sum += Load(bias + column);
  if (epilogue.has_residual != 0) sum += Load(residual + at);
  Store(Activated(sum, epilogue.activation), dst + at);
}

// True if the sum is one part of several, and has been kept for sum_parts.inc.
FUNCTION bool KeptPart(SplitParams split, Index part, Vec sum, Index at, GLOBAL char* parts) {
  if (split.parts.divisor == 1) return false;
  *(GLOBAL Vec*)((GLOBAL Acc*)parts + (part * (Index)split.outputs + at)) = sum;
  return true;
}
