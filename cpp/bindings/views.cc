// The functions whose results are views.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/attrs.h"
#include "bindings/function.h"
#include "ops/axis_order.h"
#include "ops/layout_ops.h"

namespace opkiln {
namespace {

// (x, shape)
PyObject* CallReshape(Call& call, PyArguments args) {
  py::object array =
      IsElsewhere(args[0]) ? py::reinterpret_borrow<py::object>(args[0]) : ToNumPy(args[0], "x");
  const Tensor& x = ToTensor(call, array.ptr(), "x");
  const Dims shape = ResolveShape(call.arena(), x, ToDims(call, args[1], "shape"));
  if (call.is_recording()) {
    const Attr attrs[] = {shape};
    call.Record(FindOp("reshape"), {One(x), attrs, x.dtype});
    return call.Result();
  }
  const std::optional<Tensor> view = ReshapedView(call.arena(), x, shape);
  if (!view) {
    ReshapedCopy(call.context(), x, shape, call.Native(x.dtype));
    return call.Result();
  }
  if (const DeviceArray* on_device = AsDeviceArray(args[0]))
    return py::cast(on_device->View(*view)).release().ptr();
  const int flags = PyArray_FLAGS(AsArray(array)) & NPY_ARRAY_WRITEABLE;
  py::object result =
      Steal(PyArray_NewFromDescr(&PyArray_Type, NewReference(DescrOf(x.dtype)), shape.rank(),
                                 shape.data(), view->strides, x.buffer, flags, nullptr));
  if (PyArray_SetBaseObject(AsArray(result), array.release().ptr()) < 0) {
    throw py::error_already_set();
  }
  return result.release().ptr();
}

// (x, numbers), for an Array or a stand-in. Python has checked the numbers.
template <bool kPermutes>
PyObject* CallView(Call& call, PyArguments args) {
  const OpDef& op = FindOp(kPermutes ? "permute" : "slices");
  const Tensor& x = ToTensor(call, args[0], "x");
  const Attr attrs[] = {Dims(ToInts(call, args[1], "numbers", int64_t{3} * kMaxRank))};
  if (call.is_recording()) {
    call.Record(op, {One(x), attrs, x.dtype});
    return call.Result();
  }
  const Tensor view = op.lower(call, {One(x), attrs, x.dtype})[0];
  return py::cast(py::cast<DeviceArray&>(args[0]).View(view)).release().ptr();
}

// (axis, rank, adds). With `adds`, they are positions in an array that has them besides.
PyObject* CallNormalizedAxes(Call& call, PyArguments args) {
  const Attr given = ToAttr(call, args[0], {"axis", Kind::kAxes}, {});
  Require<TypeError>(args[0] != Py_None, "axis is None; it must be an integer or several");
  const Dims axes = std::get<Dims>(given);
  const int rank = py::cast<int>(args[1]) + (args[2] == Py_True ? axes.rank() : 0);
  Require<ValueError>(rank <= kMaxRank, "the result would have ", rank,
                      " dimensions; the limit is ", kMaxRank);
  return TupleOf(NormalizeAxes(call.arena(), axes, rank, "axis")).release().ptr();
}

}  // namespace

void DefineViews(py::module_& module) {
  DefineFunction<CallReshape, 2>(module, "reshape");
  DefineFunction<CallNormalizedAxes, 3>(module, "normalized_axes");
  DefineFunction<CallView<true>, 2>(module, "permuted", "transpose");
  DefineFunction<CallView<false>, 2>(module, "sliced", "indexing");
}

}  // namespace opkiln
