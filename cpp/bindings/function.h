// Puts functions in the module. They take a fixed number of arguments, by position, which the
// wrappers in python/opkiln supply. pybind11's own dispatcher would be a third of a small call's
// time.
#pragma once

#include "bindings/call.h"

namespace opkiln {

using PyArguments = PyObject* const*;

// Returns the new reference that body(call) does, or sets Python's error, with `blamed` in front.
template <typename Body>
PyObject* Guarded(const char* blamed, int64_t wanted, int64_t count, Body body) {
  try {
    Require<TypeError>(count == wanted, "takes ", wanted, " arguments, not ", count);
    Call call;
    return body(call);
  } catch (...) {
    SetPythonError(blamed);
    return nullptr;
  }
}

// `method` must last. `entry` gets `self` first.
inline void AddFunction(py::module_& module, PyMethodDef& method, const char* name,
                        PyObject* (*entry)(PyObject*, PyArguments, Py_ssize_t), py::handle self) {
  method = {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)), METH_FASTCALL,
            nullptr};
  module.add_object(name,
                    Steal(PyCFunction_NewEx(&method, self.ptr(), module.attr("__name__").ptr())));
}

// For a function that is not in the op table.
template <PyObject* (*kBody)(Call&, PyArguments), int kCount>
void DefineFunction(py::module_& module, const char* name, const char* public_name = nullptr) {
  static PyMethodDef method;
  static const char* blamed;
  blamed = public_name != nullptr ? public_name : name;
  const auto entry = [](PyObject*, PyArguments args, Py_ssize_t count) {
    return Guarded(blamed, kCount, count, [&](Call& call) { return kBody(call, args); });
  };
  AddFunction(module, method, name, entry, module);
}

void DefineDevices(py::module_& module);
void DefineDeviceArray(py::module_& module);
void DefineStandIn(py::module_& module);
void DefineResources(py::module_& module);
void DefineProgram(py::module_& module);
void DefineProtobuf(py::module_& module);
void DefineWeights(py::module_& module);
void DefineGraph(py::module_& module);
void DefineOps(py::module_& module);
void DefineCreationOps(py::module_& module);
void DefineViews(py::module_& module);

}  // namespace opkiln
