#pragma once

#include <cstdint>

namespace opkiln::onnx {

// What the mask of "onnx.attention" does: it is added to the scores, or chooses between them and a
// constant.
enum class Masking : uint8_t { kNone, kAdds, kKeepsIfTrue, kKeepsIfFalse };

}  // namespace opkiln::onnx
