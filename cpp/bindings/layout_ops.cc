#include "ops/layout_ops.h"

#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"

namespace opkiln {
namespace {

// Device arrays and stand-ins are dense, so any shape is a view.
template <typename DenseArray>
PyObject* Reshaped(Call& call, DenseArray view, PyObject* wanted) {
  const Dims shape =
      ResolveShape(call.arena(), call.ViewOf(view, "x"), ToDims(call, wanted, "shape"));
  view.shape.assign(shape.begin(), shape.end());
  return py::cast(std::move(view)).release().ptr();
}

// (x, shape)
PyObject* CallReshape(Call& call, Arguments args) {
  if (const DeviceArray* on_device = AsDeviceArray(args[0]))
    return Reshaped(call, *on_device, args[1]);
  if (const StandIn* stand_in = AsStandIn(args[0])) return Reshaped(call, *stand_in, args[1]);
  py::object array = ToNumPy(args[0], "x");
  const Tensor x = call.ViewOf(AsArray(array), "x");
  const Dims shape = ResolveShape(call.arena(), x, ToDims(call, args[1], "shape"));
  const std::optional<Tensor> view = ReshapedView(call.arena(), x, shape);
  if (!view) {
    ReshapedCopy(call, x, shape, call.Native(x.dtype));
    return call.Result();
  }
  const int flags = PyArray_FLAGS(AsArray(array)) & NPY_ARRAY_WRITEABLE;
  py::object result =
      Steal(PyArray_NewFromDescr(&PyArray_Type, NewReference(DescrOf(x.dtype)), shape.rank(),
                                 shape.data(), view->strides, x.buffer, flags, nullptr));
  if (PyArray_SetBaseObject(AsArray(result), array.release().ptr()) < 0) {
    throw py::error_already_set();
  }
  return result.release().ptr();
}

// (x, axes, out)
PyObject* CallTranspose(Call& call, Arguments args) {
  const Tensor x = ToTensor(call, args[0], "x");
  SetOut(call, args[2]);
  std::optional<Dims> axes;
  if (args[1] != Py_None) {
    const std::span<PyObject* const> items =
        IsSingle(args[1]) ? std::span(&args[1], 1)
                          : ToItems(call, args[1], "axes", "integers", kMaxRank);
    const std::span<int64_t> values = call.arena().New<int64_t>(items.size());
    for (int64_t i = 0; i < std::ssize(items); ++i) values[i] = ToAxis(items[i], {"axes", i});
    axes = values;
  }
  Transpose(call, x, axes, call.Native(x.dtype));
  return call.Result();
}

// As in NumPy, the widths broadcast to (rank, 2).
void ReadPadWidths(Call& call, PyObject* object, std::span<Margin> margins) {
  constexpr const char* kName = "pad_width";
  std::span<PyObject* const> rows(&object, 1);
  if (!IsSingle(object)) {
    const std::span<PyObject*> items = ToItems(call, object, kName, "integers or pairs", kMaxRank);
    if (items.empty() || !IsSingle(items[0])) rows = items;
  }
  const auto require = [&](bool fits) {
    Require<ValueError>(fits, "pad_width is ", Shown{object}, " but x has ", margins.size() / 2,
                        " axes; it must be a width, a pair, or one pair per axis");
  };
  require(rows.size() == 1 || 2 * rows.size() == margins.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const Dims pair = ToDims(call, rows[row], kName);
    require(pair.rank() == 1 || pair.rank() == 2);
    for (size_t i = 2 * row; i < margins.size(); i += 2 * rows.size()) {
      margins[i].width = pair[0];
      margins[i + 1].width = pair.back();
    }
  }
}

void ReadPadValues(Call& call, PyObject* object, DType dtype, std::span<Margin> margins) {
  constexpr const char* kName = "constant_values";
  if (IsWeakScalar(object)) {
    // NumPy cannot make raw bytes from a number, not even from the default.
    const bool zeros = dtype.opaque != nullptr && DescrOf(dtype)->type_num == NPY_VOID &&
                       !PyDataType_HASFIELDS(DescrOf(dtype)) && PyObject_Not(object) == 1;
    const std::byte* item = zeros ? call.arena().Zeros(dtype.bytes).data()
                                  : HostAddress(ToScalar(call, object, kName, dtype));
    for (Margin& margin : margins) margin.item = item;
    return;
  }
  const py::object given = ToNumPy(object, kName);
  call.TypeOf(PyArray_DESCR(AsArray(given)), kName);
  PyObject* values = call.Keep(Blaming(kName, [&] {
    return Helper("pad_values")(given, margins.size() / 2, AsHandle(DescrOf(dtype)));
  }));
  const auto* items = static_cast<const std::byte*>(PyArray_DATA(AsArray(values)));
  for (size_t i = 0; i < margins.size(); ++i) margins[i].item = items + i * dtype.bytes;
}

// (x, pad_width, mode, constant_values, out)
PyObject* CallPad(Call& call, Arguments args) {
  const Tensor x = ToTensor(call, args[0], "x");
  Require<ValueError>(
      PyUnicode_Check(args[2]) && PyUnicode_CompareWithASCIIString(args[2], "constant") == 0,
      "mode is ", Shown{args[2]}, "; the only mode is 'constant'");
  SetOut(call, args[4]);
  const DType dtype = call.Native(x.dtype);
  const std::span<Margin> margins = call.arena().New<Margin>(2 * static_cast<size_t>(x.rank()));
  ReadPadWidths(call, args[1], margins);
  ReadPadValues(call, args[3], dtype, margins);
  Pad(call, x, margins, dtype);
  return call.Result();
}

}  // namespace

void DefineLayoutOps(py::module_& module) {
  DefineOp<CallReshape, 2>(module, "reshape");
  DefineOp<CallTranspose, 3>(module, "transpose");
  DefineOp<CallPad, 5>(module, "pad");
}

}  // namespace opkiln
