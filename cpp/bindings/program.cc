// What opkiln._program builds on.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "bindings/stand_in.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

DeviceArray Described(const Tensor& x, DType dtype) {
  return {nullptr,
          nullptr,
          py::reinterpret_borrow<py::object>(AsHandle(DescrOf(dtype))),
          {x.shape.begin(), x.shape.end()}};
}

Tensor ToInput(Call& call, PyObject* object, Name name) {
  Require<TypeError>(AsStandIn(object) == nullptr, name,
                     " is a stand-in; a Program cannot be used inside another");
  return ToTensor(call, object, name);
}

// (tape, examples). Returns a stand-in for each.
PyObject* CallStandIns(Call& call, Arguments args) {
  Tape& tape = py::cast<Tape&>(args[0]);
  py::list stand_ins;
  for (PyObject* example : ToItems(call, args[1], "example_inputs", "arrays")) {
    const int64_t index = std::ssize(tape.inputs);
    const Tensor x = ToInput(call, example, {"example_inputs", index});
    const DType dtype = call.Native(x.dtype);
    StandIn stand_in = NewStandIn(args[0], Value::kInput, call.device(), dtype, x.shape);
    static_cast<Value&>(*stand_in.buffer).place = index;
    stand_ins.append(std::move(stand_in));
    tape.inputs.push_back(Described(x, dtype));
  }
  tape.device = call.device();
  return stand_ins.release().ptr();
}

void CastWithGil(const Tensor& src, const Tensor& dst) {
  const WithGil held;
  CastWithNumPy(src, dst);
}

// (tape, results)
PyObject* CallCompile(Call& call, Arguments args) {
  Tape& tape = py::cast<Tape&>(args[0]);
  call.RecordOn(args[0]);
  call.op = "copy";
  if (!tape.inputs.empty()) call.RunOn(tape.device, {"example_inputs", 0});
  for (PyObject* result : ToItems(call, args[1], "results", "arrays")) {
    const int64_t index = std::ssize(tape.results);
    Tensor x = ToTensor(call, result, {"fn's results", index});
    if (AsStandIn(result) == nullptr) x = call.Frozen(x, call.Native(x.dtype));
    if (ValueOf(x).kind != Value::kTemporary) x = CopyOf(call, x, x.dtype);
    ValueOf(x).kind = Value::kResult;
    ValueOf(x).place = index;
    tape.results.push_back(Described(x, x.dtype));
  }
  tape.is_open = false;
  tape.device = call.device();
  tape.program = std::make_unique<Program>(tape.recording, tape.device, CastWithGil);
  Py_RETURN_NONE;
}

Tensors ReadInputs(Call& call, const Tape& tape, PyObject* given) {
  const std::span<PyObject*> objects = ToItems(call, given, "inputs", "arrays");
  Require<TypeError>(objects.size() == tape.inputs.size(), "takes ", tape.inputs.size(),
                     " inputs, not ", objects.size());
  call.RunOn(tape.device, "the program");
  const std::span<Tensor> inputs = call.arena().New<Tensor>(objects.size());
  for (int64_t i = 0; i < std::ssize(objects); ++i) {
    const Name name("inputs", i);
    const Tensor x = ToInput(call, objects[i], name);
    const DType dtype = call.TypeOf(AsDescr(tape.inputs[i].descr), name);
    Require<ValueError>(x.shape == tape.inputs[i].dims() && call.Native(x.dtype) == dtype, name,
                        " has shape ", x.shape, " and dtype ", x.dtype,
                        ", but the program was recorded for ", tape.inputs[i].dims(), " and ",
                        dtype);
    inputs[i] = x.dtype == dtype && !IsNumber(dtype) && IsDense(x) ? x : Dense(call, x, dtype);
  }
  return inputs;
}

// Leaves the results in the call.
void Replay(Call& call, Tape& tape, PyObject* given, std::span<double> seconds) {
  const Program& program = *tape.program;
  const Tensors inputs = ReadInputs(call, tape, given);
  const std::span<Tensor> results = call.arena().New<Tensor>(tape.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = call.Output(call.TypeOf(AsDescr(tape.results[i].descr), "the result"),
                             tape.results[i].dims(), InPlace::kUnsafe);
  }
  if (Explanation* explanation = Explanation::Current()) {
    for (const Program::Kernel& kernel : program.kernels())
      explanation->launches.push_back(kernel.explanation);
    return;
  }
  if (tape.idle.empty()) tape.idle.push_back(program.NewWorkspace());
  Program::Workspace workspace = std::move(tape.idle.back());
  tape.idle.pop_back();
  {
    std::optional<WithoutGil> released;
    if (tape.device != nullptr || program.bytes_moved() >= kMinBytesWithoutGil) released.emplace();
    program.Replay(workspace, inputs, results, seconds);
  }
  tape.idle.push_back(std::move(workspace));
}

// (tape, inputs). Returns a list of the results.
PyObject* CallReplay(Call& call, Arguments args) {
  Replay(call, py::cast<Tape&>(args[0]), args[1], {});
  return call.Results();
}

// (tape, inputs). Returns (op, kernel, shape, seconds) for each step.
PyObject* CallProfile(Call& call, Arguments args) {
  Tape& tape = py::cast<Tape&>(args[0]);
  const Program& program = *tape.program;
  std::vector<double> seconds(program.steps().size());
  Replay(call, tape, args[1], seconds);
  py::list steps;
  for (size_t i = 0; i < seconds.size(); ++i) {
    const Step& step = program.steps()[i];
    steps.append(py::make_tuple(step.op, program.kernels()[i].name, TupleOf(step.outputs[0].shape),
                                seconds[i]));
  }
  return steps.release().ptr();
}

}  // namespace

void DefineProgram(py::module_& module) {
  py::class_<Tape>(module, "Tape").def(py::init()).def("close", [](Tape& tape) {
    tape.is_open = false;
  });
  DefineOp<CallStandIns, 2>(module, "stand_ins", "Program");
  DefineOp<CallCompile, 2>(module, "compile", "Program");
  DefineOp<CallReplay, 2>(module, "replay", "Program");
  DefineOp<CallProfile, 2>(module, "profile", "Program");
  module.def("unexplained", [](const py::function& call) {
    const Explanation::Pause pause;
    return call();
  });
}

}  // namespace opkiln
