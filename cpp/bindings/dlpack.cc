#include "bindings/dlpack.h"

#include <dlpack/dlpack.h>

#include "bindings/dtypes.h"
#include "core/dims.h"
#include "core/memory.h"
#include "core/scalar.h"
#include "runtime/devices.h"

namespace opkiln {
namespace {

py::object DescrFor(DLDataType type, Name name) {
  Require<TypeError>(type.lanes == 1, name, " has DLPack items of ", type.lanes,
                     " lanes; only 1 is supported");
  // The tensors of a list mostly have one type, and asking Python takes longer than reading them.
  thread_local DLDataType last_type;
  thread_local PyObject* last_descr = nullptr;  // The helper's cache keeps it alive.
  if (last_descr == nullptr || type.code != last_type.code || type.bits != last_type.bits) {
    last_descr = Blaming(name, [&] { return Helper("dlpack_dtype")(type.code, type.bits); }).ptr();
    last_type = type;
  }
  return py::reinterpret_borrow<py::object>(last_descr);
}

void RequireRank(const DLTensor& tensor, Name name) {
  Require<ValueError>(tensor.ndim >= 0 && tensor.ndim <= kMaxRank, name, " has ", tensor.ndim,
                      " dimensions; the limit is ", kMaxRank);
}

py::object ViewOf(const DLTensor& tensor, bool writable, py::object owner, Name name) {
  const DLDeviceType device = tensor.device.device_type;
  Require<TypeError>(device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost, name,
                     " is on DLPack device type ", static_cast<int>(device),
                     device == kDLOneAPI || device == kDLCUDA ? "; pass it through asarray"
                                                              : "; move it to the CPU");
  RequireRank(tensor, name);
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

template <typename Managed>
void GiveBack(void* pointer) {
  auto* tensor = static_cast<Managed*>(pointer);
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

// A tensor that has been taken over from its capsule.
struct Consumed {
  std::unique_ptr<void, void (*)(void*)> owner;
  const DLTensor* tensor;
  bool writable;
};

Consumed Versioned(DLManagedTensorVersioned* managed, Name name) {
  Consumed consumed{{managed, GiveBack<DLManagedTensorVersioned>}, &managed->dl_tensor, false};
  Require<TypeError>(managed->version.major == 1, name, " speaks DLPack ", managed->version.major,
                     "; only 1 is supported");
  consumed.writable =
      (managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) == 0;
  return consumed;
}

// The start of the table of C functions that DLPack 1.2 added, which our header predates.
struct ExchangeApi {
  DLPackVersion version;
  const void* older;
  const void* allocate;
  int (*export_tensor)(void* object, DLManagedTensorVersioned** out);
};

// Exports a plain PyTorch tensor on the host without running its __dlpack__, which is in Python and
// takes microseconds. That is left to refuse all others: the C function would pass a tensor that
// records gradients, or a lazily negated or conjugated one.
std::optional<Consumed> ConsumeFromTorch(py::handle tensor, Name name) {
  PyTypeObject* type = Py_TYPE(tensor.ptr());
  static std::atomic<PyObject*> known_type = nullptr;
  static std::atomic<const ExchangeApi*> known_api = nullptr;
  if (known_type == nullptr && std::string_view(type->tp_name) == "Tensor" &&
      std::string(py::str(py::type::handle_of(tensor).attr("__module__"))) == "torch") {
    const py::object table = py::getattr(tensor, "__dlpack_c_exchange_api__", py::none());
    if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") != 0)
      known_api =
          static_cast<ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    known_type = py::type::handle_of(tensor).inc_ref().ptr();
  }
  const ExchangeApi* api = known_api;
  if (reinterpret_cast<PyObject*>(type) != known_type || api == nullptr || api->version.major != 1)
    return std::nullopt;
  static PyObject* const requires_grad = Checked(PyUnicode_InternFromString("requires_grad"));
  static PyObject* const is_neg = Checked(PyUnicode_InternFromString("is_neg"));
  if (Steal(PyObject_GetAttr(tensor.ptr(), requires_grad)).ptr() != Py_False ||
      Steal(PyObject_CallMethodNoArgs(tensor.ptr(), is_neg)).ptr() != Py_False) {
    return std::nullopt;
  }
  DLManagedTensorVersioned* managed = nullptr;
  if (api->export_tensor(tensor.ptr(), &managed) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  Consumed consumed = Versioned(managed, name);
  if (consumed.tensor->device.device_type != kDLCPU || consumed.tensor->dtype.code == kDLComplex)
    return std::nullopt;
  return consumed;
}

Consumed Consume(py::handle producer, Name name) {
  if (std::optional<Consumed> quick = ConsumeFromTorch(producer, name)) return std::move(*quick);
  const py::object capsule = Blaming(name, [&] { return Helper("export_dlpack")(producer); });
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    auto* managed = static_cast<DLManagedTensorVersioned*>(
        PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    PyCapsule_SetName(capsule.ptr(), "used_dltensor_versioned");
    return Versioned(managed, name);
  }
  Require<TypeError>(PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0, name,
                     ".__dlpack__() returned ", Shown{capsule}, ", not a DLPack capsule");
  // The old protocol cannot say whether writing is allowed.
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  return {{managed, GiveBack<DLManagedTensor>}, &managed->dl_tensor, false};
}

DLDataType DLPackTypeOf(PyArray_Descr* descr) {
  const DType dtype = DTypeOf(ScalarTypeOf(descr));
  if (dtype.scalar == ScalarType::kOpaque)
    throw py::buffer_error(Join("DLPack has no type for ", Shown{AsHandle(descr)}));
  DLDataTypeCode code = IsSignedInteger(dtype) ? kDLInt : kDLUInt;
  if (IsFloat(dtype)) code = dtype.scalar == ScalarType::kBFloat16 ? kDLBfloat : kDLFloat;
  if (IsComplex(dtype)) code = kDLComplex;
  if (dtype.scalar == ScalarType::kBool) code = kDLBool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * dtype.bytes), 1};
}

// It holds nothing of Python's, so any thread may delete it.
template <typename Managed>
struct Export {
  static constexpr const char* kName =
      std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

  Managed managed;
  std::shared_ptr<void> owner;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

// Gives the array's layout, at `data` on `device`.
template <typename Managed>
py::object CapsuleOf(const DeviceArray& array, std::shared_ptr<void> owner, void* data,
                     DLDevice device, bool is_copy) {
  auto exported = std::make_unique<Export<Managed>>();
  exported->owner = std::move(owner);
  exported->shape = array.shape;
  for (const int64_t stride : array.strides)
    exported->strides.push_back(stride / std::max<int64_t>(array.item_bytes(), 1));
  Managed& managed = exported->managed;
  managed.dl_tensor = {.data = data,
                       .device = device,
                       .ndim = array.dims().rank(),
                       .dtype = DLPackTypeOf(AsDescr(array.descr)),
                       .shape = exported->shape.data(),
                       .strides = exported->strides.data(),
                       .byte_offset = 0};
  managed.manager_ctx = exported.get();
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->manager_ctx); };
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    managed.version = {1, 0};
    managed.flags = (array.writable ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY) |
                    (is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  } else if (!array.writable) {
    throw py::buffer_error("a read-only array needs DLPack 1.0");
  }
  py::object capsule = Steal(PyCapsule_New(&managed, Export<Managed>::kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Export<Managed>::kName) == 0) return;  // A consumer has renamed it.
    GiveBack<Managed>(PyCapsule_GetPointer(self, Export<Managed>::kName));
  }));
  static_cast<void>(
      exported.release());  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  return capsule;
}

}  // namespace

