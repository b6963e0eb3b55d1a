#include "ops/elementwise.h"

namespace opkiln {
namespace {

const char* Remedy(TypeSet types) {
  if (types == kFloats) return " to float16, bfloat16, float32 or float64";
  if ((types & kFloats) == 0) return " to an integer type";
  if (Holds(types, ScalarType::kComplex64))
    return " to integers, floats of up to 64 bits or complex numbers of up to 128";
  return " to an integer or floating-point type";
}

}  // namespace

void RequireTypes(TypeSet types, DType dtype, std::span<const MapValue> in) {
  if (Holds(types, dtype.scalar)) return;
  if (in.size() == 1) Fail<TypeError>("x has dtype ", dtype, "; cast it", Remedy(types));
  Fail<TypeError>("a has dtype ", in[0].dtype(), " and b has dtype ", in[1].dtype(), "; cast them",
                  Remedy(types));
}

}  // namespace opkiln
