// The functions that make arrays or offsets from host values. They have no node in a graph, and so
// no entry in the op table.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "ops/array_ops.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// A smaller fill_value is converted once, and not each time that it repeats.
constexpr int64_t kMaxConvertedFillItems = 65536;

// (shapes, axis)
PyObject* CallConcatOffset(Call& call, PyArguments args) {
  const std::span<PyObject*> items = ToItems(call, args[0], "shapes", "shapes");
  const std::span<Dims> shapes = call.arena().New<Dims>(items.size());
  for (int64_t i = 0; i < std::ssize(items); ++i)
    shapes[i] = ToInts(call, items[i], {"shapes", i}, kMaxRank);
  int64_t axis = ToAxis(args[1]);

  py::list result;
  for (const int64_t offset : ConcatOffsets(call.arena(), shapes, axis)) {
    const py::tuple start(shapes[0].rank());
    for (int i = 0; i < shapes[0].rank(); ++i) start[i] = i == axis ? offset : 0;
    result.append(start);
  }
  return result.release().ptr();
}

PyObject* FrozenOnDevice(PyObject* array) {
  AsDeviceArray(array)->writable = false;
  return array;
}

// (value, dtype, device)
PyObject* CallConstant(Call& call, PyArguments args) {
  const std::optional<DType> dtype = ToDType(call, args[1]);
  if (const StandIn* stand_in = AsStandIn(args[0])) {
    const Tensor x = call.ViewOf(*stand_in, "value");
    if (args[2] != Py_None) call.RunOn(ToDevice(args[2]), "device");
    Require<TypeError>(dtype.value_or(x.dtype) == x.dtype, "value is a stand-in of dtype ", x.dtype,
                       ", which cannot be converted");
    return NewReference(args[0]);
  }
  const DeviceArray* on_device = AsDeviceArray(args[0]);
  gpu::Accelerator* device = args[2] != Py_None     ? ToDevice(args[2])
                             : on_device != nullptr ? on_device->device
                                                    : nullptr;
  call.RunOn(device, "device");
  if (on_device != nullptr && on_device->device == device) {
    const Tensor x = call.ViewOf(*on_device, "value");
    if (dtype.value_or(x.dtype) == x.dtype) {
      CopyOf(call.context(), x, x.dtype);
      return FrozenOnDevice(call.Result());
    }
  }
  py::object value = on_device != nullptr ? Download(*on_device) : ToNumPy(args[0], "value", dtype);
  // Only NumPy can complete a dtype such as "U" or "datetime64" from the values.
  const bool incomplete =
      dtype && dtype->opaque != nullptr && PyArray_DESCR(AsArray(value)) != DescrOf(*dtype);
  if (incomplete && !PyList_Check(args[0]) && !PyTuple_Check(args[0])) {
    call.TypeOf(PyArray_DESCR(AsArray(value)), "value");
    value = Blaming("value", [&] { return value.attr("astype")(AsHandle(DescrOf(*dtype))); });
  }
  const Tensor x = call.ViewOf(AsArray(value), "value");
  const DType result = dtype && !incomplete ? *dtype : call.Native(x.dtype);
  if (device != nullptr) {
    call.Upload(x, result, Call::kResult);
    return FrozenOnDevice(call.Result());
  }
  const Tensor copy = CopyOf(call.context(), x, result);

  // NumPy lets anyone make an array writable again, unless its base is not a writable buffer.
  const py::capsule owner(static_cast<void*>(call.Result()), [](void* array) { Py_DECREF(array); });
  py::object frozen =
      Steal(PyArray_NewFromDescr(&PyArray_Type, NewReference(DescrOf(copy.dtype)), copy.rank(),
                                 copy.shape.data(), nullptr, copy.buffer, 0, nullptr));
  if (PyArray_SetBaseObject(AsArray(frozen), owner.inc_ref().ptr()) < 0)
    throw py::error_already_set();
  return frozen.release().ptr();
}

