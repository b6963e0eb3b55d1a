// reshape, whose result is a view wherever it can be.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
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

}  // namespace

void DefineReshape(py::module_& module) { DefineFunction<CallReshape, 2>(module, "reshape"); }

}  // namespace opkiln
