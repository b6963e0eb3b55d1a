// Tensors from Python objects, and the dtype that several of them share.
#pragma once

#include <optional>
#include <span>

#include "bindings/call.h"

namespace opkiln {

// An int, float or complex, whose dtype gives way to that of the arrays beside it (NEP 50).
inline bool IsWeakScalar(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyComplex_CheckExact(object);
}

// Whether a weak scalar leaves `dtype` as it is.
inline bool Absorbs(DType dtype, PyObject* scalar) {
  return IsComplex(dtype) || (IsFloat(dtype) && !PyComplex_CheckExact(scalar)) ||
         (IsInteger(dtype) && PyLong_CheckExact(scalar));
}

// The object as a NumPy array, a view wherever that can be. Python values are converted straight to
// `dtype` if it is given; arrays keep theirs.
py::object ToNumPy(PyObject* object, Name name, std::optional<DType> dtype = std::nullopt);

Tensor ToTensor(Call& call, PyObject* object, Name name);

// A weak scalar as a tensor of rank 0.
Tensor ToScalar(Call& call, PyObject* scalar, Name name, DType dtype);

// Handles the `out=` argument, which may be None.
void SetOut(Call& call, PyObject* out);

// How the inputs' dtypes give the result's.
struct Promotion {
  enum Rule : uint8_t { kArithmetic, kConcat, kStack } rule;
  std::optional<DType> requested = std::nullopt;  // Only the joins cast on request.
  const char* requested_by = nullptr;
  size_t first_host_value = SIZE_MAX;  // Inputs from this one on never live on a device.
};

struct Promoted {
  Tensors tensors;
  DType dtype;
};

// Arguments of an arithmetic op, each with its name.
Promoted ToOperands(Call& call, std::span<PyObject* const> objects, const char* const* names,
                    size_t first_host_value = SIZE_MAX);

// The elements of a NumPy array of real numbers.
std::span<const double> ToDoubles(Call& call, const py::object& array);

// A sequence of arrays, or an array to take along its first axis.
Promoted ToTensors(Call& call, PyObject* sequence, const char* name, Promotion promotion);

}  // namespace opkiln
