// Stand-ins, and the parts of a Call that record.
#include "bindings/stand_in.h"

#include <cstring>

#include "bindings/function.h"
#include "ops/copy.h"
#include "runtime/device_kernels.h"

namespace opkiln {

StandIn NewStandIn(py::handle tape, Value::Kind kind, gpu::Accelerator* device, DType dtype,
                   Dims shape) {
  Tape& owner = tape.cast<Tape&>();
  Value& value = owner.recording.NewValue(kind, CheckedBytes(shape, dtype.bytes));
  const auto descr = py::reinterpret_borrow<py::object>(AsHandle(DescrOf(dtype)));
  if (dtype.opaque != nullptr) owner.descrs.append(descr);
  return {{device, gpu::Buffer(gpu::Buffer(), &value), descr, {shape.begin(), shape.end()}},
          py::reinterpret_borrow<py::object>(tape)};
}

Tensor Call::ViewOf(const StandIn& x, Name name) {
  Require<TypeError>(x.tape.cast<Tape&>().is_open, name,
                     " is a stand-in of a Program that has been recorded");
  Require<TypeError>(tape_ == nullptr || tape_ == x.tape.ptr(), name,
                     " is a stand-in of another Program");
  tape_ = x.tape.ptr();
  return ViewOf(static_cast<const DeviceArray&>(x), name);
}

Tensor Call::NewRecorded(DType dtype, Dims shape, Role role) {
  Require<TypeError>(!out_is_pending_, "out cannot be used with the stand-ins of a Program");
  PyObject* object = Keep(py::cast(NewStandIn(tape_, Value::kTemporary, device_, dtype, shape)));
  if (role == kResult) results_.Append(arena(), NewReference(object));
  return ViewOf(*AsStandIn(object), "the result");
}

Tensor Call::Frozen(const Tensor& x, DType dtype) {
  const Tensor recorded = NewRecorded(dtype, x.shape, kScratch);
  Value& value = ValueOf(recorded);
  value.kind = Value::kConstant;
  value.contents = AllocateOn(device_, value.bytes);
  Tensor copy = recorded;
  copy.buffer = value.contents.get();

  const Explanation::Pause pause;
  Call eager;
  eager.RunOn(device_, "x");
  CopyInto(eager, x, copy);
  if (device_ == nullptr) {  // An array that is used again, unchanged, is held once.
    const Value*& last = py::handle(tape_).cast<Tape&>().frozen_from[HostAddress(x)];
    if (last != nullptr && last->bytes == value.bytes && last->contents != nullptr &&
        std::memcmp(last->contents.get(), copy.buffer, value.bytes) == 0)
      value.contents = last->contents;
    last = &value;
  }
  return recorded;
}

void Call::Record(const Plan& plan, const Operands& io) {
  Tape& tape = py::handle(tape_).cast<Tape&>();
  // Python code has run since the operands were read.
  Require<TypeError>(tape.is_open,
                     "its operands are stand-ins of a Program that has been recorded");
  if (device_ != nullptr) DeviceKernels::Get().Explain(*device_, plan, io);  // It may refuse.
  tape.recording.Append(op, plan, io);
}

void DefineStandIn(py::module_& module) {
  py::class_<StandIn> type(module, "StandIn", py::is_final(),
                           "An array's shape, dtype and device, while a Program is recorded.");
  stand_in_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def_property_readonly("shape", [](const StandIn& x) { return TupleOf(x.dims()); })
      .def_property_readonly("dtype", [](const StandIn& x) { return x.descr; })
      .def_property_readonly("ndim", [](const StandIn& x) { return x.shape.size(); })
      .def_property_readonly(
          "device", [](const StandIn& x) { return DeviceHelper("resolve")(IdOf(x.device)); })
      .def("__repr__",
           [](const StandIn& x) {
             return Join("StandIn(shape=", x.dims(),
                         ", dtype=", py::str(x.descr).cast<std::string>(), ")");
           })
      .def("__getattr__",
           [](py::handle, py::handle name) { ErrorHelper("refuse_stand_in")(name); });
  type.attr("__array_ufunc__") = py::none();
  for (const char* name :
       {"__array__", "__bool__", "__eq__", "__ne__", "__reduce__", "__setattr__"}) {
    type.def(name, [](const py::args&, const py::kwargs&) { ErrorHelper("refuse_stand_in")(); });
  }
  type.attr("__new__") = py::staticmethod(py::cpp_function([](const py::args&, const py::kwargs&) {
    throw py::type_error("only a Program makes stand-ins");
  }));
}

}  // namespace opkiln
