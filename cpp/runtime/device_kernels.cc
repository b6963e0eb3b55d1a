#include "runtime/device_kernels.h"

#include <vector>

#include "backends/gpu/kernels.h"
#include "runtime/host.h"

namespace opkiln {
namespace {

class DriverQueue final : public gpu::Queue {
 public:
  explicit DriverQueue(gpu::Accelerator& device) : device_(device) {}

  void Launch(const gpu::KernelLaunch& launch) override { device_.Launch(launch); }

  gpu::Pointer Temporary(int64_t bytes, const void* contents) override {
    const gpu::Buffer& buffer = temporaries_.emplace_back(device_.Allocate(bytes));
    if (contents != nullptr) device_.Upload(contents, *buffer, bytes);
    return gpu::Pointer(buffer.get());
  }

 private:
  gpu::Accelerator& device_;
  std::vector<gpu::Buffer> temporaries_;
};

class DescribingQueue final : public gpu::Queue {
 public:
  void Launch(const gpu::KernelLaunch& launch) override {
    const gpu::KernelId& kernel = launch.kernel;
    text += Join("\n  launches ", gpu::kBodyNames[static_cast<int>(kernel.body)], "<",
                 DTypeOf(kernel.element), " x ", int{kernel.width},
                 kernel.long_index ? ", 64-bit indices>: " : ">: ", launch.count,
                 launch.counts_groups ? " groups of " : " items in groups of ", launch.group_size);
  }

  gpu::Pointer Temporary(int64_t, const void*) override { return gpu::Pointer(&nowhere_); }

  std::string text;

 private:
  gpu::Memory nowhere_{};
};

bool MovesBytes(const Plan& plan) {
  return std::holds_alternative<FillPlan>(plan) || std::holds_alternative<CopyPlan>(plan) ||
         std::holds_alternative<ConcatPlan>(plan) || std::holds_alternative<SplitPlan>(plan);
}

}  // namespace

DeviceKernels& DeviceKernels::Get() {
  static auto* const kernels = new DeviceKernels;
  return *kernels;
}

DeviceKernels::DeviceKernels() { gpu::RegisterKernels(table); }

template <typename Refused>
const gpu::GpuTable::Candidate& DeviceKernels::Dispatch(const gpu::Accelerator& device,
                                                        gpu::Queue& queue, const Plan& plan,
                                                        const Operands& io, Refused refused) const {
  const DType dtype = (io.inputs.empty() ? io.outputs : io.inputs)[0].dtype;
  Require<TypeError>(!std::holds_alternative<CastPlan>(plan), device.id(), " cannot convert ",
                     dtype, " to ", io.outputs[0].dtype, "; convert it with asarray first");
  Require<TypeError>(MovesBytes(plan) || device.Computes(dtype), device.id(),
                     " cannot compute with dtype ", dtype,
                     "; see its dtypes, and convert with asarray or use the CPU");
  const gpu::GpuDevice on(device.facts(), queue, pretence);
  const gpu::GpuTable::Candidate* candidate = table.Select(on, plan, dtype.scalar, refused);
  if (candidate == nullptr) throw std::logic_error("no kernel accepts the plan");
  candidate->run(on, plan, io);
  return *candidate;
}

void DeviceKernels::Run(gpu::Accelerator& device, const Plan& plan, const Operands& io) const {
  DriverQueue queue(device);
  Dispatch(device, queue, plan, io, [](const gpu::GpuTable::Candidate&, Refusal) {});
}

std::string DeviceKernels::Explain(const gpu::Accelerator& device, const Plan& plan,
                                   const Operands& io) const {
  DescribingQueue queue;
  std::string refusals;
  const gpu::GpuTable::Candidate& chosen = Dispatch(
      device, queue, plan, io, [&](const gpu::GpuTable::Candidate& candidate, Refusal why) {
        refusals += Join("\n  ", candidate.name, " refused: ", why);
      });
  return Join(chosen.name, " on ", device.id(), ": ", DescribeOperands(io), queue.text, refusals);
}

}  // namespace opkiln
