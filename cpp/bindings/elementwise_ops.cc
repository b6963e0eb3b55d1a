#include <cstring>

#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "ops/network_ops.h"

namespace opkiln {
namespace {

// (a, b, out)
template <BinaryOp kOp>
PyObject* CallBinary(Call& call, Arguments args) {
  constexpr const char* kNames[] = {"a", "b"};
  const auto [operands, dtype] = ToOperands(call, {args, 2}, kNames);
  SetOut(call, args[2]);
  Binary(call, kOp, operands[0], operands[1], dtype);
  return call.Result();
}

// (arrays, channels, out)
PyObject* CallAddPadded(Call& call, Arguments args) {
  const auto [arrays, dtype] = ToTensors(call, args[0], "arrays", {Promotion::kArithmetic});
  SetOut(call, args[2]);
  AddPadded(call, arrays,
            args[1] == Py_None ? std::nullopt : std::optional(ToInt(args[1], "channels")), dtype);
  return call.Result();
}

// As in numpy.clip, a Python integer at or past the end of an integer dtype is no bound.
bool IsUnbounded(PyObject* bound, bool is_high, DType dtype) {
  if (bound == Py_None) return true;
  if (!IsInteger(dtype) || !PyLong_CheckExact(bound)) return false;
  const py::int_ highest(Highest(dtype).bits);
  if (is_high) return py::handle(bound) >= highest;
  return py::handle(bound) <= (IsSignedInteger(dtype) ? ~highest : py::int_(0));
}

// An array and its bounds, promoted together.
struct Bounded {
  const Tensor* x = nullptr;
  const Tensor* bounds[2] = {nullptr, nullptr};  // Low and high.
  DType own = DTypeOf(ScalarType::kFloat64);     // Of `x` before promotion.
  DType dtype;

  Bounded(Call& call, PyObject* array, PyObject* low, PyObject* high, const char* high_name) {
    PyObject* objects[3] = {array};
    const char* names[3] = {"x"};
    if (!IsWeakScalar(array)) {
      const DeviceArray* elsewhere = AsDeviceArray(array);
      if (elsewhere == nullptr) elsewhere = AsStandIn(array);
      if (elsewhere == nullptr && !PyArray_CheckExact(array))
        objects[0] = call.Keep(ToNumPy(array, "x"));
      own = call.Native(call.TypeOf(
          elsewhere != nullptr ? AsDescr(elsewhere->descr) : PyArray_DESCR(AsArray(objects[0])),
          "x"));
      if (own.scalar != ScalarType::kBool) RequireReal(own, "x");
    }
    size_t count = 1;
    size_t slots[2] = {0, 0};
    for (const bool is_high : {false, true}) {
      objects[count] = is_high ? high : low;
      names[count] = is_high ? high_name : "min";
      if (!IsUnbounded(objects[count], is_high, own)) slots[is_high ? 1 : 0] = count++;
    }
    const Promoted promoted = ToOperands(call, {objects, count}, names, 1);
    x = promoted.tensors.data();
    dtype = promoted.dtype;
    RequireReal(dtype, count > 1 ? "x with its bounds" : "x");
    for (int side = 0; side < 2; ++side) bounds[side] = slots[side] > 0 ? x + slots[side] : nullptr;
  }

  bool IsArray(int side) const { return bounds[side] != nullptr && bounds[side]->rank() > 0; }

