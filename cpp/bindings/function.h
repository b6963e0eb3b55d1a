// Puts ops in the module.
#pragma once

#include "bindings/call.h"

namespace opkiln {

using Arguments = PyObject* const*;

// Defines `name(*arguments)`, which returns the new reference that kBody does. It takes exactly
// kCount arguments, by position, which the wrappers in python/opkiln supply.
//
// pybind11's own dispatcher would be a third of a small call's time.
template <PyObject* (*kBody)(Call&, Arguments), int kCount>
void DefineOp(py::module_& module, const char* name, const char* public_name = nullptr) {
  static PyMethodDef definition;
  static const char* blamed;
  constexpr auto kEntry = +[](PyObject*, Arguments arguments, Py_ssize_t count) -> PyObject* {
    try {
      Require<TypeError>(count == kCount, "takes ", kCount, " arguments, not ", count);
      Call call;
      call.op = blamed;
      return kBody(call, arguments);
    } catch (...) {
      SetPythonError(blamed);
      return nullptr;
    }
  };
  blamed = public_name != nullptr ? public_name : name;
  definition = {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kEntry)),
                METH_FASTCALL, nullptr};
  module.add_object(
      name, Steal(PyCFunction_NewEx(&definition, module.ptr(), module.attr("__name__").ptr())));
}

void DefineDevices(py::module_& module);
void DefineDeviceArray(py::module_& module);
void DefineStandIn(py::module_& module);
void DefineProgram(py::module_& module);
void DefineArrayOps(py::module_& module);
void DefineLayoutOps(py::module_& module);
void DefineElementwiseOps(py::module_& module);
void DefineWindowOps(py::module_& module);

}  // namespace opkiln
