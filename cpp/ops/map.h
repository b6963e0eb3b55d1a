// Building elementwise code, and launching it on operands of any shapes, layouts and dtypes.
#pragma once

#include "ops/op.h"

namespace opkiln {

// An input, a constant or the result of an instruction.
struct MapValue {
  static constexpr uint8_t kNone = 0xFF;

  uint8_t id = kNone;
  ScalarType type = ScalarType::kOpaque;
  const Tensor* source = nullptr;  // What an input or a constant came from, if from a tensor.

  bool is_absent() const { return id == kNone; }
  DType dtype() const { return source != nullptr ? source->dtype : DTypeOf(type); }  // As given.
};

struct MapArguments {
  std::span<const MapValue> in;
  Attrs attrs;
  DType dtype;
  Dims first_shape;  // Of in[0].
};

// Whether MapCode::Cast can. Otherwise only NumPy can.
bool CanCast(DType from, DType to);

class MapCode {
 public:
  explicit MapCode(Context& ctx) : ctx_(ctx) {}

  Context& ctx() const { return ctx_; }

  // `x` must outlive the code. A single known value becomes a constant. If no kernel knows the
  // dtype of `x`, as when it is byte-swapped, it is read as `fallback`.
  MapValue Input(const Tensor& x, DType fallback);
  MapValue Constant(ScalarType type, Scalar value);
  // A whole number that `type` holds. An unsigned type wraps it.
  MapValue SmallNumber(ScalarType type, int value);
  // `value` rounded to the type that `dtype`, a float, accumulates in.
  MapValue Factor(double value, DType dtype);
  // Whether it is a constant other than NaN.
  bool IsKnownNumber(MapValue value) const;
  // Its value, if it is a constant of float32 or float64.
  std::optional<double> KnownFloat(MapValue value) const;

  MapValue Cast(MapValue value, ScalarType type);
  // Computes on `type`. The operands are cast to the types that `fn` then takes.
  MapValue Apply(Fn fn, ScalarType type, MapValue a, MapValue b = {}, MapValue c = {});

  // The code has outgrown a MapPlan, and cannot be launched. That of one op never does.
  bool overflowed() const { return overflowed_; }

  // The inputs must broadcast to `shape`. In a graph, the result keeps their order of axes.
  Tensor Launch(MapValue result, Dims shape);
  // `out` is dense and not empty, and `result` is an instruction's. The kernel reads any aligned
  // strides, but a transposed input is quicker to copy by tiles first, which takes scratch.
  void LaunchInto(MapValue result, const Tensor& out, bool copies_transposed = true);

  // The inputs from which a reduction gets `result`, with its axes in `order`. Where that kernel
  // can compute them as it goes, this sets `plan`. Otherwise it launches the code into scratch.
  Tensors AsTerms(MapValue result, Dims shape, Dims order, MapPlan& plan);
  // Whether there is room for the few casts that a reduction adds.
  bool has_spare_room() const { return !overflowed_ && instr_count_ + 4 <= MapPlan::kMaxInstrs; }

 private:
  // Until the launch, the ids of each kind of value start at a fixed place.
  static constexpr int kFirstConstant = MapPlan::kMaxInputs;
  static constexpr int kFirstInstr = kFirstConstant + MapPlan::kMaxConstants;

  bool HasRoom(size_t count, size_t most);
  MapValue Append(Fn fn, ScalarType type, ScalarType result, uint8_t a, uint8_t b, uint8_t c);
  MapPlan PlanFor(MapValue result);
  void LaunchStaged(MapPlan plan, const Tensor& out, bool copies_transposed);

  Context& ctx_;
  size_t input_count_ = 0;
  size_t constant_count_ = 0;
  size_t instr_count_ = 0;
  bool overflowed_ = false;
  Tensor inputs_[MapPlan::kMaxInputs];
  ScalarType input_types_[MapPlan::kMaxInputs];
  MapConstant constants_[MapPlan::kMaxConstants];
  Instr code_[MapPlan::kMaxInstrs];
};

// The shape that an elementwise op's operands broadcast to. Those that are absent have a negative
// rank.
Dims CommonShape(Arena& arena, const OpDef& op, std::span<const Dims> shapes);

// Runs one elementwise op.
Tensor Map(Context& ctx, const OpDef& op, const Arguments& args);

}  // namespace opkiln
