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
PyObject* CallUpload(Call& call, PyArguments args) {
  call.RunOn(ToDevice(args[1]), "device");
  const Tensor x = call.ViewOf(AsArray(call.Keep(ToNumPy(args[0], "x"))), "x");
  call.Upload(x, call.Native(x.dtype), Call::kResult);
  return call.Result();
}

// (x)
PyObject* CallDownload(Call&, PyArguments args) {
  return Download(py::cast<DeviceArray&>(args[0])).release().ptr();
}

// (x). A view of another library's array on a device, or a copy if it is not dense.
PyObject* CallAdopt(Call& call, PyArguments args) {
  DeviceArray array = ImportDeviceDLPack(args[0], "x");
  const Tensor x = call.ViewOf(array, "x");
  if (IsDense(x)) return py::cast(std::move(array)).release().ptr();
  CopyOf(call.context(), x, x.dtype);
  return call.Result();
}

// (x, offset, shape, strides), with no check of the bounds. It lets the tests reach the kernels
// with any layout.
PyObject* CallAsStrided(Call& call, PyArguments args) {
  const auto& array = py::cast<DeviceArray&>(args[0]);
  const Tensor view = call.ViewOf(array, "x")
                          .View(ToDims(call, args[2], "shape"),
                                ToDims(call, args[3], "strides").data(), ToInt(args[1], "offset"));
  return py::cast(array.View(view)).release().ptr();
}

// (x, versioned, form, to_other_queue)
PyObject* CallExportDLPack(Call&, PyArguments args) {
  return ExportDLPack(py::cast<DeviceArray&>(args[0]), args[1] == Py_True,
                      static_cast<Exported>(ToInt(args[2], "form")), args[3] == Py_True)
      .release()
      .ptr();
}

}  // namespace

py::tuple TupleOf(Dims dims) {
  const py::tuple tuple(dims.rank());
  for (int i = 0; i < dims.rank(); ++i) tuple[i] = dims[i];
  return tuple;
}

DeviceArray DeviceArray::View(const Tensor& view) const {
  DeviceArray other = *this;
  other.shape.assign(view.shape.begin(), view.shape.end());
  other.strides.assign(view.strides, view.strides + view.rank());
  other.offset = view.offset;
  return other;
}

py::object NewDeviceArray(gpu::Accelerator& device, DType dtype, Dims shape) {
  const DeviceArray flat{.device = &device,
                         .buffer = device.Allocate(CheckedBytes(shape, dtype.bytes)),
                         .descr = py::reinterpret_borrow<py::object>(AsHandle(DescrOf(dtype)))};
  Arena arena;
  return py::cast(flat.View(DenseTensor(arena, nullptr, dtype, shape)));
}

py::object Download(const DeviceArray& array) {
  Call call;
  const Tensor x = call.ViewOf(array, "x");
  const DType dtype = x.dtype;
  if (!IsDense(x) || x.offset != 0) {
    CopyOf(call, x, dtype);
    return Download(Steal(call.Result()).cast<DeviceArray&>());
  }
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
      "An array in a device's memory. `asarray` makes one, and `to_numpy` reads it.");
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
      .def("__dlpack_device__", DLPackDeviceOf)
      .def("__dlpack__", [](py::handle self, const py::kwargs& options) {
        return DeviceHelper("array_to_dlpack")(self, **options);
      });

  // An instance that no op has made would hold garbage.
  type.attr("__new__") = py::staticmethod(py::cpp_function([](const py::args&, const py::kwargs&) {
    throw py::type_error("make an Array with asarray");
  }));

  DefineFunction<CallUpload, 2>(module, "upload", "asarray");
  DefineFunction<CallDownload, 1>(module, "download", "asarray");
  DefineFunction<CallAsStrided, 4>(module, "as_strided");
  DefineFunction<CallAdopt, 1>(module, "adopt", "asarray");
  DefineFunction<CallExportDLPack, 4>(module, "export_dlpack", "__dlpack__");
}

}  // namespace opkiln
