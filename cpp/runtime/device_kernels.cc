#include "runtime/device_kernels.h"

#include <cstring>
#include <vector>

#include "backends/gpu/kernels.h"
#include "backends/gpu/source.h"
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

  void Read(gpu::Pointer temporary, void* dst, int64_t bytes) override {
    device_.Download(*temporary.memory, dst, bytes);
  }

 private:
  gpu::Accelerator& device_;
  std::vector<gpu::Buffer> temporaries_;
};

class DescribingQueue final : public gpu::Queue {
 public:
  void Launch(const gpu::KernelLaunch& launch) override {
    text += Join("\n  launches ", gpu::NameOf(launch.kernel), ": ", launch.count,
                 launch.counts_groups ? " groups of " : " items in groups of ", launch.group_size);
  }

  gpu::Pointer Temporary(int64_t, const void*) override { return gpu::Pointer(&nowhere_); }

  void Read(gpu::Pointer, void* dst, int64_t bytes) override { std::memset(dst, 0, bytes); }

  std::string text;

 private:
  gpu::Memory nowhere_{};
};

bool MovesBytes(const Plan& plan) {
  return std::holds_alternative<FillPlan>(plan) || std::holds_alternative<CopyPlan>(plan) ||
         std::holds_alternative<ConcatPlan>(plan) || std::holds_alternative<SplitPlan>(plan) ||
         std::holds_alternative<GatherPlan>(plan);
}

void RequireComputes(const gpu::Accelerator& device, DType dtype) {
  const char* remedy = IsFloat(dtype)                      ? "cast it to float32"
                       : dtype.scalar == ScalarType::kBool ? "cast it to uint8"
                       : IsComplex(dtype) ? "cast its real and imaginary parts to float32"
                                          : "cast it to one of the device's dtypes";
  Require<TypeError>(device.Computes(dtype), device.id(), " cannot compute with dtype ", dtype,
                     "; ", remedy, " on the CPU, or compute there");
}

void RequireComputes(const gpu::Accelerator& device, const MapPlan& plan) {
  const auto require = [&](ScalarType type) {
    if (type != ScalarType::kBool) RequireComputes(device, DTypeOf(type));
  };
  for (const ScalarType type : plan.inputs) require(type);
  for (const MapConstant& constant : plan.constants) require(constant.type);
  for (const Instr& instr : plan.code) {
    require(instr.type);
    require(instr.result);
  }
}

}  // namespace

DeviceKernels& DeviceKernels::Get() {
  static auto* const kernels = new DeviceKernels;
  return *kernels;
}

DeviceKernels::DeviceKernels() { gpu::RegisterKernels(table); }

void DeviceKernels::RequireSupport(const gpu::Accelerator& device, const Plan& plan,
                                   const Operands& io) const {
  if (const auto* map = std::get_if<MapPlan>(&plan)) return RequireComputes(device, *map);
  if (const auto* reduce = std::get_if<ReducePlan>(&plan)) {
    RequireComputes(device, DTypeOf(reduce->type));
    return RequireComputes(device, reduce->terms);
  }
  if (MovesBytes(plan)) return;
  const DType dtype = (io.inputs.empty() ? io.outputs : io.inputs)[0].dtype;
  Require<TypeError>(!std::holds_alternative<CastPlan>(plan), device.id(), " cannot convert ",
                     dtype, " to ", io.outputs[0].dtype, "; convert it with asarray first");
  RequireComputes(device, dtype);
}

template <typename Refused>
const gpu::GpuTable::Candidate& DeviceKernels::Choose(const gpu::GpuDevice& on, const Plan& plan,
                                                      const Operands& io, Refused refused) const {
  const gpu::GpuTable::Candidate* candidate = table.Select(on, plan, io.scalar(), refused);
  if (candidate == nullptr) throw std::logic_error("no kernel accepts the plan");
  return *candidate;
}

void DeviceKernels::Run(gpu::Accelerator& device, const Plan& plan, const Operands& io) const {
  RequireSupport(device, plan, io);
  DriverQueue queue(device);
  const gpu::GpuDevice on(device.facts(), queue, pretence);
  Choose(on, plan, io, [](const auto&, Refusal) {}).run(on, plan, io);
}

std::string DeviceKernels::Name(const gpu::Accelerator& device, const Plan& plan,
                                const Operands& io) const {
  RequireSupport(device, plan, io);
  DescribingQueue queue;
  return Choose({device.facts(), queue, pretence}, plan, io, [](const auto&, Refusal) {}).name;
}

std::string DeviceKernels::Explain(const gpu::Accelerator& device, const Plan& plan,
                                   const Operands& io) const {
  RequireSupport(device, plan, io);
  DescribingQueue queue;
  const gpu::GpuDevice on(device.facts(), queue, pretence);
  std::string refusals;
  const gpu::GpuTable::Candidate& chosen =
      Choose(on, plan, io, [&](const gpu::GpuTable::Candidate& candidate, Refusal why) {
        refusals += Join("\n  ", candidate.name, " refused: ", why);
      });
  chosen.run(on, plan, io);
  return Join(chosen.name, " on ", device.id(), ": ", DescribeOperands(io), queue.text, refusals);
}

}  // namespace opkiln
