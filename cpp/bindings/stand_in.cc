// Stand-ins, and the parts of a Call that trace.
#include "bindings/stand_in.h"

#include "bindings/function.h"
#include "bindings/resources.h"

namespace opkiln {

Resources& Tape::resources() const { return shared.cast<Resources&>(); }

Tape& Call::OpenTape() const {
  Tape& tape = py::handle(tape_).cast<Tape&>();
  // Python code may have run since the operands were read.
  Require<TypeError>(tape.is_open,
                     "its operands are stand-ins of a Program that has been recorded");
  return tape;
}

bool Call::takes_host_constants() const { return tape_ != nullptr && OpenTape().is_compiled; }

Tensor Call::ViewOf(const StandIn& x, Name name) {
  Require<TypeError>(x.tape.cast<Tape&>().is_open, name,
                     " is a stand-in of a Program that has been recorded");
  Require<TypeError>(tape_ == nullptr || tape_ == x.tape.ptr(), name,
                     " is a stand-in of another Program");
  tape_ = x.tape.ptr();
  RunOn(x.device, name);
  Tensor view = x.tensor;
  if (view.dtype.opaque != nullptr) view.dtype = TypeOf(DescrOf(view.dtype), name);
  return view;
}

Tensor Call::Frozen(const Tensor& on_host, DType dtype) {
  Resources& resources = OpenTape().resources();
  Constant constant;
  {
    std::optional<WithoutGil> released;
    if (on_host.bytes() >= kMinBytesWithoutGil) released.emplace();
    constant = resources.weights.Intern(on_host, dtype);
  }
  constant.dtype = resources.Intern(dtype);
  const Exclusive alone;
  Tape& tape = OpenTape();
  if (tape.is_compiled) tape.constants.push_back(constant.storage);
  return tape.tracer->AddConstant(constant);
}

std::vector<Tensor> Call::AddNode(const OpDef& op, Arguments args) {
  Require<TypeError>(out_object_ == nullptr, "out cannot be used with the stand-ins of a Program");
  const Exclusive alone;
  const Tape& tape = OpenTape();
  const std::span<Tensor> inputs = arena().Copy(args.inputs);
  for (Tensor& x : inputs) x.dtype = tape.resources().Intern(x.dtype);
  args.inputs = inputs;
  args.dtype = tape.resources().Intern(args.dtype);
  return tape.tracer->AddNode(op, args, device_);
}

size_t Call::Record(const OpDef& op, const Arguments& args) {
  const std::vector<Tensor> results = AddNode(op, args);
  for (const Tensor& result : results)
    AddResult(py::cast(StandIn{result, device_, py::reinterpret_borrow<py::object>(tape_)}));
  return results.size();
}

void Call::RecordCall(std::shared_ptr<const Graph> callee, Tensors inputs) {
  const Exclusive alone;
  for (const Tensor& result : OpenTape().tracer->AddCall(std::move(callee), inputs))
    AddResult(py::cast(StandIn{result, device_, py::reinterpret_borrow<py::object>(tape_)}));
}

void DefineStandIn(py::module_& module) {
  py::class_<StandIn> type(module, "StandIn", py::is_final(),
                           "An array's shape, dtype and device, while a function is traced.");
  stand_in_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def_property_readonly("shape", [](const StandIn& x) { return TupleOf(x.tensor.shape); })
      .def_property_readonly(
          "dtype",
          [](const StandIn& x) {
            return py::reinterpret_borrow<py::object>(AsHandle(DescrOf(x.tensor.dtype)));
          })
      .def_property_readonly("size", [](const StandIn& x) { return x.tensor.size(); })
      .def_property_readonly("ndim", [](const StandIn& x) { return x.tensor.rank(); })
      .def_property_readonly(
          "device", [](const StandIn& x) { return DeviceHelper("resolve")(IdOf(x.device)); })
      .def("__repr__",
           [](const StandIn& x) {
             return Join("StandIn(shape=", x.tensor.shape, ", dtype=", x.tensor.dtype, ")");
           })
      .def("__getattr__",
           [](py::handle, py::handle name) { ErrorHelper("refuse_stand_in")(name); });
  type.attr("__array_ufunc__") = py::none();
  for (const char* name : {"__array__", "__bool__", "__reduce__", "__setattr__"}) {
    type.def(name, [](const py::args&, const py::kwargs&) { ErrorHelper("refuse_stand_in")(); });
  }
  type.attr("__new__") = py::staticmethod(py::cpp_function([](const py::args&, const py::kwargs&) {
    throw py::type_error("only a Program or a compiled function makes stand-ins");
  }));
}

}  // namespace opkiln
