// Between NumPy's dtypes and ours.
#pragma once

#include "bindings/python.h"
#include "core/dtype.h"

namespace opkiln {

void InitDTypes();

ScalarType ScalarTypeOf(PyArray_Descr* descr);

// A borrowed reference.
PyArray_Descr* DescrOf(DType dtype);

// Refuses dtypes whose items hold pointers, which cannot be moved as bytes.
void RequirePlainData(PyArray_Descr* descr, Name name);

}  // namespace opkiln