// As numpy.empty does: "U" becomes "U1", and the shape of a subarray dtype joins the array's.
void CompleteType(Call& call, DType& dtype, Dims& shape) {
  if (dtype.opaque == nullptr) return;
  const int64_t none[] = {0};
  const py::object probe = Steal(PyArray_Empty(1, none, NewReference(DescrOf(dtype)), 0));
  const Tensor empty = call.ViewOf(AsArray(probe), "the result");
  const std::span<int64_t> dims = call.arena().New<int64_t>(shape.rank() + empty.rank() - 1);
  std::ranges::copy(empty.shape.From(1), std::ranges::copy(shape, dims.begin()).out);
  dtype = empty.dtype;
  shape = dims;
}

// (shape, fill_value, dtype, device, out)
PyObject* CallFill(Call& call, PyArguments args) {
  Dims shape = ToDims(call, args[0], "shape");
  PyObject* value = args[1];
  std::optional<DType> dtype = ToDType(call, args[2]);
  if (args[3] != Py_None) call.RunOn(ToDevice(args[3]), "device");
  SetOut(call, args[4]);
  if (!dtype && call.out() != nullptr && IsWeakScalar(value) &&
      Absorbs(call.Native(call.out()->dtype), value)) {
    dtype = call.Native(call.out()->dtype);
  }
  if (!dtype && PyFloat_CheckExact(value)) dtype = DTypeOf(ScalarType::kFloat64);

  if (dtype && IsWeakScalar(value) && Absorbs(*dtype, value)) {
    const Tensor item = ToScalar(call, value, "fill_value", *dtype);
    Fill(call.context(), shape, {HostAddress(item), static_cast<size_t>(dtype->bytes)}, *dtype);
    return call.Result();
  }

  py::object array = ToNumPy(value, "fill_value");
  const DType given = call.TypeOf(PyArray_DESCR(AsArray(array)), "fill_value");
  DType result = dtype.value_or(call.Native(given));
  CompleteType(call, result, shape);
  const bool cast_in_place =
      IsNumber(given) && IsNumber(result) && PyArray_SIZE(AsArray(array)) > kMaxConvertedFillItems;
  if (given != result && !cast_in_place) {
    array = Blaming("fill_value", [&] {
      PyArrayObject* given_array = AsArray(array);
      py::object converted = Steal(PyArray_Empty(
          PyArray_NDIM(given_array), PyArray_DIMS(given_array), NewReference(DescrOf(result)), 0));
      if (PyArray_CopyInto(AsArray(converted), given_array) < 0) throw py::error_already_set();
      return converted;
    });
  }
  const Tensor x = call.device() == nullptr ? ToTensor(call, array.ptr(), "fill_value")
                                            : call.ViewOf(AsArray(array), "fill_value");
  if (x.size() == 1) {
    const std::span<const std::byte> item(HostAddress(x), result.bytes);
    Fill(call.context(), shape, call.arena().Copy(item), result);
  } else {
    FillBroadcast(call.context(), shape, call.device() == nullptr ? x : call.Upload(x, result),
                  result);
  }
  return call.Result();
}

// (x, dtype, device)
PyObject* CallZerosLike(Call& call, PyArguments args) {
  Call source;  // `x` may live elsewhere than the result.
  const Tensor x = ToTensor(source, args[0], "x");
  call.RunOn(args[2] != Py_None ? ToDevice(args[2]) : source.device(), "device");
  DType dtype = ToDType(call, args[1]).value_or(call.Native(x.dtype));
  Dims shape = x.shape;
  CompleteType(call, dtype, shape);
  Fill(call.context(), shape, call.arena().Zeros(dtype.bytes), dtype);
  return call.Result();
}

}  // namespace

void DefineCreationOps(py::module_& module) {
  DefineFunction<CallConcatOffset, 2>(module, "concat_offset");
  DefineFunction<CallConstant, 3>(module, "constant");
  DefineFunction<CallFill, 5>(module, "fill");
  DefineFunction<CallZerosLike, 3>(module, "zeros_like");
}

}  // namespace opkiln
