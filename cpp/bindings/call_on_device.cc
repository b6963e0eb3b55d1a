// The parts of a Call that only a device needs.
#include "bindings/call.h"
#include "bindings/device_array.h"
#include "ops/copy.h"
#include "runtime/device_kernels.h"

namespace opkiln {

void Call::FailOnDevices(const gpu::Accelerator* device, Name name) const {
  Fail<ValueError>(name, " is on ", IdOf(device), " but ", placed_by_, " is on ", IdOf(device_),
                   "; move one with asarray");
}

Tensor Call::ViewOf(const DeviceArray& array, Name name) {
  RunOn(array.device, name);
  const DType dtype = TypeOf(AsDescr(array.descr), name);
  return {array.buffer.get(), array.offset, dtype, array.dims(), array.strides.data()};
}

Tensor Call::NewOnDevice(DType dtype, Dims shape, Role role) {
  py::object array = NewDeviceArray(*device_, dtype, shape);
  const Tensor tensor = ViewOf(*AsDeviceArray(array.ptr()), "the result");
  if (role == kResult) {
    AddResult(std::move(array));
  } else {
    Keep(std::move(array));
  }
  return tensor;
}

void Call::ZeroOnDevice(const Tensor& x) {
  constexpr std::byte kZero[1] = {};
  if (x.bytes() > 0) RunOnDevice(FillPlan{.item = kZero, .count = x.bytes()}, {{}, One(x)});
}

// It may compile a kernel, or wait for the queue.
void Call::RunOnDevice(const Plan& plan, const Operands& io) {
  const DeviceKernels& kernels = DeviceKernels::Get();
  const WithoutGil released;
  kernels.Run(*device_, plan, io);
}

Tensor Call::Embedded(const Tensor& host, DType dtype) {
  // The arena aligns to less than a Memory needs.
  size_t room = 2 * sizeof(gpu::Memory);
  void* place = arena().New<std::byte>(room).data();
  std::align(alignof(gpu::Memory), sizeof(gpu::Memory), place, room);
  const Tensor item = DenseTensor(arena(), arena().New<uint64_t>(1).data(), dtype, host.shape);
  Call on_host;
  CopyInto(on_host, host, item);
  auto* memory = new (place) gpu::Memory{nullptr, reinterpret_cast<uintptr_t>(item.buffer)};
  return {memory, 0, dtype, item.shape, item.strides};
}

Tensor Call::Upload(const Tensor& host, DType dtype, Role role) {
  const Tensor copy = NewOnDevice(dtype, host.shape, role);
  if (copy.bytes() == 0) return copy;
  Call on_host;
  const Tensor dense = host.dtype == dtype && IsDense(host) ? host : Dense(on_host, host, dtype);
  if (copy.size() == 1 && dtype.bytes <= 16) {  // A fill does not wait for the queue.
    RunOnDevice(
        FillPlan{.item = {HostAddress(dense), static_cast<size_t>(dtype.bytes)}, .count = 1},
        {{}, One(copy)});
    return copy;
  }
  const WithoutGil released;
  device_->Upload(HostAddress(dense), *static_cast<gpu::Memory*>(copy.buffer), copy.bytes());
  return copy;
}

}  // namespace opkiln