  std::optional<Scalar> Value(Call& call, int side) const {
    if (bounds[side] == nullptr) return std::nullopt;
    Tensor item = *bounds[side];
    if (item.dtype != dtype) {
      const py::object value =
          Steal(PyArray_Scalar(HostAddress(item), DescrOf(item.dtype), nullptr));
      item = ToScalar(call, value.ptr(), "a bound", dtype);
    }
    Scalar scalar{0};
    std::memcpy(&scalar.bits, HostAddress(item), dtype.bytes);
    return scalar;
  }
};

std::span<const double> ToSlopes(Call& call, PyObject* object) {
  if (PyFloat_CheckExact(object)) {
    const std::span<double> slope = call.arena().New<double>(1);
    slope[0] = PyFloat_AS_DOUBLE(object);
    return slope;
  }
  RequireFewItems(object, "alpha");
  const py::object array = ToNumPy(object, "alpha");
  const Tensor given = call.ViewOf(AsArray(array), "alpha");
  RequireReal(call.Native(given.dtype), "alpha");
  Require<ValueError>(
      given.rank() == 0 || (given.shape.back() == given.size() && given.size() <= kMaxItems),
      "alpha has shape ", given.shape, "; it must be one value, or one per index of the last axis");
  return ToDoubles(call, array);
}

// (x, alpha, clip, out)
PyObject* CallRelu(Call& call, Arguments args) {
  const Bounded in(call, args[0], Py_None, args[2], "clip");
  if (in.IsArray(1))
    Fail<ValueError>("clip has shape ", in.bounds[1]->shape, "; it must be one value");
  SetOut(call, args[3]);
  const std::span<const double> slopes = ToSlopes(call, args[1]);
  RequireFloatForSlopes(in.own, slopes);
  Relu(call, *in.x, slopes, in.Value(call, 1), in.dtype);
  return call.Result();
}

// (x, min, max, out)
PyObject* CallClip(Call& call, Arguments args) {
  const Bounded in(call, args[0], args[1], args[2], "max");
  SetOut(call, args[3]);
  if (in.IsArray(0) || in.IsArray(1)) {
    const Tensor* bounds[] = {in.bounds[0], in.bounds[1]};
    for (const Tensor*& bound : bounds) {
      if (bound == nullptr) continue;
      Tensor& placed = call.arena().Copy(One(*bound))[0];
      if (call.device() != nullptr) placed = call.Upload(placed, in.dtype);
      if (call.is_recording()) placed = call.Frozen(placed, in.dtype);
      bound = &placed;
    }
    ClipByArrays(call, *in.x, bounds[0], bounds[1], in.dtype);
  } else {
    Clip(call, *in.x, in.Value(call, 0), in.Value(call, 1), in.dtype);
  }
  return call.Result();
}

double ToReal(Call& call, PyObject* object, const char* name) {
  if (PyFloat_CheckExact(object)) return PyFloat_AS_DOUBLE(object);
  RequireFewItems(object, name);
  const py::object array = ToNumPy(object, name);
  const Tensor given = call.ViewOf(AsArray(array), name);
  RequireReal(call.Native(given.dtype), name);
  Require<ValueError>(given.rank() == 0, name, " has shape ", given.shape,
                      "; it must be one value");
  return ToDoubles(call, array)[0];
}

// (x, out), and then (alpha, beta) for the hard sigmoid
template <UnaryOp kOp>
PyObject* CallCurve(Call& call, Arguments args) {
  const Tensor x = ToTensor(call, args[0], "x");
  SetOut(call, args[1]);
  constexpr bool kHasLine = kOp == UnaryOp::kHardSigmoid;
  const double slope = kHasLine ? ToReal(call, args[2], "alpha") : 0;
  Curve(call, kOp, x, slope, kHasLine ? ToReal(call, args[3], "beta") : 0, call.Native(x.dtype));
  return call.Result();
}

// (x, axis, out)
PyObject* CallSoftmax(Call& call, Arguments args) {
  const Tensor x = ToTensor(call, args[0], "x");
  SetOut(call, args[2]);
  Softmax(call, x, ToAxis(args[1]), call.Native(x.dtype));
  return call.Result();
}

}  // namespace

void DefineElementwiseOps(py::module_& module) {
  DefineOp<CallBinary<BinaryOp::kAdd>, 3>(module, "add");
  DefineOp<CallBinary<BinaryOp::kMultiply>, 3>(module, "multiply");
  DefineOp<CallBinary<BinaryOp::kSubtract>, 3>(module, "subtract");  // These two serve ONNX.
  DefineOp<CallBinary<BinaryOp::kDivide>, 3>(module, "divide");
  DefineOp<CallAddPadded, 3>(module, "add_padded");
  DefineOp<CallRelu, 4>(module, "relu");
  DefineOp<CallClip, 4>(module, "clip");
  DefineOp<CallCurve<UnaryOp::kSigmoid>, 2>(module, "sigmoid");
  DefineOp<CallCurve<UnaryOp::kHardSwish>, 2>(module, "hard_swish");
  DefineOp<CallCurve<UnaryOp::kHardSigmoid>, 4>(module, "hard_sigmoid");
  DefineOp<CallSoftmax, 3>(module, "softmax");
}

}  // namespace opkiln
