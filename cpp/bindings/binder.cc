// The one function behind every op of the table. It reads Python's arguments by their kinds, and
// then runs the op, explains it or adds it to a graph.
#include <deque>

#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/attrs.h"
#include "bindings/function.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

constexpr size_t kMaxArrayParams = 4;
constexpr size_t kMaxAttrs = 8;
constexpr size_t kNoParam = SIZE_MAX;

// Where an op's params are, worked out once.
struct Binding {
  explicit Binding(const OpDef& op) : op(op) {
    for (size_t i = 0; i < op.params.size(); ++i) {
      const Kind kind = op.params[i].kind;
      if (kind < Kind::kOut) names[array_count++] = op.params[i].name;
      if (kind == Kind::kCondition || kind == Kind::kMask || kind == Kind::kIndices) unpromoted = i;
      if (kind == Kind::kOut) out = i;
      if (kind == Kind::kResultDType) result_dtype = i;
      if (kind > Kind::kResultDType) attrs[attr_count++] = static_cast<uint8_t>(i);
    }
  }

  Kind last_array_kind() const { return op.params[array_count - 1].kind; }
  Operation operation() const {
    return {.rule = op.promotion, .embeds_scalars = op.emit != nullptr};
  }

  const OpDef& op;
  PyMethodDef method = {};
  const char* names[kMaxArrayParams] = {};
  size_t array_count = 0;
  size_t unpromoted = kNoParam;
  size_t out = kNoParam;
  size_t result_dtype = kNoParam;
  uint8_t attrs[kMaxAttrs] = {};
  size_t attr_count = 0;
};

// The arrays are cast to `dtype` or to that of `out`, so those are read first.
Promoted ReadJoined(Call& call, const Binding& binding, PyArguments args) {
  SetOut(call, args[binding.out]);
  Operation operation = binding.operation();
  PyObject* dtype = args[binding.result_dtype];
  operation.requested = ToDType(call, dtype);
  operation.requested_by = "dtype";
  if (call.out() != nullptr) {
    Require<TypeError>(!operation.requested, "takes out or dtype, not both; dtype is ",
                       Shown{dtype});
    operation.requested = call.Native(call.out()->dtype);
    operation.requested_by = "out";
  }
  return ToTensors(call, args[0], binding.names[0], operation);
}

// As in numpy.clip, a Python integer at or past the end of an integer dtype is no bound.
bool IsUnbounded(PyObject* bound, bool is_high, DType dtype) {
  if (bound == Py_None) return true;
  if (!IsInteger(dtype) || !PyLong_CheckExact(bound)) return false;
  const py::int_ highest(Highest(dtype).bits);
  if (is_high) return py::handle(bound) >= highest;
  return py::handle(bound) <= (IsSignedInteger(dtype) ? ~highest : py::int_(0));
}

// An array and its bounds, of which the last is the upper one.
Promoted ReadBounded(Call& call, const Binding& binding, PyArguments args) {
  PyObject* objects[kMaxArrayParams] = {args[0]};
  const char* names[kMaxArrayParams] = {binding.names[0]};
  DType own = DTypeOf(ScalarType::kFloat64);
  if (!IsWeakScalar(objects[0])) {
    if (!PyArray_CheckExact(objects[0]) && !IsElsewhere(objects[0]))
      objects[0] = call.Keep(ToNumPy(objects[0], names[0]));
    own = call.Native(call.TypeOf(DescrOfArray(objects[0]), names[0]));
    if (own.scalar != ScalarType::kBool) RequireReal(own, names[0]);
  }
  size_t count = 1;
  size_t slots[kMaxArrayParams] = {};
  for (size_t i = 1; i < binding.array_count; ++i) {
    if (IsUnbounded(args[i], i + 1 == binding.array_count, own)) continue;
    objects[count] = args[i];
    names[count] = binding.names[i];
    slots[i] = count++;
  }
  Operation operation = binding.operation();
  operation.first_host_value = 1;
  const Promoted given = ToOperands(call, {objects, count}, names, operation);
  const std::span<Tensor> inputs = call.arena().New<Tensor>(binding.array_count);
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = i == 0 || slots[i] > 0 ? given.tensors[slots[i]] : kAbsent;
  return {inputs, given.dtype};
}

