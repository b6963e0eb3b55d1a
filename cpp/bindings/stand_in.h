// What a traced function gets in place of arrays. A Call that meets one adds its op to a graph.
#pragma once

#include "bindings/device_array.h"
#include "graph/schedule.h"
#include "graph/tracer.h"

namespace opkiln {

struct Resources;

// The Python object behind one trace of a function, from its first stand-in to its last run.
struct Tape {
  Resources& resources() const;

  py::object shared;  // Its Resources.
  // A compiled function's traces share their constants, which follow its arguments to any device.
  bool is_compiled = false;
  bool is_open = true;
  gpu::Accelerator* device = nullptr;
  std::unique_ptr<Tracer> tracer = std::make_unique<Tracer>();
  std::unique_ptr<Schedule> schedule = nullptr;
  std::shared_ptr<const Graph> graph = nullptr;  // In place of that, for a traced op of a model.
  std::vector<std::shared_ptr<Storage>> constants = {};  // A compiled function's, for later traces.
};

struct StandIn {
  Tensor tensor;             // The tracer's.
  gpu::Accelerator* device;  // Null for the host.
  py::object tape;
};

inline PyTypeObject* stand_in_type = nullptr;

// Null if the object is something else.
inline StandIn* AsStandIn(PyObject* object) {
  return Py_TYPE(object) == stand_in_type ? py::cast<StandIn*>(py::handle(object)) : nullptr;
}

// An array that is not in the host's memory, or a stand-in for any.
inline bool IsElsewhere(PyObject* object) {
  return Py_TYPE(object) == device_array_type || Py_TYPE(object) == stand_in_type;
}

}  // namespace opkiln
