#pragma once

#include "bindings/call.h"
#include "ops/op.h"

namespace opkiln {

// Reads an argument that is not an array. `args` has the inputs and the dtype, which some kinds
// depend on.
Attr ToAttr(Call& call, PyObject* object, const Param& param, const Arguments& args);

}  // namespace opkiln
