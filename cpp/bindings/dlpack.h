#pragma once

#include "bindings/python.h"

namespace opkiln {

// A NumPy view of a DLPack producer's host tensor. Unlike numpy.from_dlpack, it takes bfloat16 and
// the 8-bit floats.
py::object ImportDLPack(py::handle producer, Name name);

}  // namespace opkiln
