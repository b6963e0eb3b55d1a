// What opkiln._devices builds on.
#include "runtime/devices.h"

#include <pybind11/stl.h>

#include "backends/cuda/programs.h"
#include "backends/gpu/source.h"
#include "backends/opencl/programs.h"
#include "bindings/arguments.h"
#include "bindings/function.h"
#include "runtime/device_kernels.h"

namespace opkiln {
namespace {

py::tuple DescribeDevice(const gpu::Accelerator& device) {
  constexpr const char* kKinds[] = {"cpu", "gpu", "accelerator"};
  const gpu::DeviceFacts& facts = device.facts();
  py::list dtypes;
  for (int scalar = 0; scalar + 1 < kScalarTypeCount; ++scalar) {
    const DType dtype = DTypeOf(static_cast<ScalarType>(scalar));
    if (device.Computes(dtype)) dtypes.append(Join(dtype));
  }
  const py::object name =
      Steal(PyUnicode_DecodeUTF8(facts.name, std::ssize(std::string_view(facts.name)), "replace"));
  return py::make_tuple(device.id(), name, kKinds[static_cast<int>(facts.kind)], dtypes,
                        facts.is_integrated);
}

// The driver's devices, and why it has none.
py::tuple LoadDriver(const std::string& name, const py::bytes& path) {
  [[maybe_unused]] static const int at_exit = Py_AtExit(
      [] { Devices::Get().ForEach([](gpu::Accelerator& device) { device.StopForExit(); }); });

  const Exclusive alone;
  const DriverState& driver = Devices::Get().Load(name, std::string(path));
  py::list devices;
  for (const gpu::Accelerator& device : driver.devices) devices.append(DescribeDevice(device));
  return py::make_tuple(devices, Steal(PyUnicode_DecodeFSDefault(driver.why_none.c_str())));
}

// (device). None means all that have been used.
PyObject* CallSynchronize(Call&, PyArguments args) {
  std::vector<gpu::Accelerator*> devices;
  if (args[0] == Py_None) {
    const Exclusive alone;
    Devices::Get().ForEach([&](gpu::Accelerator& device) {
      if (device.is_open()) devices.push_back(&device);
    });
  } else if (gpu::Accelerator* device = ToDevice(args[0])) {
    devices.push_back(device);
  }
  {
    const WithoutGil released;
    for (gpu::Accelerator* device : devices) device->Finish();
  }
  Py_RETURN_NONE;
}

}  // namespace

void DefineDevices(py::module_& module) {
  module.def("load_driver", LoadDriver);
  DefineFunction<CallSynchronize, 1>(module, "synchronize");

  // For the tests.
  module.def("kernel_sources", [](const std::string& driver) {
    py::list sources;
    gpu::ForEachKernel([&](const gpu::KernelLaunch& launch) {
      sources.append(
          py::make_tuple(gpu::NameOf(launch.kernel), launch.kernel.variant,
                         driver == "cuda" ? cuda::SourceFor(launch) : opencl::SourceFor(launch)));
    });
    return sources;
  });
  module.def("device_kernel_names", [] { return DeviceKernels::Get().table.names(); });
  module.def("device_cached_bytes",
             [](py::handle device) { return ToDevice(device.ptr())->idle_bytes(); });
  module.def(
      "pretend",
      [](bool gpu, bool huge, bool cpu) { DeviceKernels::Get().pretence = {gpu, huge, cpu}; },
      py::arg("gpu") = false, py::arg("huge") = false, py::arg("cpu") = false);
}

}  // namespace opkiln
