#include "bindings/arrays.h"

#include "bindings/arguments.h"
#include "bindings/dlpack.h"
#include "core/overlap.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// Looks inside lists too, where NumPy would drop the masks in silence.
bool HoldsMask(PyObject* object, PyTypeObject* masked, Name name, int depth = 0) {
  if (!PyList_Check(object) && !PyTuple_Check(object)) {
    // NumPy would download it in silence.
    Require<TypeError>(Py_TYPE(object) != device_array_type, name,
                       " is a list that holds an array on a device; join those with stack");
    return masked != nullptr && PyObject_TypeCheck(object, masked) != 0;
  }
  // NumPy can take for ever over a list that holds itself.
  Require<ValueError>(depth < kMaxRank, name, " is nested more than ", kMaxRank, " deep");
  const py::object held = Steady(object);  // A signal's handler may drop it.
  object = held.ptr();
  if (depth > 4 && PyErr_CheckSignals() < 0) throw py::error_already_set();
  PyObject* previous = nullptr;
  for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(object, i);
    if (item == previous || IsWeakScalar(item)) continue;
    if (HoldsMask(item, masked, name, depth + 1)) return true;
    previous = item;
  }
  return false;
}

void RequireUnmasked(PyObject* object, Name name) {
  // Until its module is imported, there can be no masked array.
  static std::atomic<PyTypeObject*> masked = nullptr;
  if (masked == nullptr && PyDict_GetItemString(PyImport_GetModuleDict(), "numpy.ma") != nullptr) {
    masked = reinterpret_cast<PyTypeObject*>(
        py::object(py::module_::import("numpy.ma").attr("MaskedArray")).release().ptr());
  }
  Require<TypeError>(!HoldsMask(object, masked, name), name,
                     " is or holds a masked array; use its filled() method");
}

bool IsPythonData(PyObject* object) {
  return PyList_Check(object) || PyTuple_Check(object) || PyArray_IsAnyScalar(object);
}

bool IsDLPackProducer(PyObject* object) {
  static PyObject* const method = Checked(PyUnicode_InternFromString("__dlpack__"));
  return !PyArray_Check(object) && !IsPythonData(object) && PyObject_HasAttr(object, method) != 0;
}

// The dtypes and weak scalars among some inputs, each once.
class Mixture {
 public:
  void Add(Arena& arena, DType dtype) {
    if (std::ranges::find(dtypes_.items(), dtype) == dtypes_.items().end())
      dtypes_.Append(arena, dtype);
  }
  void Add(Arena& arena, PyObject* scalar) {
    if (std::ranges::count(scalars_.items(), Py_TYPE(scalar),
                           [](PyObject* s) { return Py_TYPE(s); }) == 0) {
      scalars_.Append(arena, scalar);
    }
  }
  bool has_scalars() const { return !scalars_.items().empty(); }

  [[gnu::always_inline]] DType Resolve(Call& call, const char* name,
                                       const Operation& operation) const {
    // No rule changes a single float type.
    const std::span<DType> dtypes = dtypes_.items();
    if (dtypes.size() == 1 && IsFloat(dtypes[0]) && !has_scalars() && !operation.requested)
      return DTypeOf(dtypes[0].scalar);
    return Promote(call, name, operation);
  }

 private:
  [[gnu::noinline]] DType Promote(Call& call, const char* name, const Operation& operation) const {
    if (operation.rule == Promotion::kLogical) return DTypeOf(ScalarType::kBool);
    // Python's integers are divided as floats, so no integer dtype need hold them.
    if (operation.rule == Promotion::kDivision && dtypes_.items().empty() &&
        std::ranges::none_of(scalars_.items(), [](PyObject* s) { return PyComplex_Check(s); })) {
      return DTypeOf(ScalarType::kFloat64);
    }
    const DType common = Common(call, name, operation);
    if (operation.rule != Promotion::kDivision && operation.rule != Promotion::kMath) return common;
    if (!IsInteger(common) && common.scalar != ScalarType::kBool) return common;
    using enum ScalarType;
    const int bytes = operation.rule == Promotion::kMath ? common.bytes : 8;
    return DTypeOf(bytes == 1 ? kFloat16 : bytes == 2 ? kFloat32 : kFloat64);
  }

