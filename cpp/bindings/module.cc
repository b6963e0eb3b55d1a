#include <pybind11/stl.h>

#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/function.h"
#include "runtime/buffer_cache.h"
#include "runtime/device_kernels.h"
#include "runtime/devices.h"
#include "runtime/host.h"

namespace opkiln {
namespace {

PyObject* CallSetNumThreads(Call&, PyArguments args) {
  Host::Get().set_threads(ToInt(args[0], "n"));
  Py_RETURN_NONE;
}

PyObject* CallSetIsa(Call&, PyArguments args) {
  Host::Get().set_isa(py::cast<std::string>(args[0]));
  Py_RETURN_NONE;
}

// (x, name). Lets raw_ops look at an input's dtype and shape.
PyObject* CallAsArray(Call& call, PyArguments args) {
  if (AsDeviceArray(args[0]) != nullptr || AsStandIn(args[0]) != nullptr)
    return NewReference(args[0]);
  const auto name = py::cast<std::string>(args[1]);
  py::object array = ToNumPy(args[0], name.c_str());
  call.TypeOf(PyArray_DESCR(AsArray(array)), name.c_str());
  return array.release().ptr();
}

void DefineControl(py::module_& module) {
  DefineFunction<CallSetNumThreads, 1>(module, "set_num_threads");
  DefineFunction<CallSetIsa, 1>(module, "set_isa");
  DefineFunction<CallAsArray, 2>(module, "as_array");
  module.def("get_num_threads", [] { return Host::Get().threads(); });
  module.def("limit_threads", Host::LimitThreads);
  module.def("get_isa", [] { return Host::Get().isa(); });
  module.def("supported_isas", SupportedIsas);
  module.def("empty_cache", [] {
    WorkspacePool::EmptyAll();
    BufferCache::Shared().Trim(0);
    const Exclusive alone;
    Devices::Get().ForEach([](gpu::Accelerator& device) { device.Trim(0); });
  });
  module.def("set_cache_limit", [](size_t bytes) {
    BufferCache::Shared().set_limit(bytes);
    const Exclusive alone;
    Devices::Get().set_cache_limit(static_cast<int64_t>(bytes));
  });
  module.def("cached_bytes", [] { return BufferCache::Shared().idle_bytes(); });
  module.def("explain", [](const py::function& call) {
    Explanation explanation;
    call();
    return std::move(explanation.launches);
  });
}

// These let the tests reach every kernel with small arrays.
void DefineTestHooks(py::module_& module) {
  module.def("kernel_names", [] { return Host::Get().table().names(); });
  module.def("prefer_kernel", [](const std::optional<std::string>& name) {
    Host::Get().table().Prefer(name.value_or(""));
    DeviceKernels::Get().table.Prefer(name.value_or(""));
  });
  module.def("ignore_thresholds", [](bool ignores) { Host::Get().IgnoreThresholds(ignores); });
}

}  // namespace
}  // namespace opkiln

// threadpoolctl tells libraries apart by their symbols.
extern "C" [[gnu::visibility("default")]] const char* OpkilnVersion() { return OPKILN_VERSION; }

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  if (PyArray_ImportNumPyAPI() < 0) throw pybind11::error_already_set();
  module.attr("version") = OPKILN_VERSION;
  opkiln::Helper("pad_values");  // These load their modules.
  opkiln::ErrorHelper("describe");
  opkiln::InitDTypes();
  opkiln::DefineControl(module);
  opkiln::DefineTestHooks(module);
  opkiln::DefineDevices(module);
  opkiln::DefineDeviceArray(module);
  opkiln::DefineStandIn(module);
  opkiln::DefineResources(module);
  opkiln::DefineProgram(module);
  opkiln::DefineProtobuf(module);
  opkiln::DefineWeights(module);
  opkiln::DefineGraph(module);
  opkiln::DefineOps(module);
  opkiln::DefineCreationOps(module);
  opkiln::DefineViews(module);
}
