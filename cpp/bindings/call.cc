#include "bindings/call.h"

#include "bindings/allocator.h"
#include "core/overlap.h"
#include "ops/copy.h"
#include "runtime/host.h"

namespace opkiln {
namespace {

int live_explanations = 0;  // Spares ordinary calls the thread-local look-up.
thread_local Explanation* current_explanation = nullptr;

// An estimate, which spares a walk over a long list.
bool IsLarge(Tensors tensors) {
  return !tensors.empty() && (tensors[0].bytes() >= kMinBytesWithoutGil ||
                              tensors[0].bytes() * std::ssize(tensors) >= kMinBytesWithoutGil);
}

// A product's time is not bounded by the size of its operands, and a gather reads little of its
// table.
bool TakesLong(const Plan& plan, const Operands& io) {
  if (std::holds_alternative<GatherPlan>(plan))
    return IsLarge(io.outputs) || IsLarge(io.inputs.last(1));
  if (IsLarge(io.outputs) || IsLarge(io.inputs)) return true;
  return (std::holds_alternative<MatMulPlan>(plan) || std::holds_alternative<ConvPlan>(plan) ||
          std::holds_alternative<AttentionPlan>(plan) ||
          std::holds_alternative<ReducePlan>(plan)) &&
         WorkOf(plan, io) >= kMinBytesWithoutGil;
}

// The same tensor, at its device buffer's address, where overlaps show.
Tensor AtAddress(Tensor x) {
  x.offset = gpu::Pointer(x).address();
  x.buffer = nullptr;
  return x;
}

// NumPy's casts can fail half way: a string that does not decode, a warning that is an error.
bool CannotFail(DType from, DType to) { return from == to || ConvertsNatively(from, to); }

// The bytes between a record's fields may belong to fields that a view leaves out.
bool HasFields(DType dtype) {
  return dtype.opaque != nullptr && PyDataType_HASFIELDS(DescrOf(dtype));
}

}  // namespace

void CastWithNumPy(const Tensor& src, const Tensor& dst) {
  const auto wrap = [](const Tensor& x) {
    return Steal(PyArray_NewFromDescr(&PyArray_Type, NewReference(DescrOf(x.dtype)), x.rank(),
                                      x.shape.data(), x.strides, HostAddress(x),
                                      NPY_ARRAY_WRITEABLE, nullptr));
  };
  const py::object from = wrap(src);
  const py::object to = wrap(dst);
  if (OrPark([&] { return PyArray_CopyInto(AsArray(to), AsArray(from)); }) < 0)
    throw py::error_already_set();
}

Explanation::Explanation() : outer_(std::exchange(current_explanation, this)) {
  ++live_explanations;
}

Explanation::~Explanation() {
  current_explanation = outer_;
  --live_explanations;
}

Explanation::Pause::Pause() : paused_(std::exchange(current_explanation, nullptr)) {}
Explanation::Pause::~Pause() { current_explanation = paused_; }

Explanation* Explanation::Current() {
  return live_explanations > 0 ? current_explanation : nullptr;
}

Call::~Call() {
  for (PyObject* result : results_.items()) Py_DECREF(result);
  for (const std::span<PyObject*> objects : kept_.items()) {
    for (PyObject* object : objects) Py_XDECREF(object);
  }
}

PyObject* Call::Keep(py::object object) {
  const std::span<PyObject*> slot = arena().New<PyObject*>(1);
  Keep(slot);
  return slot[0] = object.release().ptr();
}

DType Call::OpaqueTypeOf(PyArray_Descr* descr, Name name) {
  RequirePlainData(descr, name);
  const auto bytes = static_cast<int32_t>(PyDataType_ELSIZE(descr));
  for (PyArray_Descr* seen : opaque_types_.items()) {
    if (seen == descr || (PyDataType_ELSIZE(seen) == bytes && seen->type_num == descr->type_num &&
                          PyArray_EquivTypes(seen, descr) != 0)) {
      return {ScalarType::kOpaque, bytes, seen};
    }
  }
  Keep(py::reinterpret_borrow<py::object>(AsHandle(descr)));
  opaque_types_.Append(arena(), descr);
  return {ScalarType::kOpaque, bytes, descr};
}

DType Call::NativeOpaque(DType dtype) {
  return TypeOf(AsDescr(Steal(PyArray_DescrNewByteorder(DescrOf(dtype), NPY_NATIVE))), "dtype");
}

Tensor Call::ViewOf(PyArrayObject* array, Name name) {
  const int rank = PyArray_NDIM(array);
  int64_t* dims = arena().New<int64_t>(2 * static_cast<size_t>(rank)).data();
  for (int i = 0; i < rank; ++i) {
    dims[i] = PyArray_DIM(array, i);
    dims[rank + i] = PyArray_STRIDE(array, i);
  }
  return {PyArray_DATA(array), 0, TypeOf(PyArray_DESCR(array), name), Dims(dims, rank),
          dims + rank};
}

void Call::WriteTo(PyObject* object, const Tensor& view) {
  out_object_ = object;
  out_ = view;
  out_is_pending_ = true;
}

bool Call::CanWriteOutDirectly(DType dtype, InPlace in_place) const {
  const bool on_host = device_ == nullptr;
  if (!IsDense(out_)) return false;
  if (on_host && (out_.dtype != dtype || HasFields(dtype) || (IsNumber(dtype) && !IsAligned(out_))))
    return false;
  const Tensor out = on_host ? out_ : AtAddress(out_);
  const auto disturbs = [&](const Tensor& x) {
    return MayOverlap(x, out) && !(in_place == InPlace::kSafe && IsSameView(x, out));
  };
  for (const Tensors tensors : inputs_.items()) {
    for (const Tensor& x : tensors) {
      if (!CannotFail(x.dtype, dtype) && in_place == InPlace::kUnsafe) return false;
      if (on_host ? disturbs(x) : disturbs(AtAddress(x))) return false;
    }
  }
  return true;
}

Tensor Call::Output(DType dtype, Dims shape, InPlace in_place) {
  if (out_is_pending_) {
    out_is_pending_ = false;
    CheckedBytes(shape, dtype.bytes);
    Require<ValueError>(out_.shape == shape, "out has shape ", out_.shape,
                        " but the result has shape ", shape);
    Require<TypeError>(Native(out_.dtype) == dtype, "out has dtype ", out_.dtype,
                       " but the result has dtype ", dtype);
    if (CanWriteOutDirectly(dtype, in_place)) {
      return out_.View(out_.shape, DenseStrides(arena(), shape, dtype.bytes));
    }
    staged_out_ = &(arena().New<Tensor>(1)[0] = Scratch(dtype, shape));
    return *staged_out_;
  }
  if (device_ != nullptr) {
    const Tensor result = NewOnDevice(dtype, shape, kResult);
    if (Explanation::Current() != nullptr) ZeroOnDevice(result);
    return result;
  }
  // NumPy widens a string of no width, and no kernel writes to it.
  const bool unwritten = Explanation::Current() != nullptr || dtype.bytes == 0;
  py::object array = Steal(unwritten ? NewZeroArray(dtype, shape) : NewArray(dtype, shape));
  results_.Append(arena(), array.ptr());
  // No Python code can reach the array yet, so its own dims are safe to point at.
  PyArrayObject* result = AsArray(array.release());
  return {PyArray_DATA(result), 0, dtype, Dims(PyArray_DIMS(result), shape.rank()),
          PyArray_STRIDES(result)};
}

Tensor Call::Scratch(DType dtype, Dims shape) {
  if (device_ != nullptr) return NewOnDevice(dtype, shape, kScratch);
  PyArrayObject* array = AsArray(Keep(Steal(NewArray(dtype, shape))));
  return {PyArray_DATA(array), 0, dtype, Dims(PyArray_DIMS(array), shape.rank()),
          PyArray_STRIDES(array)};
}

Tensor Call::Literal(DType dtype, Dims shape, const Writer& write) {
  std::byte* items = arena().New<std::byte>(CheckedBytes(shape, dtype.bytes)).data();
  write(items);
  const Tensor host = DenseTensor(arena(), items, dtype, shape);
  return device_ == nullptr ? host : Upload(host, dtype);
}

const std::byte* Call::Peek(const Tensor& x) const {
  if (device_ == nullptr) return HostAddress(x);
  const auto& memory = *static_cast<const gpu::Memory*>(x.buffer);
  return memory.handle == nullptr ? reinterpret_cast<const std::byte*>(memory.address) : nullptr;
}

Context& Call::context() {
  Explanation* explanation = Explanation::Current();
  if (explanation == nullptr) [[likely]] {
    return *this;
  }
  if (!explaining_)
    explaining_ = std::make_unique<ExplainingContext>(*this, device_, explanation->launches);
  return *explaining_;
}

void Call::Launch(const Plan& plan, Tensors inputs, Tensors outputs) {
  const Operands io{inputs, outputs};
  if (device_ != nullptr) return RunOnDevice(plan, io);
  if (std::holds_alternative<CastPlan>(plan)) return CastWithNumPy(inputs[0], outputs[0]);
  const Host::Kernel kernel = Host::Get().Select(plan, io.scalar());
  if (!TakesLong(plan, io)) return kernel.Run(plan, io);
  const WithoutGil released;
  kernel.Run(plan, io);
}

void Call::AddResult(py::object result) {
  results_.Append(arena(), result.ptr());
  result.release();
}

PyObject* Call::Result() {
  if (out_object_ == nullptr) return NewReference(results_.items()[0]);
  if (const Tensor* staged = std::exchange(staged_out_, nullptr)) {
    if (device_ == nullptr && HasFields(out_.dtype)) {
      context().Launch(CastPlan{}, One(*staged), One(out_));
    } else {
      CopyInto(context(), *staged, out_);
    }
  }
  return NewReference(out_object_);
}

PyObject* Call::ResultPair() {
  return Checked(PyTuple_Pack(2, Steal(Result()).ptr(), results_.items().back()));
}

PyObject* Call::Results() {
  const std::span<PyObject*> results = results_.items();
  PyObject* list = Checked(PyList_New(std::ssize(results)));
  for (Py_ssize_t i = 0; i < std::ssize(results); ++i)
    PyList_SET_ITEM(list, i, NewReference(results[i]));
  return list;
}

}  // namespace opkiln
