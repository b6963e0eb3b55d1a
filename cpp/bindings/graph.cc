// Building a graph node by node, with no shapes, and running it. opkiln.onnx builds on this.
#include <pybind11/stl.h>

#include "bindings/allocator.h"
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "bindings/resources.h"
#include "bindings/weights.h"
#include "graph/program.h"
#include "ops/copy.h"

namespace opkiln {
namespace {

// Any thread may let go of it.
std::shared_ptr<PyObject> SharedObject(py::object object) {
  return {object.release().ptr(), [](PyObject* owned) {
            const WithGil held;
            Py_DECREF(owned);
          }};
}

// A NumPy array of numbers is shared if it can be, and must then never change. Anything else
// becomes an object that only foreign nodes can read.
Constant ToConstant(Resources& resources, const py::object& value) {
  if (!PyArray_Check(value.ptr()) || PyDataType_REFCHK(PyArray_DESCR(AsArray(value))) ||
      PyArray_ISSTRING(AsArray(value))) {
    return Constant::Dense(std::make_shared<Storage>(Bytes(SharedObject(value)), 0), kObjectType,
                           {nullptr, 0});
  }
  Call call;
  const Tensor x = call.ViewOf(AsArray(value), "a constant");
  const DType dtype = resources.Intern(call.Native(x.dtype));
  if (!IsReady(x, call.Native(x.dtype))) return Constant::CopyOf(x, dtype);
  return Constant::Dense(std::make_shared<Storage>(Bytes(SharedObject(value), x.buffer), x.bytes()),
                         dtype, x.shape);
}

// An array is a copy. If its values are not known, zeros stand for them.
py::object ToPython(const std::optional<Constant>& constant) {
  if (!constant) return py::none();
  if (constant->storage == nullptr) {
    return py::module_::import("numpy").attr("broadcast_to")(
        Steal(NewZeroArray(constant->dtype, {nullptr, 0})), TupleOf(constant->dims()));
  }
  const Bytes data = constant->storage->OnHost();
  if (constant->dtype == kObjectType)
    return py::reinterpret_borrow<py::object>(
        static_cast<PyObject*>(const_cast<void*>(data.get())));
  Call call;
  CopyOf(call, constant->At(data.get()), constant->dtype);
  return Steal(call.Result());
}

Attr ToPlainAttr(Call& call, py::handle value) {
  if (value.is_none()) return std::monostate();
  if (PyLong_Check(value.ptr())) return value.cast<int64_t>();
  if (PyFloat_Check(value.ptr())) return value.cast<double>();
  if (PyArray_DescrCheck(value.ptr())) return call.TypeOf(AsDescr(value), "dtype");
  if (PyArray_Check(value.ptr())) return ToDoubles(call, py::reinterpret_borrow<py::object>(value));
  return Dims(ToInts(call, value.ptr(), "an attribute", kMaxItems));
}

class PyGraph {
 public:
  ValueId AddInput(bool is_setting) {
    return graph_.inputs.emplace_back(GraphInput{graph_.NewValue(), is_setting}).value;
  }
  ValueId AddConstant(const py::object& value) {
    return graph_.NewValue(ToConstant(resources, value));
  }
  ValueId AddStored(const StoredBytes& data, py::handle descr, const std::vector<int64_t>& shape) {
    Call call;
    const DType dtype = resources.Intern(std::get<DType>(ToPlainAttr(call, descr)));
    Require<ValueError>(CheckedBytes(std::span(shape), dtype.bytes) == data.storage->size(),
                        "the shape does not fit the bytes");
    return graph_.NewValue(Constant::Dense(data.storage, dtype, std::span(shape)));
  }

