// One direction of an RNN, a GRU or an LSTM. The importer has multiplied all the inputs by their
// weights at once. What is left is a product and a pass or two of elementwise code for each step.
#include <cmath>

#include "ops/array_ops.h"
#include "ops/copy.h"
#include "ops/layout_ops.h"
#include "ops/map.h"
#include "ops/network_ops.h"
#include "ops/onnx/settings.h"

namespace opkiln::onnx {
namespace {

// The value is the number of gates.
enum class Cell : uint8_t { kPlain = 1, kGru = 3, kLstm = 4 };
enum class Squashing : uint8_t {
  kSigmoid,
  kTanh,
  kRelu,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftsign,
  kSoftplus
};

// Elementwise code in one float type.
class CellCode : public MapCode {
 public:
  CellCode(Context& ctx, DType dtype) : MapCode(ctx), dtype_(dtype) {}

  MapValue Of(const Tensor& x) { return Input(Results(ctx(), x)[0], x.dtype); }
  MapValue Number(double value) { return Factor(value, dtype_); }
  MapValue operator()(Fn fn, MapValue a, MapValue b = {}, MapValue c = {}) {
    return Apply(fn, dtype_.scalar, a, b, c);
  }

  MapValue Squashed(Squashing kind, MapValue x, double alpha, double beta) {
    using enum Fn;
    CellCode& code = *this;
    const auto scaled = [&](MapValue v, double by) { return code(kMultiply, v, Number(by)); };
    const auto above = [&](double bound) { return code(kLess, Number(bound), x); };
    switch (kind) {
      case Squashing::kSigmoid:
        return code(kSigmoid, x);
      case Squashing::kTanh:
        return code(kTanh, x);
      case Squashing::kRelu:
        return code(kRelu, x, Number(INFINITY));
      case Squashing::kAffine:
        return code(kAdd, scaled(x, alpha), Number(beta));
      case Squashing::kLeakyRelu:
        return code(kLeakyRelu, x, Number(alpha), Number(INFINITY));
      case Squashing::kThresholdedRelu:
        return code(kWhere, above(alpha), x, Number(0));
      case Squashing::kScaledTanh:
        return scaled(code(kTanh, scaled(x, beta)), alpha);
      case Squashing::kHardSigmoid:
        return code(kHardSigmoid, x, Number(alpha), Number(beta));
      case Squashing::kElu:
        return code(kWhere, above(0), x, scaled(code(kExpm1, x), alpha));
      case Squashing::kSoftsign:
        return code(kDivide, x, code(kAdd, code(kAbs, x), Number(1)));
      default:
        return code(kSoftplus, x);
    }
  }

 private:
  DType dtype_;
};

class Recurrence {
 public:
  // `kExtra` is an LSTM's peepholes, or the bias of a GRU's product before its reset.
  enum Input : uint8_t { kSums, kWeights, kHidden, kCell, kExtra, kLengths };

  Recurrence(Context& ctx, const Arguments& args) : ctx_(ctx), args_(args) {
    std::tie(cell_, is_reversed_, is_variant_, clip_, kinds_, factors_) =
        Unpack<Cell, bool, bool, std::optional<double>, Dims, std::span<const double>>(args.attrs);
    const Dims sums = args.inputs[kSums].shape;
    const Dims weights = args.inputs[kWeights].shape;
    Require<ValueError>(sums.rank() == 3 && weights.rank() == 2 && weights[1] == sums[2] &&
                            weights[1] == static_cast<int>(cell_) * weights[0],
                        "X with W gives shape ", sums, ", which R, as ", weights, ", does not fit");
    shape_[0] = sums[1];
    shape_[1] = weights[0];
    const int64_t extra[] = {(cell_ == Cell::kLstm ? 3 : 1) * shape_[1]};
    const Dims wanted[] = {shape_, shape_, extra, Dims(shape_, 1)};
    constexpr const char* kNames[] = {"initial_h", "initial_c", "P or B", "sequence_lens"};
    for (size_t i = 0; i < std::size(wanted); ++i) {
      const Tensor* given = args.Optional(kHidden + i);
      Require<ValueError>(given == nullptr || given->shape == wanted[i], kNames[i], " gives shape ",
                          args.inputs[kHidden + i].shape, " for a direction, and not ", wanted[i]);
    }
  }

  // All the outputs, as [steps, batch, hidden], and the last states.
  Tensors Run() {
    const Tensor& sums = args_.inputs[kSums];
    const int64_t steps = sums.shape[0];
    const int64_t shape[] = {steps, shape_[0], shape_[1]};
    const Tensor outputs = ctx_.Output(args_.dtype, shape);
    hidden_ = InitialState(kHidden);
    memory_ = cell_ == Cell::kLstm ? InitialState(kCell) : hidden_;
    for (int64_t turn = 0; outputs.size() > 0 && turn < steps; ++turn) {
      step_ = is_reversed_ ? steps - 1 - turn : turn;
      const auto now = [&](const Tensor& x) {
        return x.View(x.shape.From(1), x.strides + 1, step_ * x.strides[0]);
      };
      CellCode code(ctx_, args_.dtype);
      const MapValue next = cell_ == Cell::kLstm  ? LstmStep(code, now(sums))
                            : cell_ == Cell::kGru ? GruStep(code, now(sums))
                                                  : PlainStep(code, now(sums));
      code.LaunchInto(WhileRunning(code, next, kAbsent), now(outputs));
      hidden_ = args_.Optional(kLengths) == nullptr ? now(outputs) : Held(now(outputs), hidden_);
    }
    const Tensor results[] = {outputs, hidden_, memory_};
    return ctx_.arena().Copy(Tensors(results));
  }

