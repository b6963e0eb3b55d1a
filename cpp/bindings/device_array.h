// opkiln.Array, and the transfers to and from it.
#pragma once

#include <vector>

#include "backends/gpu/accelerator.h"
#include "bindings/python.h"
#include "core/tensor.h"

namespace opkiln {

// Dense, in native byte order, and from the start of its buffer. It never changes.
struct DeviceArray {
  gpu::Accelerator* device;
  gpu::Buffer buffer;
  py::object descr;
  std::vector<int64_t> shape;
  bool writable = true;

  Dims dims() const { return std::span(shape); }
  int64_t bytes() const { return dims().Product() * PyDataType_ELSIZE(AsDescr(descr)); }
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