  DType Common(Call& call, const char* name, const Operation& operation) const {
    const std::span<DType> dtypes = dtypes_.items();
    if (dtypes.empty() && !has_scalars()) return DTypeOf(ScalarType::kFloat64);
    if (operation.rule == Promotion::kNone) return call.Native(dtypes[0]);
    if (dtypes.size() == 1 && dtypes[0].opaque == nullptr &&
        operation.requested.value_or(dtypes[0]) == dtypes[0] &&
        std::ranges::all_of(scalars_.items(),
                            [&](PyObject* scalar) { return Absorbs(dtypes[0], scalar); })) {
      return dtypes[0];
    }
    const bool joins = operation.rule == Promotion::kConcat || operation.rule == Promotion::kStack;
    if (joins || has_scalars() || dtypes.size() != 2 || dtypes[0].opaque != nullptr ||
        dtypes[1].opaque != nullptr)
      return AskNumPy(call, name, operation, joins);
    // NumPy takes microseconds to answer, which is longer than a small op does.
    static std::atomic<uint8_t> answers[kScalarTypeCount][kScalarTypeCount];  // One more than each.
    std::atomic<uint8_t>& answer =
        answers[static_cast<int>(dtypes[0].scalar)][static_cast<int>(dtypes[1].scalar)];
    if (const uint8_t known = answer; known != 0)
      return DTypeOf(static_cast<ScalarType>(known - 1));
    const DType common = AskNumPy(call, name, operation, joins);
    if (common.opaque == nullptr) answer = static_cast<uint8_t>(common.scalar) + 1;
    return common;
  }

  DType AskNumPy(Call& call, const char* name, const Operation& operation, bool joins) const {
    py::list descrs;
    py::list scalars;
    for (const DType dtype : dtypes_.items()) descrs.append(AsHandle(DescrOf(dtype)));
    for (PyObject* scalar : scalars_.items()) scalars.append(py::handle(scalar));
    const py::object descr = Blaming(operation.requested ? operation.requested_by : name, [&] {
      if (!joins) return Helper("arithmetic_dtype")(descrs, scalars);
      const py::handle requested =
          operation.requested ? AsHandle(DescrOf(*operation.requested)) : Py_None;
      return Helper("joined_dtype")(descrs, scalars, requested);
    });
    return call.Native(call.TypeOf(AsDescr(descr), name));
  }

  ArenaList<DType> dtypes_;
  ArenaList<PyObject*> scalars_;
};

Tensor ViewElsewhere(Call& call, PyObject* object, Name name) {
  if (const StandIn* stand_in = AsStandIn(object)) return call.ViewOf(*stand_in, name);
  return call.ViewOf(*AsDeviceArray(object), name);
}

bool IsWeak(PyObject* item, Promotion rule) {
  return rule != Promotion::kStack && rule != Promotion::kNone && IsWeakScalar(item);
}

// A comparison is exact, even where the promoted dtype would round.
bool KeepsDTypes(Promotion rule) {
  return rule == Promotion::kComparison || rule == Promotion::kLogical;
}

Tensor ToWeakOperand(Call& call, PyObject* scalar, Name name, DType dtype, Promotion rule) {
  if (rule == Promotion::kLogical)
    return ToScalar(call, PyObject_IsTrue(scalar) == 1 ? Py_True : Py_False, name,
                    DTypeOf(ScalarType::kBool));
  if (rule == Promotion::kComparison && IsInteger(dtype)) {
    // An integer beyond the dtype compares with each of its values as an infinity does.
    const py::int_ highest(Highest(dtype).bits);
    const bool is_above = py::handle(scalar) > highest;
    if (is_above || py::handle(scalar) < (IsSignedInteger(dtype) ? ~highest : py::int_(0))) {
      return ToScalar(call, py::float_(is_above ? HUGE_VAL : -HUGE_VAL).ptr(), name,
                      DTypeOf(ScalarType::kFloat32));
    }
  }
  return ToScalar(call, scalar, name, dtype);
}

// A host array as `dtype`, where the call runs.
Tensor FromHost(Call& call, const Tensor& x, DType dtype, bool embeds_scalars) {
  if (call.is_recording()) return call.Frozen(x, dtype);
  if (call.device() == nullptr) return x.dtype == dtype ? x : Dense(call.context(), x, dtype);
  if (embeds_scalars && x.size() == 1 && Holds(kBoolAndReals, dtype.scalar))
    return call.Embedded(x, dtype);
  return call.Upload(x, dtype);
}

