#pragma once

#include "graph/constant.h"

namespace opkiln {

// The bytes of a large tensor of a model. Python has no view of them, so they can give way to
// their packed form.
struct StoredBytes {
  std::shared_ptr<Storage> storage;
};

}  // namespace opkiln
