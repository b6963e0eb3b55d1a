// The kernel of gpu/kernels/map.inc for a driver that compiles ahead of time. It decodes each step
// once for an item's whole block of vectors.

using Block = Vec[kBlock];

// Replaces `a` with the function's results.
FUNCTION void Apply(int fn, int count, Block& a, const Block& b, const Block& c) {
  switch (static_cast<Fn>(fn)) {
#define FN(Name, ...)                                                           \
  case Fn::k##Name:                                                             \
    if constexpr (requires { Functor::Fn##Name(a[0], b[0], c[0]); }) {          \
      ROLLED for (int v = 0; v < count; ++v) a[v] = Fn##Name(a[v], b[v], c[v]); \
    }                                                                           \
    break;
#include "kernels/functions.def"
#undef FN
  }
}

// Most blocks are whole, and have operands of the kernel's own type that are contiguous or one
// value. Those need none of the tests that the others make for each vector.
static constexpr int kOwnType = static_cast<int>(kScalarTypeOf<Element>);

FUNCTION void ReadBlock(const MapParams& map, int input, const char* array, Index first, int count,
                        Block& block) {
  const int type = map.code.input_types[input];
  const int strides = input * map.strides_per_input;
  if (const MapPlace place = BlockPlaceOf(&map, first);
      kBlock > 1 && type == kOwnType && place.lanes == kBlock * kWidth) {
    const Source source = SourceOf(&map, place, input, strides);
    if (source.kind != kScatteredLanes) {
      for (int v = 0; v < kBlock; ++v)
        block[v] = ReadInput(array, kOwnType, SourceInBlock(source, v));
      return;
    }
  }
  ROLLED for (int v = 0; v < count; ++v) {
    block[v] = ReadInput(array, type, SourceOf(&map, MapPlaceOf(&map, first + v), input, strides));
  }
}

FUNCTION void WriteBlock(const MapParams& map, int type, char* array, Index first, int count,
                         const Block& block) {
  if (const MapPlace place = BlockPlaceOf(&map, first);
      kBlock > 1 && type == kOwnType && place.lanes == kBlock * kWidth) {
    for (int v = 0; v < kBlock; ++v)
      WriteOutput(block[v], kOwnType, array, PlaceInBlock(place, v), true);
    return;
  }
  ROLLED for (int v = 0; v < count; ++v) {
    WriteOutput(block[v], type, array, MapPlaceOf(&map, first + v), map.output_is_aligned != 0);
  }
}

// If a kernel indexes its arguments by a variable, DPC++ gives every item a copy of them all. A
// CPU's item spreads that cost over its block. A GPU's group shares one copy in local memory, and
// an input is found by comparisons.
__attribute__((always_inline)) const MapParams& SharedParams() const {
  if constexpr (kBlock > 1) {
    return p;
  } else {
    LOCAL_ARRAY(MapParams, shared, 1);
    if (Lane() == 0) {  // Word by word, as an assignment would go through the item's own copy.
      UNROLL
      for (size_t k = 0; k < sizeof(p) / sizeof(Ulong); ++k)
        reinterpret_cast<Ulong*>(shared)[k] = reinterpret_cast<const Ulong*>(&p)[k];
    }
    Barrier();
    return *shared;
  }
}

__attribute__((always_inline)) const char* InputAt(int input) const {
  const char* array = SLOT(0);
  UNROLL
  for (int k = 1; k < kMaxMapInputs; ++k) array = input == k ? SLOT(k) : array;
  return array;
}

KERNEL(MapParams, kMaxMapInputs + 1) {
  const MapParams& map = SharedParams();
  if (GlobalId() >= static_cast<Index>(p.count)) return;
  const Index first = GlobalId() * kBlock;
  const int count = kBlock == 1 ? 1 : Smaller(kBlock, static_cast<Index>(p.vectors) - first);

  // A step leaves its result in its first operand, where the next step finds it. Only the results
  // that a later step needs go to `kept`, which a GPU cannot hold in registers.
  Block operands[kMaxArity];
  Block kept[kMaxMapSteps];
  Block& result = operands[0];
  for (int i = 0;; ++i) {
    const MapStep& step = map.code.steps[i];
    UNROLL
    for (int k = kMaxArity - 1; k >= 0; --k) {
      if (k >= step.arity) continue;
      const int value = step.in[k];
      Block& operand = operands[k];
      if (value < kFirstMapConstant) {
        ReadBlock(map, value, InputAt(value), first, count, operand);
      } else if (value < kFirstMapStep) {
        const Vec constant = FromBits(map.constants[value - kFirstMapConstant]);
        for (int v = 0; v < count; ++v) operand[v] = constant;
      } else if (value != kFirstMapStep + i - 1) {
        for (int v = 0; v < count; ++v) operand[v] = kept[value - kFirstMapStep][v];
      } else if (k > 0) {
        for (int v = 0; v < count; ++v) operand[v] = result[v];
      }
    }
    Apply(step.fn, count, result, operands[1], operands[2]);
    if (i + 1 == p.code.step_count)
      return WriteBlock(map, step.result, SLOT(kMaxMapInputs), first, count, result);
    if (step.result == kBoolType || step.result == kFloat16Type || step.result == kBFloat16Type) {
      ROLLED for (int v = 0; v < count; ++v) result[v] = Rounded(result[v], step.result);
    }
    if (step.is_kept != 0) {
      for (int v = 0; v < count; ++v) kept[i][v] = result[v];
    }
  }
}
