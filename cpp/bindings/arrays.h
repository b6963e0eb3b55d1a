// Tensors from Python objects, and the dtype that several of them share.
#pragma once

#include <optional>
#include <span>

#include "bindings/call.h"
#include "ops/op.h"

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

// The result lives as long as the call.
const Tensor& ToTensor(Call& call, PyObject* object, Name name);

// A weak scalar as a tensor of rank 0.
Tensor ToScalar(Call& call, PyObject* scalar, Name name, DType dtype);

// Handles the `out=` argument, which may be None.
void SetOut(Call& call, PyObject* out);

// What an op asks of the arrays that it promotes together.
struct Operation {
  Promotion rule;
  bool embeds_scalars = false;  // On a device, its kernel takes single numbers as constants.
  bool is_elsewhere = false;    // Another of its arguments is on a device, or a stand-in.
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
                    const Operation& operation);

// Host values that keep their dtypes, where the call runs. Read them after the other arrays.
Tensor ToCondition(Call& call, PyObject* object, const char* name);
Tensor ToMask(Call& call, PyObject* object, const char* name);
Tensor ToIndices(Call& call, PyObject* object, const char* name);

// For a call that records: a stand-in's tensor, or a constant that holds any other array.
Tensor ToTraced(Call& call, PyObject* object, Name name);

// Of a NumPy array, an Array or a stand-in.
PyArray_Descr* DescrOfArray(PyObject* array);

// The elements of a NumPy array of real numbers.
std::span<const double> ToDoubles(Call& call, const py::object& array);

// A sequence of arrays, or an array to take along its first axis.
Promoted ToTensors(Call& call, PyObject* sequence, const char* name, const Operation& operation);

}  // namespace opkiln
