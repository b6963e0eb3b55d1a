#include "core/dtype.h"

#include <ostream>

namespace opkiln {
namespace {

std::string (*opaque_namer)(const void*) = [](const void*) { return std::string("opaque"); };

}  // namespace

void SetOpaqueTypeNamer(std::string (*namer)(const void*)) { opaque_namer = namer; }

std::ostream& operator<<(std::ostream& out, DType dtype) {
  constexpr const char* kNames[] = {"bool",     "int8",    "int16",   "int32",     "int64",
                                    "uint8",    "uint16",  "uint32",  "uint64",    "float16",
                                    "bfloat16", "float32", "float64", "complex64", "complex128"};
  if (dtype.scalar == ScalarType::kOpaque) return out << opaque_namer(dtype.opaque);
  return out << kNames[static_cast<int>(dtype.scalar)];
}

}  // namespace opkiln
