// opkiln.Array, and the transfers to and from it.
#pragma once

#include <vector>

#include "backends/gpu/accelerator.h"
#include "bindings/python.h"
#include "core/tensor.h"

namespace opkiln {

// A view of a buffer, in native byte order. Its layout never changes.
struct DeviceArray {
  Dims dims() const { return std::span(shape); }
  int64_t item_bytes() const { return PyDataType_ELSIZE(AsDescr(descr)); }
  int64_t bytes() const { return dims().Product() * item_bytes(); }
  // The same memory, in the layout of `view`.
  DeviceArray View(const Tensor& view) const;

  gpu::Accelerator* device;
  gpu::Buffer buffer;
  py::object descr;
  std::vector<int64_t> shape = {};
  std::vector<int64_t> strides = {};  // These two are in bytes, and whole numbers of items.
  int64_t offset = 0;
  bool writable = true;
};

inline const char* IdOf(const gpu::Accelerator* device) {
  return device == nullptr ? "cpu" : device->id().c_str();
}

py::tuple TupleOf(Dims dims);

inline PyTypeObject* device_array_type = nullptr;

// Null if the object is something else.
inline DeviceArray* AsDeviceArray(PyObject* object) {
  return Py_TYPE(object) == device_array_type ? py::cast<DeviceArray*>(py::handle(object))
                                              : nullptr;
}

// Its memory is uninitialised.
py::object NewDeviceArray(gpu::Accelerator& device, DType dtype, Dims shape);

// A new NumPy array.
py::object Download(const DeviceArray& array);

}  // namespace opkiln
