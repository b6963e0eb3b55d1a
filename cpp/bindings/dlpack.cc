#include "bindings/dlpack.h"

#include <dlpack/dlpack.h>

#include "core/dims.h"

namespace opkiln {
namespace {

py::object DescrFor(DLDataType type, Name name) {
  Require<TypeError>(type.lanes == 1, name, " has DLPack items of ", type.lanes,
                     " lanes; only 1 is supported");
  return Blaming(name, [&] { return Helper("dlpack_dtype")(type.code, type.bits); });
}

py::object ViewOf(const DLTensor& tensor, bool writable, py::object owner, Name name) {
  const DLDeviceType device = tensor.device.device_type;
  Require<TypeError>(device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost, name,
                     " is on DLPack device type ", static_cast<int>(device),
                     "; move it to the CPU");
  Require<ValueError>(tensor.ndim >= 0 && tensor.ndim <= kMaxRank, name, " has ", tensor.ndim,
                      " dimensions; the limit is ", kMaxRank);
  py::object descr = DescrFor(tensor.dtype, name);
  const int64_t item_bytes = PyDataType_ELSIZE(AsDescr(descr));
  const Dims shape(tensor.shape, tensor.ndim);
  const bool empty = CheckedBytes(shape, item_bytes) == 0;
  Require<ValueError>(empty || tensor.data != nullptr, name, " has shape ", shape,
                      " but no memory");

  int64_t strides[kMaxRank];
  const bool dense = tensor.strides == nullptr || empty;
  for (int i = 0; !dense && i < tensor.ndim; ++i) {
    strides[i] = shape[i] == 1 ? 0 : tensor.strides[i] * item_bytes;
  }
  alignas(16) static std::byte nothing;  // Given a null address, NumPy would allocate.
  std::byte* data = empty ? &nothing : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  py::object array = Steal(PyArray_NewFromDescr(
      &PyArray_Type, AsDescr(descr.release()), tensor.ndim, tensor.shape, dense ? nullptr : strides,
      data, writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0)
    throw py::error_already_set();
  return array;
}

// Takes the tensor over from its capsule. The returned object calls its deleter.
template <typename Managed>
py::object Consume(py::handle capsule, Managed* managed, const char* used_name) {
  py::capsule owner(managed, [](void* pointer) {
    auto* tensor = static_cast<Managed*>(pointer);
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  });
  PyCapsule_SetName(capsule.ptr(), used_name);
  return owner;
}

}  // namespace

py::object ImportDLPack(py::handle producer, Name name) {
  const py::object capsule = Blaming(name, [&] { return Helper("export_dlpack")(producer); });
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    auto* managed = static_cast<DLManagedTensorVersioned*>(
        PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    py::object owner = Consume(capsule, managed, "used_dltensor_versioned");
    Require<TypeError>(managed->version.major == 1, name, " speaks DLPack ", managed->version.major,
                       "; only 1 is supported");
    const bool writable =
        (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0;
    return ViewOf(managed->dl_tensor, writable, std::move(owner), name);
  }
  Require<TypeError>(PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0, name,
                     ".__dlpack__() returned ", Shown{capsule}, ", not a DLPack capsule");
  // The old protocol cannot say whether writing is allowed.
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  return ViewOf(managed->dl_tensor, false, Consume(capsule, managed, "used_dltensor"), name);
}

}  // namespace opkiln
