#include "bindings/arguments.h"

#include <limits>

#include "runtime/devices.h"

namespace opkiln {
namespace {

// Returns the sign of the overflow, or 0 if `value` holds the integer.
int ReadInt(PyObject* object, Name name, int64_t& value) {
  int overflow = 0;
  if (!PyLong_CheckExact(object)) {
    Require<TypeError>(PyIndex_Check(object) != 0 && !PyBool_Check(object), name, " is ",
                       Shown{object}, "; it must be an integer");
    return ReadInt(
        Blaming(name, [&] { return Steal(PyNumber_Long(Steal(PyNumber_Index(object)).ptr())); })
            .ptr(),
        name, value);
  }
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow;
}

void RequireAtMost(int64_t count, int64_t limit, Name name) {
  Require<ValueError>(count <= limit, name, " has ", count, " items; the limit is ", limit);
}

}  // namespace

int64_t ToInt(PyObject* object, Name name, Beyond beyond) {
  int64_t value = 0;
  const int overflow = ReadInt(object, name, value);
  if (overflow == 0) return value;
  Require<ValueError>(beyond == Beyond::kSaturate, name, " is ", Shown{object},
                      ", which is out of range");
  return overflow * std::numeric_limits<int64_t>::max();
}

bool ToFlag(PyObject* object, Name name) {
  Require<TypeError>(
      PyLong_Check(object) || PyArray_IsScalar(object, Bool) || PyArray_IsScalar(object, Integer),
      name, " is ", Shown{object}, "; it must be True or False");
  return PyObject_IsTrue(object) == 1;
}

int64_t ToAxis(PyObject* object, Name name) {
  int64_t axis = 0;
  if (ReadInt(object, name, axis) != 0) ErrorHelper("refuse_axis")(py::handle(object));
  return axis;
}

bool IsSingle(PyObject* object) {
  if (PyTuple_Check(object) || PyList_Check(object)) return false;
  if (PyLong_Check(object)) return true;
  if (PyArray_Check(object)) return PyArray_NDIM(AsArray(object)) == 0;
  if (PyObject_Length(object) >= 0) return false;  // A tensor of rank 0 refuses.
  PyErr_Clear();
  return true;
}

void RequireFewItems(PyObject* object, Name name) {
  if (PySequence_Check(object) == 0) return;
  const int64_t count = PySequence_Size(object);
  if (count < 0) PyErr_Clear();  // A tensor of rank 0 refuses.
  RequireAtMost(count, kMaxItems, name);
}

std::span<PyObject*> ToItems(Call& call, PyObject* sequence, Name name, const char* what,
                             int64_t limit) {
  const bool builtin = PyList_CheckExact(sequence) || PyTuple_CheckExact(sequence);
  Require<TypeError>(
      builtin || ((PySequence_Check(sequence) != 0 || py::hasattr(sequence, "__dlpack__")) &&
                  AsDeviceArray(sequence) == nullptr && !PyUnicode_Check(sequence) &&
                  !PyBytes_Check(sequence) && !IsSingle(sequence)),
      name, " is ", Shown{sequence}, "; it must be a sequence of ", what);
  const py::object steady = builtin ? Steady(sequence) : py::object();
  if (builtin) sequence = steady.ptr();
  const int64_t count = builtin ? Py_SIZE(sequence) : static_cast<int64_t>(py::len(sequence));
  RequireAtMost(count, limit, name);

  const std::span<PyObject*> items = call.arena().New<PyObject*>(count);
  call.Keep(items);
  if (builtin) {
    PyObject** source = PySequence_Fast_ITEMS(sequence);
    for (int64_t i = 0; i < count; ++i) items[i] = NewReference(source[i]);
  } else {
    std::ranges::fill(items, nullptr);
    // By iteration: indexing a pandas Series goes by label.
    const py::object iterator = Steal(PyObject_GetIter(sequence));
    for (int64_t i = 0; i < count; ++i) {
      items[i] = PyIter_Next(iterator.ptr());
      if (PyErr_Occurred() != nullptr) throw py::error_already_set();
      Require<ValueError>(items[i] != nullptr, name, " has length ", count, " but ", i, " items");
    }
  }
  return items;
}

std::span<int64_t> ToInts(Call& call, PyObject* sequence, Name name, int64_t limit, Beyond beyond) {
  const std::span<PyObject*> items = ToItems(call, sequence, name, "integers", limit);
  const std::span<int64_t> values = call.arena().New<int64_t>(items.size());
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    values[i] = ToInt(items[i], name.index < 0 ? Name(name.argument, i) : name, beyond);
  }
  return values;
}

Dims ToDims(Call& call, PyObject* object, Name name) {
  if (!IsSingle(object)) return ToInts(call, object, name, kMaxRank);
  return {&(call.arena().New<int64_t>(1)[0] = ToInt(object, name)), 1};
}

std::optional<DType> ToDType(Call& call, PyObject* object) {
  if (object == Py_None) return std::nullopt;
  if (PyArray_DescrCheck(object)) return call.Native(call.TypeOf(AsDescr(object), "the result"));
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(object, &descr) == NPY_SUCCEED)
    return ToDType(call, Steal(descr).ptr());
  PyErr_Clear();
  return ToDType(
      call, Blaming("dtype", [&] { return Helper("extended_dtype")(py::handle(object)); }).ptr());
}

gpu::Accelerator* ToDevice(PyObject* object) {
  if (PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, "cpu") == 0)
    return nullptr;
  const auto id = py::cast<std::string>(DeviceHelper("resolve")(py::handle(object)).attr("id"));
  gpu::Accelerator* found = nullptr;
  const Exclusive alone;
  Devices::Get().ForEach([&](gpu::Accelerator& device) {
    if (device.id() == id) found = &device;
  });
  return found;
}

}  // namespace opkiln