  // `op` is a name in the op table, a function from a list of values to another, a pair of graphs
  // for an If, or a function that traces an op with the number of the inputs that it traces.
  std::vector<ValueId> AddNode(const py::object& op, std::vector<ValueId> inputs, int output_count,
                               const py::list& attrs, std::string label,
                               std::pair<int64_t, int64_t> typed_inputs, bool keeps_shape) {
    Call call;
    std::vector<Attr> plain;
    for (const py::handle attr : attrs) {
      if (auto* dtype = std::get_if<DType>(&plain.emplace_back(ToPlainAttr(call, attr))))
        *dtype = resources.Intern(*dtype);
    }
    Node node;
    if (py::isinstance<py::str>(op)) {
      node.op = &FindOp(op.cast<std::string>());
    } else if (py::isinstance<py::tuple>(op)) {
      const auto [first, second] = op.cast<std::pair<py::object, py::object>>();
      node.choose = py::isinstance<PyGraph>(first) ? Branching(first, second)
                                                   : Tracing(first, second.cast<size_t>());
    } else {
      node.foreign = Foreign(op);
    }
    node.inputs = std::move(inputs);
    for (int i = 0; i < output_count; ++i) node.outputs.push_back(graph_.NewValue());
    node.attrs = OwnedAttrs(plain);
    node.label = std::move(label);
    node.typed_inputs = {typed_inputs.first, typed_inputs.second};
    node.keeps_shape = keeps_shape;
    return graph_.nodes.emplace_back(std::move(node)).outputs;
  }

  void Finish(std::vector<ValueId> outputs, const std::set<ValueId>& needed, py::handle device,
              int precision) {
    for (Node& node : graph_.nodes)
      node.needs_values =
          std::ranges::any_of(node.outputs, [&](ValueId v) { return needed.contains(v); });
    graph_.outputs = std::move(outputs);
    graph_.keeps_eager_bits = false;
    graph_.precision = static_cast<Precision>(precision);
    program = std::make_unique<Program>(std::exchange(graph_, {}), ToDevice(device.ptr()));
  }

  Resources resources;
  std::unique_ptr<Program> program;

  // The rewritten graph of a Python object, which owns its foreign nodes and its dtypes.
  static std::shared_ptr<const Graph> Callee(const std::shared_ptr<PyObject>& object,
                                             PyGraph& graph, Budget& budget) {
    const auto held =
        std::make_shared<std::pair<std::shared_ptr<PyObject>, std::shared_ptr<const Graph>>>(
            object, graph.program->Rewritten(budget));
    return {held, held->second.get()};
  }

 private:
  // The last input is the condition.
  static Chooser Branching(const py::object& if_true, const py::object& if_false) {
    return [objects = std::array{SharedObject(if_false), SharedObject(if_true)},
            graphs = std::array{if_false.cast<PyGraph*>(), if_true.cast<PyGraph*>()}](
               std::span<const std::optional<Constant>> inputs, Budget& budget) {
      const Constant condition = inputs.back().value_or(Constant());
      Require<ValueError>(condition.dims().Product() == 1 && condition.storage != nullptr &&
                              condition.dtype.scalar == ScalarType::kBool,
                          "the condition has shape ", condition.dims(), " and dtype ",
                          condition.dtype, "; it must be one bool");
      const size_t taken = condition.ToDoubles()[0] != 0 ? 1 : 0;
      return Callee(objects[taken], *graphs[taken], budget);
    };
  }

  // The function gets a (shape, dtype) for each traced input, and then the settings. It returns a
  // Tape with a graph.
  static Chooser Tracing(const py::object& function, size_t traced_count) {
    return [held = SharedObject(function), traced_count](
               std::span<const std::optional<Constant>> inputs, Budget& budget) {
      budget.SpendAny();
      const WithGil gil;
      const Explanation::Pause pause;
      py::list values;
      for (const std::optional<Constant>& x : inputs) {
        if (!x || values.size() >= traced_count) {
          values.append(ToPython(x));
          continue;
        }
        Require<TypeError>(x->dtype != kObjectType, "an input is not a tensor of numbers");
        values.append(py::make_tuple(TupleOf(x->dims()), AsHandle(DescrOf(x->dtype))));
      }
      return OrPark([&] { return py::handle(held.get())(values); }).cast<Tape&>().graph;
    };
  }

  ForeignFunction Foreign(const py::object& function) {
    return [this, held = SharedObject(function)](std::span<const std::optional<Constant>> inputs) {
      const WithGil gil;
      const Explanation::Pause pause;
      py::list values;
      for (const std::optional<Constant>& input : inputs) values.append(ToPython(input));
      std::vector<Constant> results;
      for (const py::handle result : OrPark([&] { return py::handle(held.get())(values); }))
        results.push_back(ToConstant(resources, py::reinterpret_borrow<py::object>(result)));
      return results;
    };
  }

