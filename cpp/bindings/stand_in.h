// What a Program's function gets in place of arrays. A Call that meets one records its launches.
#pragma once

#include <unordered_map>

#include "bindings/device_array.h"
#include "runtime/program.h"

namespace opkiln {

// The Python object behind a Program, from its first stand-in to its last replay.
struct Tape {
  Recording recording;
  bool is_open = true;
  py::list descrs;  // Keeps the recorded tensors' dtypes alive.
  std::unordered_map<const void*, const Value*> frozen_from;  // By the host array's address.
  gpu::Accelerator* device = nullptr;
  std::vector<DeviceArray> inputs;  // These give only shapes and dtypes.
  std::vector<DeviceArray> results;
  std::unique_ptr<Program> program;
  std::vector<Program::Workspace> idle;  // The GIL guards these.
};

// Its buffer is a Value of the tape's, and its device is null for the host.
struct StandIn : DeviceArray {
  py::object tape;
};

inline PyTypeObject* stand_in_type = nullptr;

// Null if the object is something else.
inline StandIn* AsStandIn(PyObject* object) {
  return Py_TYPE(object) == stand_in_type ? py::cast<StandIn*>(py::handle(object)) : nullptr;
}

StandIn NewStandIn(py::handle tape, Value::Kind kind, gpu::Accelerator* device, DType dtype,
                   Dims shape);

}  // namespace opkiln
