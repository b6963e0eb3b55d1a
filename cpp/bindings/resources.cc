#include "bindings/resources.h"

#include "bindings/allocator.h"
#include "bindings/function.h"
#include "ops/copy.h"
#include "runtime/buffer_cache.h"
#include "runtime/embedder.h"

namespace opkiln {
namespace {

uint64_t main_thread = 0;

// Leaves the results in the call.
void RunInto(Call& call, const Schedule& schedule, Resources& resources, Tensors inputs,
             std::span<double> seconds) {
  const std::span<Tensor> results = call.arena().Copy(schedule.results());
  for (Tensor& result : results) result = call.Output(result.dtype, result.shape, InPlace::kUnsafe);
  if (Explanation* explanation = Explanation::Current()) {
    for (const Schedule::Step& step : schedule.steps())
      explanation->launches.push_back(schedule.Explain(step));
    return;
  }
  if (call.device() == nullptr) {
    for (const Tensor& result : results) {
      if (result.bytes() >= kMinCachedBytes) BufferCache::SetOwner(result.buffer, &resources);
    }
    // Where each call has a new shape, the cache would fill up with results of every size.
    if (schedule.TakeFirstUse()) BufferCache::Shared().ReleaseIdleOf(&resources);
  }
  std::optional<WithoutGil> released;
  if (call.device() != nullptr || schedule.work() >= kMinWorkWithoutGil) released.emplace();
  schedule.Run(resources.workspaces, inputs, results, seconds);
}

void CastWithGil(const Tensor& src, const Tensor& dst) {
  const WithGil held;
  CastWithNumPy(src, dst);
}

void CheckSignals() {
  if (PyThread_get_thread_ident() != main_thread) return;  // No other runs a handler.
  const WithGil held;
  if (OrPark(PyErr_CheckSignals) < 0) throw py::error_already_set();
}

}  // namespace

DType Resources::Intern(DType dtype) {
  if (dtype.opaque == nullptr) return dtype;
  const Exclusive alone;
  for (const py::handle seen : py::tuple(descrs)) {
    if (AsDescr(seen)->type_num == DescrOf(dtype)->type_num &&
        PyArray_EquivTypes(AsDescr(seen), DescrOf(dtype)) != 0) {
      return {dtype.scalar, dtype.bytes, seen.ptr()};
    }
  }
  descrs.append(AsHandle(DescrOf(dtype)));
  return dtype;
}

Tensor ToScheduleInput(Call& call, const Tensor& x) {
  const DType dtype = call.Native(x.dtype);
  return x.dtype == dtype && !IsNumber(dtype) && IsDense(x) ? x : Dense(call.context(), x, dtype);
}

PyObject* RunSchedule(Call& call, const Schedule& schedule, Resources& resources, Tensors inputs) {
  RunInto(call, schedule, resources, inputs, {});
  return call.Results();
}

PyObject* ProfileSchedule(Call& call, const Schedule& schedule, Resources& resources,
                          Tensors inputs) {
  std::vector<double> seconds(schedule.steps().size());
  RunInto(call, schedule, resources, inputs, seconds);
  py::list steps;
  for (size_t i = 0; i < seconds.size(); ++i) {
    const Schedule::Step& step = schedule.steps()[i];
    steps.append(py::make_tuple(step.op, schedule.KernelName(step), TupleOf(step.outputs[0].shape),
                                seconds[i]));
  }
  return steps.release().ptr();
}

void DefineResources(py::module_& module) {
  main_thread =
      py::module_::import("threading").attr("main_thread")().attr("ident").cast<uint64_t>();
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  embedder = {.cast = CastWithGil, .check_interrupt = CheckSignals};
  py::class_<Resources>(module, "Resources").def(py::init([](int precision) {
    auto resources = std::make_unique<Resources>();
    resources->precision = static_cast<Precision>(precision);
    return resources;
  }));
}

}  // namespace opkiln