// Only a scalar goes to a device by itself, or a constant of a compiled function.
void RequireOnHostToo(Call& call, const Tensor& x, Name name) {
  if (x.rank() > 0 && !call.takes_host_constants()) call.RunOn(nullptr, name);
}

Tensor HostViewOf(Call& call, PyObject* object, Name name) {
  return call.ViewOf(AsArray(call.Keep(ToNumPy(object, name))), name);
}

Tensor KeepingDType(Call& call, PyObject* object, const char* name, bool embeds_scalars) {
  const Tensor x = HostViewOf(call, object, name);
  RequireOnHostToo(call, x, name);
  const Tensors placed = Results(call, FromHost(call, x, call.Native(x.dtype), embeds_scalars));
  call.Reads(placed);
  return placed[0];
}

Tensor Downloaded(Call& call, PyObject* array, Name name) {
  return call.ViewOf(AsArray(call.Keep(Download(*AsDeviceArray(array)))), name);
}

// For a call on a device or on stand-ins. Host values go to the device, and in a trace all but the
// stand-ins become constants.
template <typename NameOf>
[[gnu::noinline]] Promoted ReadItemsElsewhere(Call& call, std::span<PyObject* const> items,
                                              const char* name, const Operation& operation,
                                              NameOf name_of) {
  const std::span<Tensor> tensors = call.arena().New<Tensor>(items.size());
  const auto elsewhere = [&](size_t i) {
    return i < operation.first_host_value && IsElsewhere(items[i]);
  };
  for (size_t i = 0; i < items.size(); ++i) {
    if (elsewhere(i)) tensors[i] = ViewElsewhere(call, items[i], name_of(i));
  }
  Mixture mixture;
  for (size_t i = 0; i < items.size(); ++i) {
    if (IsWeak(items[i], operation.rule)) {
      mixture.Add(call.arena(), items[i]);
      continue;
    }
    if (!elsewhere(i)) tensors[i] = HostViewOf(call, items[i], name_of(i));
    if (!elsewhere(i) && i < operation.first_host_value)
      RequireOnHostToo(call, tensors[i], name_of(i));
    mixture.Add(call.arena(), tensors[i].dtype);
  }

  const DType dtype = mixture.Resolve(call, name, operation);
  for (size_t i = 0; i < items.size(); ++i) {
    Tensor& x = tensors[i];
    if (AsStandIn(items[i]) != nullptr || (elsewhere(i) && !call.is_recording())) continue;
    if (IsWeak(items[i], operation.rule))
      x = ToWeakOperand(call, items[i], name_of(i), dtype, operation.rule);
    if (elsewhere(i)) x = Downloaded(call, items[i], name_of(i));
    const bool keeps_dtype = KeepsDTypes(operation.rule);
    x = FromHost(call, x, keeps_dtype ? call.Native(x.dtype) : dtype, operation.embeds_scalars);
  }
  call.Reads(tensors);
  return {tensors, dtype};
}

// name_of(i) names item i.
template <typename NameOf>
Promoted ReadItems(Call& call, std::span<PyObject* const> items, const char* name,
                   const Operation& operation, NameOf name_of) {
  const std::span<Tensor> tensors = call.arena().New<Tensor>(items.size());
  if (operation.is_elsewhere) return ReadItemsElsewhere(call, items, name, operation, name_of);
  Mixture mixture;
  // The last view made, and its dtype if no Python code has run since.
  Tensor previous{};
  PyArray_Descr* previous_descr = nullptr;
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    PyArrayObject* array = AsArray(items[i]);
    if (!PyArray_CheckExact(array)) [[unlikely]] {
      if (IsElsewhere(items[i]) && static_cast<size_t>(i) < operation.first_host_value) {
        return ReadItemsElsewhere(call, items, name, operation, name_of);
      }
      previous_descr = nullptr;
      if (IsWeak(items[i], operation.rule)) {
        mixture.Add(call.arena(), items[i]);
        continue;
      }
      array = AsArray(call.Keep(ToNumPy(items[i], name_of(i))));
    }
    if (PyArray_DESCR(array) != previous_descr || PyArray_NDIM(array) != previous.rank()) {
      previous = call.ViewOf(array, name_of(i));
      previous_descr = PyArray_DESCR(array);
      mixture.Add(call.arena(), previous.dtype);
    } else {
      const int rank = previous.rank();
      const auto shared = [&](const int64_t* own, const int64_t* last) {
        return Dims(own, rank) == Dims(last, rank)
                   ? last
                   : call.arena().Copy(Dims(own, rank).span()).data();
      };
      previous.shape = {shared(PyArray_DIMS(array), previous.shape.data()), rank};
      previous.strides = shared(PyArray_STRIDES(array), previous.strides);
    }
    // Field by field: a wide copy of what was just written piecemeal would stall.
    tensors[i] = {PyArray_DATA(array),
                  0,
                  previous.dtype,
                  {previous.shape.data(), previous.rank()},
                  previous.strides};
  }

  const DType dtype = mixture.Resolve(call, name, operation);
  call.RunOn(nullptr, name_of(0));
  for (int64_t i = 0; mixture.has_scalars() && i < std::ssize(items); ++i) {
    if (IsWeak(items[i], operation.rule))
      tensors[i] = ToWeakOperand(call, items[i], name_of(i), dtype, operation.rule);
  }
  for (size_t i = 0; KeepsDTypes(operation.rule) && i < tensors.size(); ++i)
    tensors[i] = FromHost(call, tensors[i], call.Native(tensors[i].dtype), false);
  call.Reads(tensors);
  return {tensors, dtype};
}

