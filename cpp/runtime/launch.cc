#include "runtime/launch.h"

#include <utility>

#include "core/memory.h"
#include "runtime/device_kernels.h"
#include "runtime/embedder.h"
#include "runtime/host.h"

namespace opkiln {

void RunPlan(gpu::Accelerator* device, const Plan& plan, const Operands& io) {
  if (device != nullptr) return DeviceKernels::Get().Run(*device, plan, io);
  if (std::holds_alternative<CastPlan>(plan)) return embedder.cast(io.inputs[0], io.outputs[0]);
  Host::Get().Select(plan, io.scalar()).Run(plan, io);
}

std::string ExplainPlan(const gpu::Accelerator* device, const Plan& plan, const Operands& io) {
  if (device != nullptr) return DeviceKernels::Get().Explain(*device, plan, io);
  return Host::Get().Explain(plan, io);
}

double WorkOf(const Plan& plan, const Operands& io) {
  const auto outputs = static_cast<double>(io.outputs[0].size());
  const auto times = [&](int64_t each) { return outputs * static_cast<double>(each); };
  if (const auto* map = std::get_if<MapPlan>(&plan)) return times(std::ssize(map->code));
  if (const auto* product = std::get_if<MatMulPlan>(&plan)) return times(product->k);
  if (const auto* conv = std::get_if<ConvPlan>(&plan)) return times(conv->depth());
  if (const auto* integer = std::get_if<IntegerConvPlan>(&plan))
    return times(integer->conv.depth());
  if (const auto* product = std::get_if<BlockMatMulPlan>(&plan)) return times(product->k);
  if (const auto* conv = std::get_if<DepthwisePlan>(&plan)) return times(conv->window.MostTaps());
  if (const auto* pool = std::get_if<PoolPlan>(&plan)) return times(pool->window.MostTaps());
  if (const auto* reduce = std::get_if<ReducePlan>(&plan)) return times(reduce->length);
  if (const auto* top = std::get_if<TopKPlan>(&plan)) return times(top->length / top->k);
  if (const auto* resample = std::get_if<ResamplePlan>(&plan)) return times(resample->most_taps);
  if (const auto* attention = std::get_if<AttentionPlan>(&plan)) return 2 * times(attention->keys);
  if (const auto* gather = std::get_if<GatherPlan>(&plan))
    return outputs + static_cast<double>(gather->count);
  if (std::holds_alternative<AddNPlan>(plan)) return times(std::ssize(io.inputs));
  if (std::holds_alternative<SplitPlan>(plan) || std::holds_alternative<ScatterPlan>(plan))
    return static_cast<double>(io.inputs[0].size());
  return outputs;
}

std::shared_ptr<void> AllocateOn(gpu::Accelerator* device, int64_t bytes) {
  if (device != nullptr) return device->Allocate(bytes);
  return AllocateAligned(bytes);
}

void InterruptCheck::Look() {
  // The check takes the GIL, which can mean waiting 5 ms for another thread.
  constexpr std::chrono::milliseconds kInterval(100);
  // A CPU's core takes about a tenth of a second over this, and a GPU's compute unit a few ms.
  constexpr double kQueuedWorkPerUnit = 1 << 29;
  queued_work_ += std::exchange(work_, 0);
  if (device_ != nullptr && queued_work_ >= kQueuedWorkPerUnit * device_->facts().compute_units) {
    queued_work_ = 0;
    device_->Finish();
  }
  const auto now = std::chrono::steady_clock::now();
  if (last_check_ == decltype(last_check_)()) last_check_ = now;
  if (now - last_check_ < kInterval) return;
  last_check_ = now;
  embedder.check_interrupt();
}

}  // namespace opkiln
