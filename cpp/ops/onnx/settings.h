// The ops in this folder are ONNX's, for graphs alone: what is left of each once the importer has
// done all that it can without shapes. Images are NCHW here, whatever their order in memory.
//
// A setting is an input whose values the op needs while it is lowered, such as a shape or axes.
#pragma once

#include "ops/axis_order.h"
#include "ops/op.h"

namespace opkiln::onnx {

// The integers of a setting, in row-major order.
Dims Integers(Context& ctx, const Tensor& setting);
// Nothing if the input is left out.
std::optional<Dims> Integers(Context& ctx, const Arguments& args, size_t input);

// Those of a setting of float32 or float64. There are none if it is left out.
std::span<const double> Reals(Context& ctx, const Arguments& args, size_t input);

// The bytes of a setting that is one value.
std::span<const std::byte> OnlyItem(Context& ctx, const Tensor& setting);

constexpr OpDef GraphOp(const char* name, decltype(OpDef::lower) lower) {
  return {.name = name, .params = {}, .lower = lower};
}

}  // namespace opkiln::onnx