 private:
  Tensor InitialState(Input input) {
    if (const Tensor* given = args_.Optional(input)) return *given;
    return Fill(ctx_, shape_, ctx_.arena().Zeros(args_.dtype.bytes), args_.dtype);
  }

  // Some of the gates that lie side by side along the last axis.
  Tensor Gates(const Tensor& x, int64_t first, int64_t count = 1) {
    return Sliced(ctx_.arena(), x, x.rank() - 1, {first * shape_[1], count * shape_[1]});
  }

  // state @ weights + addend, which may be absent.
  Tensor Projected(const Tensor& state, const Tensor& weights, const Tensor& addend) {
    const Tensor operands[] = {state, weights};
    Followers followers{.addends = Tensors(&addend, IsAbsent(addend) ? 0 : 1)};
    return Linear(ctx_, {.operands = operands, .dtype = args_.dtype, .followers = &followers});
  }

  MapValue Activated(CellCode& code, size_t which, MapValue x, bool clips = true) const {
    if (clip_ && clips) x = code(Fn::kClip, x, code.Number(-*clip_), code.Number(*clip_));
    return code.Squashed(static_cast<Squashing>(kinds_[static_cast<int>(which)]), x,
                         factors_[2 * which], factors_[2 * which + 1]);
  }

  // Past the end of its sequence, an item of the batch has `otherwise`, or zeros if that is absent.
  MapValue WhileRunning(CellCode& code, MapValue value, const Tensor& otherwise) {
    const Tensor* lengths = args_.Optional(kLengths);
    if (lengths == nullptr) return value;
    const int64_t column[] = {shape_[0], 1};
    const MapValue is_running =
        code.Apply(Fn::kLess, ScalarType::kInt32,
                   code.SmallNumber(ScalarType::kInt32, static_cast<int>(step_)),
                   code.Of(Reshaped(ctx_, *lengths, column)));
    return code(Fn::kWhere, is_running, value,
                IsAbsent(otherwise) ? code.Number(0) : code.Of(otherwise));
  }

  Tensor Held(const Tensor& next, const Tensor& state) {
    CellCode code(ctx_, args_.dtype);
    return code.Launch(WhileRunning(code, code.Of(next), state), shape_);
  }

  MapValue PlainStep(CellCode& code, const Tensor& sums) {
    return Activated(code, 0, code.Of(Projected(hidden_, args_.inputs[kWeights], sums)));
  }

  // The gates are update, reset and candidate. The variant is `linear_before_reset`.
  MapValue GruStep(CellCode& code, const Tensor& sums) {
    using enum Fn;
    const Tensor& weights = args_.inputs[kWeights];
    const Tensor gates = Projected(hidden_, Gates(weights, 0, 2), Gates(sums, 0, 2));
    const auto reset = [&](CellCode& in, const Tensor& x) {
      const MapValue gate = Activated(in, 0, in.Of(Gates(gates, 1)));
      return in(kMultiply, gate, in.Of(x));
    };
    MapValue candidate;
    if (is_variant_) {
      candidate = reset(code, Projected(hidden_, Gates(weights, 2), args_.inputs[kExtra]));
      candidate = code(kAdd, candidate, code.Of(Gates(sums, 2)));
    } else {
      CellCode before(ctx_, args_.dtype);
      const Tensor state = before.Launch(reset(before, hidden_), shape_);
      candidate = code.Of(Projected(state, Gates(weights, 2), Gates(sums, 2)));
    }
    candidate = Activated(code, 1, candidate);
    const MapValue update = Activated(code, 0, code.Of(Gates(gates, 0)));
    const MapValue kept = code(kMultiply, update, code.Of(hidden_));
    return code(kAdd, code(kMultiply, code(kSubtract, code.Number(1), update), candidate), kept);
  }

  // The gates are input, output, forget and candidate. The variant is `input_forget`.
  MapValue LstmStep(CellCode& code, const Tensor& sums) {
    using enum Fn;
    const Tensor gates = Projected(hidden_, args_.inputs[kWeights], sums);
    const auto gate = [&](CellCode& in, int64_t which, MapValue memory) {
      MapValue sum = in.Of(Gates(gates, which));
      if (const Tensor* peepholes = args_.Optional(kExtra))
        sum = in(kAdd, sum, in(kMultiply, in.Of(Gates(*peepholes, which)), memory));
      return Activated(in, 0, sum);
    };
    CellCode cell(ctx_, args_.dtype);
    const MapValue old = cell.Of(memory_);
    const MapValue input = gate(cell, 0, old);
    const MapValue added = cell(kMultiply, input, Activated(cell, 1, cell.Of(Gates(gates, 3))));
    const MapValue forget =
        is_variant_ ? cell(kSubtract, cell.Number(1), input) : gate(cell, 2, old);
    const MapValue next = cell(kAdd, cell(kMultiply, forget, old), added);
    memory_ = cell.Launch(WhileRunning(cell, next, memory_), shape_);

    const MapValue memory = code.Of(memory_);
    const MapValue output = gate(code, 1, memory);
    return code(kMultiply, output, Activated(code, 2, memory, /*clips=*/false));
  }

  Context& ctx_;
  const Arguments& args_;
  Cell cell_;
  bool is_reversed_;
  bool is_variant_;
  std::optional<double> clip_;
  Dims kinds_;
  std::span<const double> factors_;  // An alpha and a beta for each of the kinds.
  int64_t shape_[2];                 // Of a state.
  int64_t step_ = 0;
  Tensor hidden_;
  Tensor memory_;
};

Tensors LowerRecurrence(Context& ctx, const Arguments& args) { return Recurrence(ctx, args).Run(); }

}  // namespace

std::span<const OpDef> RecurrentOps() {
  static constexpr OpDef kOps[] = {GraphOp("onnx.recurrence", LowerRecurrence)};
  return kOps;
}

}  // namespace opkiln::onnx
