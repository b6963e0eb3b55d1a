// Tracing a function, and running the trace. opkiln._program builds on this.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "bindings/resources.h"
#include "graph/rewrite.h"

namespace opkiln {
namespace {

Tensor ToInput(Call& call, PyObject* object, Name name) {
  Require<TypeError>(AsStandIn(object) == nullptr, name,
                     " is a stand-in; a Program cannot be used inside another");
  return ToTensor(call, object, name);
}

// (tape, examples). Returns a stand-in for each.
PyObject* CallStandIns(Call& call, PyArguments args) {
  Tape& tape = py::cast<Tape&>(args[0]);
  py::list stand_ins;
  for (PyObject* example : ToItems(call, args[1], "example_inputs", "arrays")) {
    const Tensor x = ToInput(call, example, {"example_inputs", std::ssize(tape.tracer->inputs())});
    const Tensor input =
        tape.tracer->AddInput(tape.resources().Intern(call.Native(x.dtype)), x.shape);
    stand_ins.append(StandIn{input, call.device(), py::reinterpret_borrow<py::object>(args[0])});
  }
  tape.device = call.device();
  return stand_ins.release().ptr();
}

// The arguments are (tape, results).
Graph FinishedGraph(Call& call, PyArguments args) {
  Tape& tape = py::cast<Tape&>(args[0]);
  call.RecordOn(args[0]);
  if (!tape.tracer->inputs().empty()) call.RunOn(tape.device, {"example_inputs", 0});
  std::vector<Tensor> outputs;
  for (PyObject* result : ToItems(call, args[1], "results", "arrays"))
    outputs.push_back(ToTraced(call, result, {"fn's results", std::ssize(outputs)}));
  tape.is_open = false;
  tape.device = call.device();
  Graph graph = tape.tracer->Finish(outputs);
  graph.precision = tape.resources().precision;
  return graph;
}

PyObject* CallFinishGraph(Call& call, PyArguments args) {
  Budget unlimited;
  py::cast<Tape&>(args[0]).graph =
      std::make_shared<const Graph>(Rewrite(FinishedGraph(call, args), unlimited));
  Py_RETURN_NONE;
}

PyObject* CallFinishTrace(Call& call, PyArguments args) {
  Tape& tape = py::cast<Tape&>(args[0]);
  Graph graph = FinishedGraph(call, args);
  {
    const WithoutGil released;
    Budget unlimited;
    tape.schedule = std::make_unique<Schedule>(Rewrite(std::move(graph), unlimited),
                                               tape.tracer->inputs(), tape.device, unlimited);
    if (!tape.is_compiled) tape.schedule->ForgetSources();
  }
  Py_RETURN_NONE;
}

Tensors ReadInputs(Call& call, const Tape& tape, PyObject* given) {
  const Tensors examples = tape.tracer->inputs();
  const std::span<PyObject*> objects = ToItems(call, given, "inputs", "arrays");
  Require<TypeError>(objects.size() == examples.size(), "takes ", examples.size(), " inputs, not ",
                     objects.size());
  call.RunOn(tape.device, "the program");
  const std::span<Tensor> inputs = call.arena().New<Tensor>(objects.size());
  for (int64_t i = 0; i < std::ssize(objects); ++i) {
    const Name name("inputs", i);
    const Tensor x = ToInput(call, objects[i], name);
    const DType dtype = call.TypeOf(DescrOf(examples[i].dtype), name);
    Require<ValueError>(x.shape == examples[i].shape && call.Native(x.dtype) == dtype, name,
                        " has shape ", x.shape, " and dtype ", x.dtype,
                        ", but the program was recorded for ", examples[i].shape, " and ", dtype);
    inputs[i] = ToScheduleInput(call, x);
  }
  return inputs;
}

// (tape, inputs)
template <auto kRun>
PyObject* CallTape(Call& call, PyArguments args) {
  const Tape& tape = py::cast<Tape&>(args[0]);
  return kRun(call, *tape.schedule, tape.resources(), ReadInputs(call, tape, args[1]));
}

}  // namespace

void DefineProgram(py::module_& module) {
  py::class_<Tape>(module, "Tape")
      .def(py::init([](py::object resources, bool is_compiled) {
        return Tape{.shared = std::move(resources), .is_compiled = is_compiled};
      }))
      .def("close", [](Tape& tape) { tape.is_open = false; });
  DefineFunction<CallStandIns, 2>(module, "stand_ins", "Program");
  DefineFunction<CallFinishGraph, 2>(module, "finish_graph", "Program");
  DefineFunction<CallFinishTrace, 2>(module, "finish_trace", "Program");
  DefineFunction<CallTape<RunSchedule>, 2>(module, "replay", "Program");
  DefineFunction<CallTape<ProfileSchedule>, 2>(module, "profile", "Program");
  module.def("unexplained", [](const py::function& call) {
    const Explanation::Pause pause;
    return call();
  });
}

}  // namespace opkiln
