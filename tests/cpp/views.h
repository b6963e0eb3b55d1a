#pragma once

#include <utility>

#include "arrays.h"

namespace opkiln::test {

// A float32 view of one fixed buffer, for tests of geometry that read no data. It owns its dims, so
// it must outlive any Tensor that is copied from it.
class FloatView : public Tensor {
 public:
  FloatView(Ints sizes, Ints steps, int64_t start = 0)
      : Tensor{}, sizes_(std::move(sizes)), steps_(std::move(steps)) {
    alignas(16) static std::byte memory[1024];
    static_cast<Tensor&>(*this) = {memory, start, DTypeOf(ScalarType::kFloat32), DimsOf(sizes_),
                                   steps_.data()};
  }
  FloatView(const FloatView&) = delete;
  FloatView& operator=(const FloatView&) = delete;

 private:
  Ints sizes_;
  Ints steps_;
};

}  // namespace opkiln::test
