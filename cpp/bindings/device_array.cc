#include "bindings/device_array.h"

#include "bindings/allocator.h"
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/dlpack.h"
#include "bindings/function.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// (x, device): a host array as it is, but dense and in native byte order.
PyObject* CallUpload(Call& call, Arguments args) {
  call.RunOn(ToDevice(args[1]), "device");
  const Tensor x = call.ViewOf(AsArray(call.Keep(ToNumPy(args[0], "x"))), "x");
  call.Upload(x, call.Native(x.dtype), Call::kResult);
  return call.Result();
}

// (x)
PyObject* CallDownload(Call&, Arguments args) {
  return Download(py::cast<DeviceArray&>(args[0])).release().ptr();
}

// (x). A view of another library's array on a device, or a copy if it is not dense.
PyObject* CallAdopt(Call& call, Arguments args) {
  ForeignArray foreign = ImportDeviceDLPack(args[0], "x");
  DeviceArray& array = foreign.array;
  Tensor x = call.ViewOf(array, "x");
  if (!foreign.strides.empty()) x.strides = foreign.strides.data();
  if (IsDense(x)) return py::cast(std::move(array)).release().ptr();
  CopyOf(call, x, x.dtype);
  return call.Result();
}

// (x, versioned)
PyObject* CallExportDLPack(Call&, Arguments args) {
  return ExportDLPack(py::cast<DeviceArray&>(args[0]), args[1] == Py_True).release().ptr();
}

}  // namespace

py::tuple TupleOf(Dims dims) {
  const py::tuple tuple(dims.rank());
  for (int i = 0; i < dims.rank(); ++i) tuple[i] = dims[i];
  return tuple;
}

py::object NewDeviceArray(gpu::Accelerator& device, DType dtype, Dims shape) {
  return py::cast(DeviceArray{.device = &device,
                              .buffer = device.Allocate(CheckedBytes(shape, dtype.bytes)),
                              .descr = py::reinterpret_borrow<py::object>(AsHandle(DescrOf(dtype))),
                              .shape = {shape.begin(), shape.end()}});
}

py::object Download(const DeviceArray& array) {
  PyArray_Descr* descr = AsDescr(array.descr);
  const DType dtype{ScalarType::kOpaque, static_cast<int32_t>(PyDataType_ELSIZE(descr)), descr};
  py::object result = Steal((dtype.bytes == 0 ? NewZeroArray : NewArray)(dtype, array.dims()));
  void* data = PyArray_DATA(AsArray(result));
  const int64_t bytes = array.bytes();
  {
    const WithoutGil released;
    array.device->Download(*array.buffer, data, bytes);
  }
  return result;
}

void DefineDeviceArray(py::module_& module) {
  py::class_<DeviceArray> type(
      module, "Array", py::is_final(),
      "A dense array in a device's memory. `asarray` makes one, and `to_numpy` reads it.");
  device_array_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.attr("__module__") = "opkiln";
  type.attr("__array_ufunc__") = py::none();  // NumPy's operators would download it in silence.
  type.def_property_readonly("shape", [](const DeviceArray& x) { return TupleOf(x.dims()); })
      .def_readonly("dtype", &DeviceArray::descr)
      .def_property_readonly("ndim", [](const DeviceArray& x) { return x.shape.size(); })
      .def_property_readonly("size", [](const DeviceArray& x) { return x.dims().Product(); })
      .def_property_readonly("nbytes", &DeviceArray::bytes)
      .def_property_readonly(
          "device", [](const DeviceArray& x) { return DeviceHelper("resolve")(x.device->id()); })
      .def("__repr__", [](py::handle self) { return DeviceHelper("array_repr")(self); })
      .def(
          "__array__",
          [](py::handle self, py::handle dtype, py::handle copy) {
            return DeviceHelper("array_to_host")(self, dtype, copy);
          },
          py::arg("dtype") = py::none(), py::arg("copy") = py::none())
      .def("__bool__",
           [](py::handle) { throw py::type_error("an Array has no truth value; use to_numpy"); })
      .def("__reduce__",
           [](py::handle) { throw py::type_error("an Array cannot be pickled; use to_numpy"); })
      .def("__dlpack_device__", DLPackDeviceOf)
      .def("__dlpack__", [](py::handle self, const py::kwargs& options) {
        return DeviceHelper("array_to_dlpack")(self, **options);
      });

  // An instance that no op has made would hold garbage.
  type.attr("__new__") = py::staticmethod(py::cpp_function([](const py::args&, const py::kwargs&) {
    throw py::type_error("make an Array with asarray");
  }));

  DefineOp<CallUpload, 2>(module, "upload", "asarray");
  DefineOp<CallDownload, 1>(module, "download", "asarray");
  DefineOp<CallAdopt, 1>(module, "adopt", "asarray");
  DefineOp<CallExportDLPack, 2>(module, "export_dlpack", "__dlpack__");
}

}  // namespace opkiln
