// What Python's programs and models share: their memory, and how a schedule is run for a call.
#pragma once

#include "bindings/call.h"
#include "graph/schedule.h"

namespace opkiln {

// All the graphs of one program, compiled function or model use one of these.
struct Resources {
  // Equal dtypes give equal DTypes, which last as long as this does.
  DType Intern(DType dtype);

  Precision precision = Precision::kDefault;
  py::list descrs;
  WeightStore weights;
  WorkspacePool workspaces;
};

// `x` as a schedule takes it: dense, aligned and in native byte order.
Tensor ToScheduleInput(Call& call, const Tensor& x);

// These return new references: a list of the results, and one of (op, kernel, shape, seconds).
PyObject* RunSchedule(Call& call, const Schedule& schedule, Resources& resources, Tensors inputs);
PyObject* ProfileSchedule(Call& call, const Schedule& schedule, Resources& resources,
                          Tensors inputs);

}  // namespace opkiln
