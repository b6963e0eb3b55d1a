#pragma once

#include <string>
#include <vector>

#include "backends/cpu/float_mode.h"
#include "bindings/device_array.h"
#include "bindings/dtypes.h"
#include "bindings/python.h"
#include "bindings/stand_in.h"
#include "runtime/explaining.h"

namespace opkiln {

// Shorter kernels keep the GIL: giving it up can mean waiting 5 ms to get it back.
inline constexpr int64_t kMinBytesWithoutGil = int64_t{256} << 10;
inline constexpr double kMinWorkWithoutGil = 32 << 10;  // The same for a schedule; see WorkOf.

void CastWithNumPy(const Tensor& src, const Tensor& dst);

// One call from Python. It keeps the objects alive, and is the context of an eager op: it allocates
// the results as Python's arrays, handles `out=`, and runs each kernel as it is launched.
class Call final : public Context {
 public:
  Call() {}  // NOLINT(modernize-use-equals-default): see Arena.
  ~Call();

  // Steals references and holds them until the call ends. The items of a span may be set later,
  // and may stay null.
  PyObject* Keep(py::object object);
  void Keep(std::span<PyObject*> objects) { kept_.Append(arena(), objects); }

  // Equal dtypes give equal DTypes. `name` is blamed if the items hold pointers.
  DType TypeOf(PyArray_Descr* descr, Name name) {
    const ScalarType scalar = ScalarTypeOf(descr);
    return scalar != ScalarType::kOpaque ? DTypeOf(scalar) : OpaqueTypeOf(descr, name);
  }
  // The same type in native byte order.
  DType Native(DType dtype) { return dtype.opaque == nullptr ? dtype : NativeOpaque(dtype); }

  // Its dims are copies: Python code that runs meanwhile can reshape an array in place.
  Tensor ViewOf(PyArrayObject* array, Name name);

  // Settles where the call runs: null is the host. `name` is the argument that lives there.
  void RunOn(gpu::Accelerator* device, Name name) {
    if (placed_by_.argument == nullptr) {
      placed_by_ = name;
      device_ = device;
    } else if (device != device_) [[unlikely]] {
      FailOnDevices(device, name);
    }
  }
  gpu::Accelerator* device() const { return device_; }
  // It settles the device too. The array must outlive the call.
  Tensor ViewOf(const DeviceArray& array, Name name);

  // From then on the call records, and the inputs of its op must be the tracer's tensors.
  Tensor ViewOf(const StandIn& x, Name name);
  void RecordOn(PyObject* tape) { tape_ = tape; }
  bool is_recording() const { return tape_ != nullptr; }
  bool takes_host_constants() const;
  // A constant of the graph, which holds a host tensor as `dtype`.
  Tensor Frozen(const Tensor& on_host, DType dtype);
  std::vector<Tensor> AddNode(const OpDef& op, Arguments args);
  // The same, with a stand-in for each result of the call. Returns their number.
  size_t Record(const OpDef& op, const Arguments& args);
  void RecordCall(std::shared_ptr<const Graph> callee, Tensors inputs);

  // One real number for a call on a device, which stays on the host. Only Peek can read it.
  Tensor Embedded(const Tensor& host, DType dtype);
  // A copy of a host tensor on the call's device, as `dtype`.
  enum Role : bool { kScratch, kResult };
  Tensor Upload(const Tensor& host, DType dtype, Role role = kScratch);

  // Declares tensors that the op reads, so that `out` is not written while they are in use.
  void Reads(Tensors tensors) { inputs_.Append(arena(), tensors); }

  // The first Output goes to `view`, and Result returns `object`.
  void WriteTo(PyObject* object, const Tensor& view);
  const Tensor* out() const { return out_object_ != nullptr ? &out_ : nullptr; }

  // Where to lower an op: this call, or under `explain` a context that runs nothing.
  Context& context();

  Tensor Output(DType dtype, Dims shape, InPlace in_place) override;
  Tensor Scratch(DType dtype, Dims shape) override;
  void Launch(const Plan& plan, Tensors inputs, Tensors outputs) override;
  Tensor Literal(DType dtype, Dims shape, const Writer& write) override;
  const std::byte* Peek(const Tensor& x) const override;

  // New references to the first Output, to a list of all of them, and to a tuple of the two.
  PyObject* Result();
  PyObject* Results();
  PyObject* ResultPair();

 private:
  DType OpaqueTypeOf(PyArray_Descr* descr, Name name);
  DType NativeOpaque(DType dtype);
  bool CanWriteOutDirectly(DType dtype, InPlace in_place) const;

  [[noreturn]] void FailOnDevices(const gpu::Accelerator* device, Name name) const;
  Tensor NewOnDevice(DType dtype, Dims shape, Role role);
  void ZeroOnDevice(const Tensor& x);
  void RunOnDevice(const Plan& plan, const Operands& io);

  Tape& OpenTape() const;
  void AddResult(py::object result);

  PyObject* tape_ = nullptr;
  gpu::Accelerator* device_ = nullptr;
  Name placed_by_{nullptr};
  DefaultFloatMode float_mode_;  // For the conversions of arguments as well as the kernels.
  ArenaList<std::span<PyObject*>> kept_;
  ArenaList<PyObject*> results_;
  ArenaList<Tensors> inputs_;
  ArenaList<PyArray_Descr*> opaque_types_;
  PyObject* out_object_ = nullptr;
  Tensor out_;
  bool out_is_pending_ = false;  // The op has yet to ask for its first Output.
  const Tensor* staged_out_ = nullptr;
  std::unique_ptr<ExplainingContext> explaining_;
};

// While one lives, the ops that its thread calls describe their launches here and run nothing.
// Their results are zeros.
class Explanation {
 public:
  Explanation();
  Explanation(const Explanation&) = delete;
  Explanation& operator=(const Explanation&) = delete;
  ~Explanation();

  static Explanation* Current();

  // While one lives, kernels run after all.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Explanation* paused_;
  };

  std::vector<std::string> launches;

 private:
  Explanation* outer_;
};

}  // namespace opkiln
