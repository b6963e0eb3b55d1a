#include "runtime/program.h"

#include <chrono>
#include <unordered_set>
#include <utility>

#include "core/memory.h"
#include "runtime/device_kernels.h"

namespace opkiln {

std::shared_ptr<void> AllocateOn(gpu::Accelerator* device, int64_t bytes) {
  if (device != nullptr) return device->Allocate(bytes);
  return AllocateAligned(bytes);
}

Program::Program(Recording& recording, gpu::Accelerator* device, Caster cast)
    : recording_(recording), device_(device), cast_(cast) {
  recording.Simplify();
  arena_bytes_ = recording.PlanArena();
  std::unordered_set<const Value*> read;
  PreparedByUse shared;
  for (Step& step : recording.steps) {
    for (const Tensor& x : step.inputs) {
      read.insert(&ValueOf(x));
      bytes_moved_ += std::min(x.bytes(), int64_t{1} << 32);
    }
    bytes_moved_ += std::min(step.outputs[0].bytes(), int64_t{1} << 32);
    kernels_.push_back(Select(step, shared));
  }
  for (Value& value : recording.values) {
    if (!read.contains(&value)) value.contents.reset();
  }
}

Program::Kernel Program::Select(Step& step, PreparedByUse& shared) const {
  auto* conv = std::get_if<ConvPlan>(&step.plan);
  if (conv != nullptr) conv->constant_weights = ValueOf(step.inputs[1]).kind == Value::kConstant;
  const Operands io = step.operands();
  Kernel kernel;
  kernel.explanation = device_ != nullptr ? DeviceKernels::Get().Explain(*device_, step.plan, io)
                                          : Host::Get().Explain(step.plan, io);
  kernel.name = kernel.explanation.substr(0, kernel.explanation.find(' '));
  if (device_ != nullptr || std::holds_alternative<CastPlan>(step.plan)) return kernel;

  kernel.on_host = Host::Get().Select(step.plan, io.scalar());
  if (conv != nullptr && conv->constant_weights) {
    // Other steps that share the weights have a Value of their own, so this one can let go.
    const std::shared_ptr<void> contents = std::move(ValueOf(step.inputs[1]).contents);
    Tensor weights = step.inputs[1];
    weights.buffer = contents.get();
    const Window& w = conv->window;
    Prepared& prepared =
        shared[Join(weights.buffer, weights.dtype, weights.shape, kernel.name, " ", conv->pixels(),
                    " ", conv->groups, " ", w.columns.size, " ", w.columns.dilation)];
    if (prepared == nullptr) prepared = kernel.on_host->Prepare(step.plan, weights);
    kernel.prepared = prepared;
  }
  return kernel;
}

Program::Workspace Program::NewWorkspace() const {
  size_t count = 0;
  for (const Step& step : steps()) count += step.inputs.size() + step.outputs.size();
  return {AllocateOn(device_, arena_bytes_), std::vector<Tensor>(count)};
}

void Program::Replay(Workspace& workspace, Tensors inputs, Tensors results,
                     std::span<double> seconds) const {
  using Clock = std::chrono::steady_clock;
  Tensor* next = workspace.operands.data();
  const auto bind = [&](const std::vector<Tensor>& recorded) {
    for (const Tensor& x : recorded) {
      const Value& value = ValueOf(x);
      *next = x;
      if (value.kind == Value::kConstant) {
        next->buffer = value.contents.get();
      } else if (value.kind == Value::kTemporary) {
        next->buffer = workspace.arena.get();
        next->offset += value.place;
      } else {
        const Tensor& given = (value.kind == Value::kInput ? inputs : results)[value.place];
        next->buffer = given.buffer;
        next->offset += given.offset;
      }
      ++next;
    }
    return Tensors(next - recorded.size(), next);
  };
  const auto finished = [&] {
    if (device_ != nullptr) device_->Finish();
    return Clock::now();
  };

  Clock::time_point start = seconds.empty() ? Clock::time_point() : finished();
  for (size_t i = 0; i < kernels_.size(); ++i) {
    const Step& step = steps()[i];
    const Kernel& kernel = kernels_[i];
    const Operands io{bind(step.inputs), bind(step.outputs), kernel.prepared.get()};
    if (kernel.on_host) {
      Host::Get().WithCurrentThreads(*kernel.on_host).Run(step.plan, io);
    } else if (device_ != nullptr) {
      DeviceKernels::Get().Run(*device_, step.plan, io);
    } else {
      cast_(io.inputs[0], io.outputs[0]);
    }
    if (seconds.empty()) continue;
    const Clock::time_point end = finished();
    seconds[i] = std::chrono::duration<double>(end - std::exchange(start, end)).count();
  }
}

}  // namespace opkiln