Promoted ReadFirstAxis(Call& call, PyObject* array, const char* name, const Operation& operation) {
  const Tensor whole = ToTensor(call, array, name);
  Require<TypeError>(whole.rank() > 0, name, " has shape (); it must be a sequence of arrays");
  Require<ValueError>(whole.shape[0] <= kMaxItems, name, " has ", whole.shape[0],
                      " items; the limit is ", kMaxItems);
  const std::span<Tensor> tensors = call.arena().New<Tensor>(whole.shape[0]);
  for (int64_t i = 0; i < whole.shape[0]; ++i) {
    tensors[i] = whole.View(whole.shape.From(1), whole.strides + 1, i * whole.strides[0]);
    if (!call.is_recording()) continue;
    const Attr index[] = {i};
    tensors[i].buffer = call.AddNode(FindOp("item"), {One(whole), index, whole.dtype})[0].buffer;
  }
  Mixture mixture;
  mixture.Add(call.arena(), whole.dtype);
  return {tensors, mixture.Resolve(call, name, operation)};
}

void WriteTo(Call& call, PyObject* out, const Tensor& view, bool is_writable) {
  Require<ValueError>(is_writable, "out, of shape ", view.shape, ", is read-only");
  Require<ValueError>(!RepeatsElements(view), "out has shape ", view.shape, " and strides ",
                      Dims(view.strides, view.rank()), ", so its elements share memory");
  call.WriteTo(out, view);
}

}  // namespace

py::object ToNumPy(PyObject* object, Name name, std::optional<DType> dtype) {
  if (PyArray_CheckExact(object)) return py::reinterpret_borrow<py::object>(object);
  if (const DeviceArray* array = AsDeviceArray(object)) {
    Fail<TypeError>(name, " is on ", array->device->id(),
                    " but must be a host value; use to_numpy");
  }
  Require<TypeError>(AsStandIn(object) == nullptr, name,
                     " is a stand-in, but its values are needed while the function is traced");
  if (IsDLPackProducer(object)) return ImportDLPack(object, name);
  if (!IsWeakScalar(object)) RequireUnmasked(object, name);
  if (PyArray_Check(object)) return py::reinterpret_borrow<py::object>(object);

  py::object converted = Blaming(name, [&] {
    // Given a dtype, NumPy would read None as NaN, and anything at all as a string or a bool.
    PyArray_Descr* descr = dtype && IsPythonData(object) ? NewReference(DescrOf(*dtype)) : nullptr;
    py::object array = Steal(PyArray_FromAny(object, descr, 0, 0, NPY_ARRAY_FORCECAST, nullptr));
    if (PyLong_Check(object) && PyArray_TYPE(AsArray(array)) == NPY_OBJECT) {
      PyErr_SetString(PyExc_OverflowError, Join(Shown{object}, " fits no integer dtype").c_str());
      throw py::error_already_set();
    }
    return array;
  });
  Require<TypeError>(
      PyArray_TYPE(AsArray(converted)) != NPY_OBJECT || PyArray_NDIM(AsArray(converted)) > 0, name,
      " is ", Shown{object}, "; it must be an array, a number or a list of numbers");
  return converted;
}

