// The operations of TileCode. A tile is eight vectors, which is as many as x86-64 and AArch64 pass
// in registers. Each operation ends by jumping to the next, so the tile stays there.
#include "backends/cpu/map/simd/expressions.h"
#include "backends/cpu/map/simd/row_loop.h"

HWY_BEFORE_NAMESPACE();
namespace opkiln::HWY_NAMESPACE {
namespace {

using Floats = Vec<float>;
constexpr int64_t kTileItems = 8 * kLanes<float>;
static_assert(kTileItems * sizeof(float) <= TileKernels::kMaxBytes);

using TileFunction = void (*)(const TileOp* op, const TileValue* values, int64_t i, Floats, Floats,
                              Floats, Floats, Floats, Floats, Floats, Floats);

// A bool becomes a mask, which is a lane of all ones.
template <typename Item>
struct LoadStep {
  HWY_INLINE Floats operator()(Floats, std::byte* a, std::byte*, int64_t offset) const {
    const Tag<float> d;
    const Item* src = reinterpret_cast<const Item*>(a) + offset;
    if constexpr (std::is_same_v<Item, bool>) {
      return hn::VecFromMask(d, LoadOperand<float>(Whole{}, src));
    } else if constexpr (sizeof(Item) == 1) {
      return hn::ConvertTo(
          d, hn::PromoteTo(Tag<int32_t>(), hn::LoadU(hn::Rebind<Item, Tag<float>>(), src)));
    } else {
      return Whole{}.Load(src);
    }
  }
};

template <typename Access>
struct StoreStep {
  HWY_INLINE Floats operator()(Floats v, std::byte* a, std::byte*, int64_t offset) const {
    Access{}.Store(v, reinterpret_cast<float*>(a) + offset);
    return v;
  }
};

// As Fn::kCast does.
template <typename Byte>
struct StoreBytesStep {
  HWY_INLINE Floats operator()(Floats v, std::byte* a, std::byte*, int64_t offset) const {
    const hn::Rebind<Byte, Tag<float>> d8;
    const Floats bounded =
        hn::IfThenElseZero(hn::Eq(v, v), hn::Clamp(v, Splat(-256.0F), Splat(256.0F)));
    hn::StoreU(hn::DemoteTo(d8, hn::ConvertInRangeTo(Tag<int32_t>(), bounded)), d8,
               reinterpret_cast<Byte*>(a) + offset);
    return v;
  }
};

// The tile is operand kPlace. For a function of two operands, place 2 is both of them.
template <Fn kFn, typename Expression, int kPlace>
struct FunctionStep {
  HWY_INLINE Floats operator()(Floats v, std::byte* a, std::byte* b, int64_t offset) const {
    constexpr FnInfo kInfo = InfoOf(kFn);
    const Tag<float> d;
    const auto operand = [&](int place) HWY_ATTR {
      if (place == kPlace || kPlace == kInfo.arity) return v;
      const bool is_second = place - (kPlace < place ? 1 : 0) == 1;
      return hn::LoadU(d, reinterpret_cast<const float*>(is_second ? b : a) + offset);
    };
    if constexpr (kInfo.arity == 1) {
      return Expression()(v);
    } else if constexpr (kInfo.signature == Signature::kPredicate) {
      return hn::VecFromMask(d, Expression()(operand(0), operand(1)));
    } else if constexpr (kInfo.arity == 2) {
      return Expression()(operand(0), operand(1));
    } else if constexpr (kInfo.signature == Signature::kSelection) {
      return Expression()(hn::MaskFromVec(operand(0)), operand(1), operand(2));
    } else {
      return Expression()(operand(0), operand(1), operand(2));
    }
  }
};

// Replaces each vector v of the tile by Step()(v, a, b, offset), where `a` and `b` are the tile's
// place in the two operands. A jump costs more than a load or a store, so those are part of it.
template <typename Step>
HWY_FLATTEN void RunTileOp(const TileOp* op, const TileValue* values, int64_t i, Floats v0,
                           Floats v1, Floats v2, Floats v3, Floats v4, Floats v5, Floats v6,
                           Floats v7) {
  const auto place = [&](uint8_t value) { return values[value].data + i * values[value].step; };
  const auto apply = [&](auto step, std::byte* a, std::byte* b = nullptr) HWY_ATTR {
    int64_t offset = 0;
    [&](auto&... v) HWY_ATTR { ((v = step(v, a, b, offset), offset += kLanes<float>), ...); }(
        v0, v1, v2, v3, v4, v5, v6, v7);
  };
  if (op->loaded != TileOp::kNone) apply(LoadStep<float>(), place(op->loaded));
  apply(Step(), place(op->in[0]), place(op->in[1]));
  if (op->stored != TileOp::kNone) apply(StoreStep<Whole>(), place(op->stored));
  if (const auto next = reinterpret_cast<TileFunction>(op[1].run))
    next(op + 1, values, i, v0, v1, v2, v3, v4, v5, v6, v7);
}

template <typename Step>
TileOp::Function TileOpOf() {
  return reinterpret_cast<TileOp::Function>(RunTileOp<Step>);
}

template <Fn kFn, typename Expression>
void AddTileFunction(TileKernels& tiles) {
  using enum Fn;
  constexpr FnInfo kInfo = InfoOf(kFn);
  // The other slow functions gain too little to be compiled eight times over.
  constexpr bool kIsCommon = kFn == kSqrt || kFn == kExp || kFn == kTanh || kFn == kSigmoid ||
                             kFn == kSilu || kFn == kGelu || kFn == kRoughSilu || kFn == kRoughGelu;
  if constexpr (Holds(kInfo.types, ScalarType::kFloat32) && kFn != kCast &&
                (kInfo.cycles == 0 || kIsCommon)) {
    auto& places = tiles.functions[static_cast<int>(kFn)];
    places[0] = TileOpOf<FunctionStep<kFn, Expression, 0>>();
    if constexpr (kInfo.arity > 1) {
      places[1] = TileOpOf<FunctionStep<kFn, Expression, 1>>();
      places[2] = TileOpOf<FunctionStep<kFn, Expression, 2>>();
    }
  }
}

void RunTiles(const TileOp* code, const TileValue* values, int64_t first, int64_t last) {
  const Floats any = hn::Zero(Tag<float>());
  for (; first < last; first += kTileItems) {
    reinterpret_cast<TileFunction>(code->run)(code, values, first, any, any, any, any, any, any,
                                              any, any);
  }
}

void SpreadOverTile(const std::byte* item, std::byte* tile) {
  const Floats v = Splat(*reinterpret_cast<const float*>(item));
  HWY_UNROLL(8)
  for (int64_t i = 0; i < kTileItems; i += kLanes<float>)
    Whole{}.Store(v, reinterpret_cast<float*>(tile) + i);
}

}  // namespace

void AddTileKernels(MapKernels& map) {
  TileKernels& tiles = map.tiles;
  tiles.items = kTileItems;
  tiles.run = RunTiles;
  tiles.spread = SpreadOverTile;
  tiles.load_mask = TileOpOf<LoadStep<bool>>();
  tiles.load_bytes[0] = TileOpOf<LoadStep<uint8_t>>();
  tiles.load_bytes[1] = TileOpOf<LoadStep<int8_t>>();
  tiles.store_bytes[0] = TileOpOf<StoreBytesStep<uint8_t>>();
  tiles.store_bytes[1] = TileOpOf<StoreBytesStep<int8_t>>();
  tiles.stream = TileOpOf<StoreStep<Streamed>>();
#define FN(Name, ...) AddTileFunction<Fn::k##Name, expression::Name>(tiles);
#include "kernels/functions.def"
#undef FN
}

}  // namespace opkiln::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
