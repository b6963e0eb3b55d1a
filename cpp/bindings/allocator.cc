#include "bindings/allocator.h"

#include <cstring>

#include "bindings/dtypes.h"
#include "runtime/buffer_cache.h"

namespace opkiln {
namespace {

void* CacheMalloc(void*, size_t bytes) { return BufferCache::Shared().Allocate(bytes); }

void* CacheCalloc(void*, size_t count, size_t item_bytes) {
  void* buffer = CacheMalloc(nullptr, count * item_bytes);  // NumPy has checked the product.
  return buffer == nullptr ? nullptr : std::memset(buffer, 0, count * item_bytes);
}

void CacheFree(void*, void* buffer, size_t) {
  if (buffer != nullptr) BufferCache::Shared().Release(buffer);
}

void* CacheRealloc(void*, void* old, size_t bytes) {
  void* buffer = CacheMalloc(nullptr, bytes);
  if (buffer == nullptr || old == nullptr) return buffer;
  std::memcpy(buffer, old, std::min(bytes, BufferCache::Capacity(old)));
  CacheFree(nullptr, old, 0);
  return buffer;
}

PyObject* CacheHandler() {
  static PyDataMem_Handler handler = {
      "opkiln", 1, {nullptr, CacheMalloc, CacheCalloc, CacheRealloc, CacheFree}};
  static PyObject* const capsule = Checked(PyCapsule_New(&handler, "mem_handler", nullptr));
  return capsule;
}

PyObject* Allocated(PyObject* array, DType dtype, Dims shape) {
  if (array == nullptr && PyErr_ExceptionMatches(PyExc_MemoryError) != 0) [[unlikely]] {
    PyErr_Clear();
    Fail<MemoryError>("cannot allocate ", shape.Product() * dtype.bytes, " bytes for shape ", shape,
                      " of ", dtype);
  }
  return Checked(array);
}

}  // namespace

PyObject* NewArray(DType dtype, Dims shape) {
  const auto allocate = [&] {
    return PyArray_NewFromDescr(&PyArray_Type, NewReference(DescrOf(dtype)), shape.rank(),
                                shape.data(), nullptr, nullptr, 0, nullptr);
  };
  if (CheckedBytes(shape, dtype.bytes) < kMinCachedBytes)
    return Allocated(allocate(), dtype, shape);

  const py::object previous = Steal(PyDataMem_SetHandler(CacheHandler()));
  PyObject* array = allocate();
  {
    const py::error_scope keep_error;
    Py_XDECREF(PyDataMem_SetHandler(previous.ptr()));
  }
  return Allocated(array, dtype, shape);
}

PyObject* NewZeroArray(DType dtype, Dims shape) {
  CheckedBytes(shape, dtype.bytes);
  return Allocated(PyArray_Zeros(shape.rank(), shape.data(), NewReference(DescrOf(dtype)), 0),
                   dtype, shape);
}

}  // namespace opkiln