  Graph graph_;
};

// (graph, inputs, budget). Plans for inputs like these, whose memory it does not read, unless that
// is more work than the budget allows.
PyObject* CallPlanAhead(Call& call, PyArguments args) {
  auto& graph = py::cast<PyGraph&>(args[0]);
  std::vector<Tensor> inputs;
  for (PyObject* example : ToItems(call, args[1], "inputs", "arrays")) {
    Tensor& x = inputs.emplace_back(ToTensor(call, example, "inputs"));
    x.dtype = graph.resources.Intern(x.dtype);
  }
  const Budget budget(py::cast<double>(args[2]));
  try {
    const WithoutGil released;
    graph.program->Plan(inputs, budget);
  } catch (const Budget::Exceeded&) {
    Py_RETURN_FALSE;
  }
  Py_RETURN_TRUE;
}

// (graph, inputs). A setting is a NumPy array, and the others are on the graph's device.
template <auto kRun>
PyObject* CallGraph(Call& call, PyArguments args) {
  auto& graph = py::cast<PyGraph&>(args[0]);
  Program& program = *graph.program;
  const std::span<PyObject*> objects = ToItems(call, args[1], "inputs", "arrays");
  Require<TypeError>(objects.size() == program.inputs().size(), "takes ", program.inputs().size(),
                     " inputs, not ", objects.size());
  call.RunOn(program.device(), "the model");
  Call on_host;
  const std::span<Tensor> inputs = call.arena().New<Tensor>(objects.size());
  for (int64_t i = 0; i < std::ssize(objects); ++i) {
    Call& reader = program.inputs()[i].is_setting ? on_host : call;
    std::optional<Explanation::Pause> pause;  // A setting's values are needed.
    if (&reader == &on_host) pause.emplace();
    inputs[i] = ToScheduleInput(reader, ToTensor(reader, objects[i], {"inputs", i}));
    inputs[i].dtype = graph.resources.Intern(inputs[i].dtype);
  }
  std::shared_ptr<const Schedule> schedule = program.Find(inputs);
  if (schedule == nullptr) {
    const WithoutGil released;
    schedule = program.Plan(inputs);
  }
  return kRun(call, *schedule, graph.resources, inputs);
}

// (graph, inputs), where an input is a stand-in and no setting is. Adds a call to their trace.
PyObject* CallTraceGraph(Call& call, PyArguments args) {
  auto& graph = py::cast<PyGraph&>(args[0]);
  const std::span<PyObject*> objects = ToItems(call, args[1], "inputs", "arrays");
  std::vector<Tensor> inputs(objects.size());
  for (const bool is_traced : {true, false}) {
    for (int64_t i = 0; i < std::ssize(objects); ++i) {
      if ((AsStandIn(objects[i]) != nullptr) != is_traced) continue;
      if (is_traced) {
        inputs[i] = ToTensor(call, objects[i], {"inputs", i});
      } else {
        const Tensor x =
            call.ViewOf(AsArray(call.Keep(ToNumPy(objects[i], {"inputs", i}))), {"inputs", i});
        inputs[i] = call.Frozen(x, call.Native(x.dtype));
      }
    }
  }
  Budget budget;
  const py::object object = py::reinterpret_borrow<py::object>(args[0]);
  call.RecordCall(PyGraph::Callee(SharedObject(object), graph, budget), inputs);
  return call.Results();
}

}  // namespace

void DefineGraph(py::module_& module) {
  py::class_<PyGraph>(module, "Graph")
      .def(py::init())
      .def("add_input", &PyGraph::AddInput)
      .def("add_constant", &PyGraph::AddConstant)
      .def("add_stored", &PyGraph::AddStored)
      .def("add_node", &PyGraph::AddNode)
      .def("finish", &PyGraph::Finish)
      .def("plan_count", [](PyGraph& graph) { return graph.program->plan_count(); });
  DefineFunction<CallTraceGraph, 2>(module, "trace_graph", "Program");
  DefineFunction<CallPlanAhead, 3>(module, "plan_ahead", "Program");
  DefineFunction<CallGraph<RunSchedule>, 2>(module, "run_graph", "Program");
  DefineFunction<CallGraph<ProfileSchedule>, 2>(module, "profile_graph", "Program");
}

}  // namespace opkiln