py::object ImportDLPack(py::handle producer, Name name) {
  Consumed consumed = Consume(producer, name);
  py::capsule owner(consumed.owner.get(), consumed.owner.get_deleter());
  static_cast<void>(
      consumed.owner.release());  // NOLINT(bugprone-unused-return-value): the capsule owns it.
  return ViewOf(*consumed.tensor, consumed.writable, std::move(owner), name);
}

DeviceArray ImportDeviceDLPack(py::handle producer, Name name) {
  Consumed consumed = Consume(producer, name);
  const DLTensor& tensor = *consumed.tensor;
  RequireRank(tensor, name);
  gpu::Accelerator* device = nullptr;
  const Exclusive alone;
  Devices::Get().ForEach([&](gpu::Accelerator& candidate) {
    const int32_t id = candidate.facts().dlpack_id;
    const DLDeviceType type = tensor.device.device_type;
    if ((type == kDLCUDAManaged ? kDLCUDA : type) == candidate.facts().dlpack_type && id >= 0 &&
        id == tensor.device.device_id)
      device = &candidate;
  });
  Require<ValueError>(device != nullptr, name, " is on DLPack device (",
                      static_cast<int>(tensor.device.device_type), ", ", tensor.device.device_id,
                      "), which is none of devices()");

  DeviceArray array{.device = device,
                    .buffer = nullptr,
                    .descr = DescrFor(tensor.dtype, name),
                    .shape = {tensor.shape, tensor.shape + tensor.ndim},
                    .writable = consumed.writable};
  CheckedBytes(array.dims(), array.item_bytes());
  Arena arena;
  const int64_t* dense = DenseStrides(arena, array.dims(), 1);
  for (int i = 0; i < tensor.ndim; ++i)
    array.strides.push_back((tensor.strides != nullptr ? tensor.strides : dense)[i] *
                            array.item_bytes());
  // On CUDA, a misaligned load loses the device for every library in the process.
  std::byte* data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  const int64_t alignment = array.item_bytes() / (tensor.dtype.code == kDLComplex ? 2 : 1);
  Require<ValueError>(array.bytes() == 0 || reinterpret_cast<uintptr_t>(data) % alignment == 0,
                      name, " is not aligned to its items' ", alignment, " bytes; copy it first");
  array.buffer = device->Adopt(
      data,
      [owner = std::shared_ptr<void>(std::move(consumed.owner))]() mutable { owner.reset(); });
  return array;
}

std::pair<int, int> DLPackDeviceOf(const DeviceArray& array) {
  const int id = array.device->facts().dlpack_id;
  if (id < 0)
    throw py::buffer_error(
        Join("an array on ", array.device->id(), " has no DLPack form; use to_numpy"));
  return {array.device->facts().dlpack_type, id};
}

py::object ExportDLPack(const DeviceArray& array, bool versioned, Exported form,
                        bool to_other_queue) {
  const auto capsule = versioned ? CapsuleOf<DLManagedTensorVersioned> : CapsuleOf<DLManagedTensor>;
  if (form == Exported::kHostCopy) {
    const std::shared_ptr<void> memory = AllocateAligned(array.bytes());
    {
      const WithoutGil released;
      array.device->Download(*array.buffer, memory.get(), array.bytes());
    }
    return capsule(array, memory, memory.get(), {kDLCPU, 0}, true);
  }
  const auto [type, id] = DLPackDeviceOf(array);
  return capsule(array, to_other_queue ? array.device->Lend(array.buffer) : array.buffer,
                 static_cast<std::byte*>(array.buffer->handle) + array.offset,
                 {static_cast<DLDeviceType>(type), id}, form == Exported::kCopy);
}

}  // namespace opkiln
