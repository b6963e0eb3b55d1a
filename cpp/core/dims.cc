#include "core/dims.h"

#include <ostream>

namespace opkiln {

std::ostream& operator<<(std::ostream& out, Dims dims) {
  out << '(';
  for (int i = 0; i < dims.rank(); ++i) out << (i > 0 ? ", " : "") << dims[i];
  return out << (dims.rank() == 1 ? ",)" : ")");
}

}  // namespace opkiln