const Tensor& ToTensor(Call& call, PyObject* object, Name name) {
  // The caller's frame keeps an argument alive.
  Tensor* const tensor = call.arena().New<Tensor>(1).data();
  if (IsElsewhere(object)) {
    new (tensor) Tensor(ViewElsewhere(call, object, name));
  } else {
    new (tensor) Tensor(call.ViewOf(
        AsArray(PyArray_CheckExact(object) ? object : call.Keep(ToNumPy(object, name))), name));
    call.RunOn(nullptr, name);
  }
  call.Reads(One(*tensor));
  return *tensor;
}

Tensor ToScalar(Call& call, PyObject* scalar, Name name, DType dtype) {
  void* item = call.arena().Zeros(dtype.bytes).data();
  Blaming(name, [&] {
    if (PyArray_Pack(DescrOf(dtype), item, scalar) < 0) throw py::error_already_set();
  });
  return {item, 0, dtype, Dims(nullptr, 0), nullptr};
}

void SetOut(Call& call, PyObject* out) {
  if (out == Py_None) return;
  Require<TypeError>(!call.is_recording() && AsStandIn(out) == nullptr,
                     "out cannot be used with the stand-ins of a Program");
  if (const DeviceArray* array = AsDeviceArray(out)) {
    return WriteTo(call, out, call.ViewOf(*array, "out"), array->writable);
  }
  call.RunOn(nullptr, "out");
  Require<TypeError>(PyArray_Check(out) || IsDLPackProducer(out), "out is ", Shown{out},
                     "; it must be an array");
  PyArrayObject* array = AsArray(call.Keep(ToNumPy(out, "out")));
  WriteTo(call, out, call.ViewOf(array, "out"), PyArray_ISWRITEABLE(array));
}

Promoted ToOperands(Call& call, std::span<PyObject* const> objects, const char* const* names,
                    const Operation& operation) {
  return ReadItems(call, objects, names[0], operation,
                   [names](int64_t i) { return Name(names[i]); });
}

Tensor ToCondition(Call& call, PyObject* object, const char* name) {
  return KeepingDType(call, object, name, /*embeds_scalars=*/true);
}

Tensor ToMask(Call& call, PyObject* object, const char* name) {
  return KeepingDType(call, object, name, /*embeds_scalars=*/false);
}

Tensor ToIndices(Call& call, PyObject* object, const char* name) {
  const Tensor x = HostViewOf(call, object, name);
  // NumPy makes floats of an empty list.
  const bool is_untyped = x.size() == 0 && IsPythonData(object);
  const DType dtype = is_untyped ? DTypeOf(ScalarType::kInt64) : call.Native(x.dtype);
  const Tensors placed = call.arena().Copy(One(FromHost(call, x, dtype, false)));
  call.Reads(placed);
  return placed[0];
}

Tensor ToTraced(Call& call, PyObject* object, Name name) {
  if (const StandIn* stand_in = AsStandIn(object)) return call.ViewOf(*stand_in, name);
  const DeviceArray* array = AsDeviceArray(object);
  if (array != nullptr || !call.takes_host_constants())
    call.RunOn(array != nullptr ? array->device : nullptr, name);
  const Tensor x =
      array != nullptr ? Downloaded(call, object, name) : HostViewOf(call, object, name);
  return call.Frozen(x, call.Native(x.dtype));
}

PyArray_Descr* DescrOfArray(PyObject* array) {
  if (const StandIn* stand_in = AsStandIn(array)) return DescrOf(stand_in->tensor.dtype);
  if (const DeviceArray* on_device = AsDeviceArray(array)) return AsDescr(on_device->descr);
  return PyArray_DESCR(AsArray(array));
}

std::span<const double> ToDoubles(Call& call, const py::object& array) {
  const py::object dense =
      Steal(PyArray_FROM_OTF(array.ptr(), NPY_DOUBLE, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST));
  return call.arena().Copy(std::span(static_cast<const double*>(PyArray_DATA(AsArray(dense))),
                                     PyArray_SIZE(AsArray(dense))));
}

Promoted ToTensors(Call& call, PyObject* sequence, const char* name, const Operation& operation) {
  if ((PyArray_Check(sequence) && PyArray_TYPE(AsArray(sequence)) != NPY_OBJECT) ||
      AsStandIn(sequence) != nullptr || IsDLPackProducer(sequence)) {
    return ReadFirstAxis(call, sequence, name, operation);
  }
  return ReadItems(call, ToItems(call, sequence, name, "arrays"), name, operation,
                   [name](int64_t i) { return Name(name, i); });
}

}  // namespace opkiln
