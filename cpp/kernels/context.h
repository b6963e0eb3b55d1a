#pragma once

#include <functional>
#include <optional>

#include "core/arena.h"
#include "core/tensor.h"
#include "kernels/plan.h"

namespace opkiln {

// Whether an op may write its result over an input that has the result's exact layout.
enum class InPlace : bool { kUnsafe, kSafe };

// All that an op sees of memory and devices.
class Context {
 public:
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // A dense result: the caller's `out=` where that is safe. It checks the shape for overflow, so
  // ask for it before computing with the shape, and after every check that can fail.
  virtual Tensor Output(DType dtype, Dims shape, InPlace in_place = InPlace::kUnsafe) = 0;

  // Dense memory that lives until the call ends.
  virtual Tensor Scratch(DType dtype, Dims shape) = 0;

  // A dense tensor whose values the op knows. `write` puts them in host memory.
  using Writer = std::function<void(std::byte*)>;
  virtual Tensor Literal(DType dtype, Dims shape, const Writer& write) = 0;

  // The outputs must not all be empty.
  virtual void Launch(const Plan& plan, Tensors inputs, Tensors outputs) = 0;

  // Where the first element of `x` is on the host, if its values are known by now. Otherwise null.
  virtual const std::byte* Peek(const Tensor& x) const = 0;

  // Inside a graph, a result may be any view of an input or of an Output.
  virtual bool allows_views() const { return false; }

  // A graph makes each dense copy once, and those of its constants before it runs.
  virtual std::optional<Tensor> FindCopy(const Tensor& /*x*/, DType /*dtype*/) { return {}; }
  virtual void KeepCopy(const Tensor& /*x*/, const Tensor& /*copy*/) {}

  Arena& arena() { return arena_; }

 protected:
  Context() = default;
  ~Context() = default;

 private:
  Arena arena_;
};

}  // namespace opkiln
