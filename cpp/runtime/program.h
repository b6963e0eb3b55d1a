// A recording that is ready to be replayed.
#pragma once

#include <map>
#include <optional>

#include "runtime/host.h"
#include "runtime/recording.h"

namespace opkiln {

class Program {
 public:
  // What one replay needs for itself. Replays that run at once have one each.
  struct Workspace {
    std::shared_ptr<void> arena;
    std::vector<Tensor> operands;  // Of every step, in order.
  };

  struct Kernel {
    std::string name;
    std::string explanation;
    std::optional<Host::Kernel> on_host;  // Not for a cast.
    Prepared prepared;
  };

  using Caster = void (*)(const Tensor& src, const Tensor& dst);

  // `device` is null for the host. It rewrites the recording, which must outlive it.
  Program(Recording& recording, gpu::Accelerator* device, Caster cast);

  const std::vector<Step>& steps() const { return recording_.steps; }
  const std::vector<Kernel>& kernels() const { return kernels_; }
  int64_t bytes_moved() const { return bytes_moved_; }

  Workspace NewWorkspace() const;

  // The tensors are dense and aligned. If `seconds` is not empty, it gets each step's time.
  void Replay(Workspace& workspace, Tensors inputs, Tensors results,
              std::span<double> seconds) const;

 private:
  // Steps that use the same weights in the same way share what is prepared from them.
  using PreparedByUse = std::map<std::string, Prepared>;
  Kernel Select(Step& step, PreparedByUse& shared) const;

  Recording& recording_;
  gpu::Accelerator* device_;
  Caster cast_;
  std::vector<Kernel> kernels_;
  int64_t arena_bytes_;
  int64_t bytes_moved_ = 0;
};

// Memory for a tensor's `buffer`, on the device or the host.
std::shared_ptr<void> AllocateOn(gpu::Accelerator* device, int64_t bytes);

}  // namespace opkiln