// The array that keeps its dtype is the first or the last.
Promoted ReadWithUnpromoted(Call& call, const Binding& binding, PyArguments args) {
  const size_t apart = binding.unpromoted;
  const size_t first = apart == 0 ? 1 : 0;
  const std::span<Tensor> inputs = call.arena().New<Tensor>(binding.array_count);
  Operation operation = binding.operation();
  const Kind kind = binding.op.params[apart].kind;
  operation.is_elsewhere = IsElsewhere(args[apart]);
  if (operation.is_elsewhere) inputs[apart] = ToTensor(call, args[apart], binding.names[apart]);
  const Promoted others =
      ToOperands(call, {args + first, binding.array_count - 1}, binding.names + first, operation);
  std::ranges::copy(others.tensors, inputs.begin() + static_cast<int64_t>(first));
  if (kind == Kind::kMask && args[apart] == Py_None) {
    inputs[apart] = kAbsent;
  } else if (!operation.is_elsewhere) {
    const auto read = kind == Kind::kIndices ? ToIndices
                      : kind == Kind::kMask  ? ToMask
                                             : ToCondition;
    inputs[apart] = read(call, args[apart], binding.names[apart]);
  } else if (call.is_recording()) {  // An Array becomes a constant.
    inputs[apart] = ToTraced(call, args[apart], binding.names[apart]);
  }
  return {inputs, others.dtype};
}

// No dtype need hold two Python integers, so two bools that are in the same order stand for them.
Promoted ReadComparedIntegers(Call& call, const Binding& binding, py::handle a, py::handle b) {
  PyObject* const order[] = {a > b ? Py_True : Py_False, b > a ? Py_True : Py_False};
  return ToOperands(call, order, binding.names, binding.operation());
}

// The array before the last is left out, as layer_norm's weight may be.
Promoted ReadAroundGap(Call& call, const Binding& binding, PyArguments args) {
  PyObject* const objects[] = {args[0], args[2]};
  const char* const names[] = {binding.names[0], binding.names[2]};
  const Promoted given = ToOperands(call, objects, names, binding.operation());
  const Tensor inputs[] = {given.tensors[0], kAbsent, given.tensors[1]};
  return {call.arena().Copy(Tensors(inputs)), given.dtype};
}

Promoted ReadArrays(Call& call, const Binding& binding, PyArguments args) {
  const Kind last = binding.last_array_kind();
  if (last == Kind::kArrays) {
    if (binding.result_dtype != kNoParam) return ReadJoined(call, binding, args);
    return ToTensors(call, args[0], binding.names[0], binding.operation());
  }
  if (last == Kind::kBound) return ReadBounded(call, binding, args);
  if (binding.unpromoted != kNoParam) return ReadWithUnpromoted(call, binding, args);
  if (binding.op.promotion == Promotion::kNone) {
    const Tensor& x = ToTensor(call, args[0], binding.names[0]);
    return {One(x), x.dtype.opaque == nullptr ? DTypeOf(x.dtype.scalar) : call.Native(x.dtype)};
  }
  if (binding.op.promotion == Promotion::kComparison && PyLong_CheckExact(args[0]) &&
      PyLong_CheckExact(args[1])) {
    return ReadComparedIntegers(call, binding, args[0], args[1]);
  }
  size_t count = binding.array_count;
  const auto is_left_out = [&](size_t i) {
    return binding.op.params[i].kind == Kind::kOptionalArray && args[i] == Py_None;
  };
  while (is_left_out(count - 1)) --count;
  if (count == 3 && is_left_out(1)) return ReadAroundGap(call, binding, args);
  return ToOperands(call, {args, count}, binding.names, binding.operation());
}

PyObject* CallOp(Call& call, const Binding& binding, PyArguments objects) {
  const OpDef& op = binding.op;
  const Promoted arrays = ReadArrays(call, binding, objects);
  if (binding.out != kNoParam && binding.result_dtype == kNoParam)
    SetOut(call, objects[binding.out]);
  const std::span<Attr> attrs = call.arena().New<Attr>(binding.attr_count);
  const Arguments args{.inputs = arrays.tensors, .attrs = attrs, .dtype = arrays.dtype};
  for (size_t i = 0; i < attrs.size(); ++i) {
    const size_t param = binding.attrs[i];
    new (&attrs[i]) Attr(ToAttr(call, objects[param], op.params[param], args));
  }
  const size_t count =
      call.is_recording() ? call.Record(op, args) : Lower(call.context(), op, args).size();
  if (op.returns_list) return call.Results();
  return count == 1 ? call.Result() : call.ResultPair();
}

PyObject* EnterOp(PyObject* self, PyArguments args, Py_ssize_t count) {
  const Binding& binding = *static_cast<const Binding*>(PyCapsule_GetPointer(self, nullptr));
  return Guarded(binding.op.name, std::ssize(binding.op.params), count,
                 [&](Call& call) { return CallOp(call, binding, args); });
}

}  // namespace

void DefineOps(py::module_& module) {
  static auto* const bindings = new std::deque<Binding>;
  for (const OpDef* op : AllOps()) {
    if (op->params.empty()) continue;
    Binding& binding = bindings->emplace_back(*op);
    AddFunction(module, binding.method, op->name, EnterOp,
                Steal(PyCapsule_New(&binding, nullptr, nullptr)));
  }
}

}  // namespace opkiln
