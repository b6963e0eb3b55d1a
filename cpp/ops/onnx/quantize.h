// The arithmetic between floats and quantized integers, as elementwise code.
#pragma once

#include "kernels/quantized.h"
#include "ops/map.h"

namespace opkiln::onnx {

// round(v) + zero, within `bounds`, as the integer `type`. `v` and `zero` are float32.
MapValue Requantize(MapCode& code, MapValue v, MapValue zero, std::span<const double> bounds,
                    ScalarType type);

// A QuantizedSum as an attr, which lists its fields in order.
inline QuantizedSum QuantizedSumOf(std::span<const double> fields) {
  const auto at = [&](size_t i) { return static_cast<float>(fields[i]); };
  return {at(0), at(1), at(2), at(3), {at(4), at(5), at(6)}};
}

}  // namespace opkiln::onnx
