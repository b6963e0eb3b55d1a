#pragma once

#include "core/tensor.h"

namespace opkiln {

// What the library asks of the program that holds it. The bindings set these once, at import. Any
// thread may call them, with or without the GIL.
struct Embedder {
  // Runs a CastPlan.
  void (*cast)(const Tensor& src, const Tensor& dst) = [](const Tensor& src, const Tensor& dst) {
    Fail<TypeError>("cannot convert ", src.dtype, " to ", dst.dtype);
  };
  // Throws if the user has asked to stop, as with Ctrl-C.
  void (*check_interrupt)() = [] {};
};

inline Embedder embedder;

}  // namespace opkiln
