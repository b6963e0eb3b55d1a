// Python, NumPy and pybind11, and the error handling that goes with them.
#pragma once

#include <pybind11/critical_section.h>
#include <pybind11/pybind11.h>

// The bindings are one translation unit, so they share NumPy's static table of functions.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <cxxabi.h>
#include <numpy/arrayobject.h>
#include <unistd.h>

#include <cstdint>
#include <iosfwd>
#include <string>

#include "core/errors.h"

namespace opkiln {

namespace py = pybind11;

static_assert(std::is_same_v<npy_intp, int64_t>);

// Passes on the result of a C API call, or throws the error that it set.
template <typename T>
T* Checked(T* result) {
  if (result == nullptr) [[unlikely]] {
    throw py::error_already_set();
  }
  return result;
}

template <typename T>
py::object Steal(T* result) {
  return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(Checked(result)));
}

template <typename T>
T* NewReference(T* object) {
  Py_INCREF(object);
  return object;
}

inline PyArrayObject* AsArray(py::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}
inline PyArray_Descr* AsDescr(py::handle object) {
  return reinterpret_cast<PyArray_Descr*>(object.ptr());
}
inline py::handle AsHandle(PyArray_Descr* descr) { return reinterpret_cast<PyObject*>(descr); }

// An argument, or an item of one, as a message names it: "x", "arrays[3]".
struct Name {
  Name(const char* argument, int64_t index = -1) : argument(argument), index(index) {}  // NOLINT
  const char* argument;
  int64_t index;
};
std::ostream& operator<<(std::ostream& out, Name name);

// Prints an object's repr, shortened, and its type.
struct Shown {
  py::handle object;
};
std::ostream& operator<<(std::ostream& out, Shown shown);

// Turns the C++ exception that is being handled into Python's current error. One that is about
// bad input gets `prefix` in front of its message.
void SetPythonError(const std::string& prefix);

// Returns body(), which may take the GIL. At exit, Python before 3.14 ends a daemon thread there by
// unwinding it, which would release objects without the GIL. Park it instead, as later versions do.
template <typename Body>
auto OrPark(Body body) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    OrPark([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

class WithGil {
 public:
  WithGil() : state_(OrPark(PyGILState_Ensure)) {}
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Guards what the bindings share between threads. It is the GIL where there is one, and like that
// it lapses while the thread waits or runs Python.
class Exclusive {
  [[maybe_unused]] py::scoped_critical_section section_{reinterpret_cast<PyObject*>(&PyArray_Type)};
};

// A list or a tuple, as one whose items no other thread can change meanwhile.
inline py::object Steady(PyObject* sequence) {
#ifdef Py_GIL_DISABLED
  if (PyList_Check(sequence)) return Steal(PyList_AsTuple(sequence));
#endif
  return py::reinterpret_borrow<py::object>(sequence);
}

// Returns convert(), and names the argument in any error that NumPy raises meanwhile.
template <typename Convert>
auto Blaming(Name name, Convert convert) {
  try {
    return OrPark(convert);
  } catch (const py::error_already_set&) {
    SetPythonError(Join(name));
    throw py::error_already_set();
  }
}

// A function of opkiln._convert, which holds the conversions too rare to be worth C++.
py::object Helper(const char* name);
py::object ErrorHelper(const char* name);   // Likewise, of opkiln._errors.
py::object DeviceHelper(const char* name);  // And of opkiln._devices.

}  // namespace opkiln
