#include "bindings/python.h"

#include <ostream>

namespace opkiln {
namespace {

void Raise(PyObject* type, const std::string& prefix, const char* message) {
  PyErr_Format(type, "%s: %s", prefix.c_str(), message);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Name name) {
  out << name.argument;
  return name.index < 0 ? out : out << '[' << name.index << ']';
}

std::ostream& operator<<(std::ostream& out, Shown shown) {
  return out << ErrorHelper("describe")(shown.object).cast<std::string>();
}

// The modules are held for good: nothing can be imported while Python exits.
py::object Helper(const char* name) {
  static py::handle helpers;
  if (!helpers) helpers = py::module_::import("opkiln._convert").release();
  return helpers.attr(name);
}

py::object ErrorHelper(const char* name) {
  static py::handle helpers;
  if (!helpers) helpers = py::module_::import("opkiln._errors").release();
  return helpers.attr(name);
}

py::object DeviceHelper(const char* name) { return Helper("device_helpers")().attr(name); }

void SetPythonError(const std::string& prefix) try {
  try {
    throw;
  } catch (const py::error_already_set& error) {
    const py::object renamed = ErrorHelper("prefixed")(prefix, error.value());
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(renamed.ptr())), renamed.ptr());
  } catch (const AxisError& error) {
    const py::object raised = ErrorHelper("axis_error")(error.axis, error.rank, prefix);
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(raised.ptr())), raised.ptr());
  } catch (const TypeError& error) {
    Raise(PyExc_TypeError, prefix, error.what());
  } catch (const ValueError& error) {
    Raise(PyExc_ValueError, prefix, error.what());
  } catch (const IndexError& error) {
    Raise(PyExc_IndexError, prefix, error.what());
  } catch (const DeviceError& error) {
    Raise(ErrorHelper("DeviceError").ptr(), prefix, error.what());
  } catch (const std::bad_alloc&) {
    Raise(PyExc_MemoryError, prefix, "out of memory");
  } catch (const MemoryError& error) {
    Raise(PyExc_MemoryError, prefix, error.what());
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::exception& error) {
    Raise(PyExc_SystemError, prefix, error.what());
  }
} catch (py::error_already_set& error) {
  error.restore();
} catch (const abi::__forced_unwind&) {
  while (true) pause();  // The interpreter is ending this daemon thread; see OrPark.
}

}  // namespace opkiln
