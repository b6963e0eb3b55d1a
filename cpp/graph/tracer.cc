#include "graph/tracer.h"

#include "graph/planner.h"
#include "runtime/device_kernels.h"

namespace opkiln {
namespace {

class CheckingContext final : public Context {
 public:
  explicit CheckingContext(const gpu::Accelerator* device) : device_(device) {}

  Tensor Output(DType dtype, Dims shape, InPlace) override { return Scratch(dtype, shape); }
  Tensor Scratch(DType dtype, Dims shape) override {
    CheckedBytes(shape, dtype.bytes);
    return DenseTensor(arena(), &nowhere_, dtype, shape);
  }
  Tensor Literal(DType dtype, Dims shape, const Writer&) override { return Scratch(dtype, shape); }
  void Launch(const Plan& plan, Tensors inputs, Tensors outputs) override {
    if (device_ != nullptr) DeviceKernels::Get().RequireSupport(*device_, plan, {inputs, outputs});
  }
  const std::byte* Peek(const Tensor&) const override { return nullptr; }
  bool allows_views() const override { return true; }

 private:
  const gpu::Accelerator* device_;
  gpu::Memory nowhere_{};
};

}  // namespace

ValueId Tracer::IdOf(const Tensor& x) {
  return IsAbsent(x) ? kNoValue : static_cast<Value*>(static_cast<gpu::Memory*>(x.buffer))->id;
}

Tensor Tracer::TensorFor(ValueId id, DType dtype, Dims shape) {
  gpu::Memory& value = values_.emplace_back(Value{{}, id});
  return DenseTensor(arena_, &value, dtype, shape);
}

Tensor Tracer::AddInput(DType dtype, Dims shape) {
  graph_.inputs.push_back({graph_.NewValue()});
  return inputs_.emplace_back(TensorFor(graph_.inputs.back().value, dtype, shape));
}

Tensor Tracer::AddConstant(const Constant& constant) {
  return TensorFor(graph_.NewValue(constant), constant.dtype, constant.dims());
}

std::vector<Tensor> Tracer::AddNode(const OpDef& op, const Arguments& args,
                                    const gpu::Accelerator* device) {
  CheckingContext ctx(device);
  const Tensors lowered = Lower(ctx, op, args);
  Node& node = graph_.nodes.emplace_back();
  node.op = &op;
  node.attrs = OwnedAttrs(args.attrs);
  node.dtype = args.dtype;
  for (const Tensor& x : args.inputs) node.inputs.push_back(IdOf(x));
  std::vector<Tensor> results;
  for (const Tensor& y : lowered)
    results.push_back(TensorFor(node.outputs.emplace_back(graph_.NewValue()), y.dtype, y.shape));
  return results;
}

std::vector<Tensor> Tracer::AddCall(std::shared_ptr<const Graph> callee, Tensors inputs) {
  Node node;
  node.callee = std::move(callee);
  // Planning it finds the shapes of its results.
  Budget budget;
  PlanningContext ctx(budget);
  std::vector<const Tensor*> values(graph_.constants.size() + node.callee->outputs.size());
  for (const Tensor& x : inputs) node.inputs.push_back(IdOf(x));
  for (size_t i = 0; i < node.callee->outputs.size(); ++i)
    node.outputs.push_back(graph_.NewValue());
  Planner planner(graph_, ctx, values);
  for (const Tensor& x : inputs) {
    if (graph_.ConstantAt(IdOf(x)) == nullptr)
      planner.Set(IdOf(x), ctx.NewInput(x.dtype, x.shape, 0));
  }
  planner.Lower(node, /*evaluates=*/false);
  std::vector<Tensor> results;
  for (const ValueId value : node.outputs) {
    const Tensor& y = planner.Get(value);
    Require<TypeError>(y.dtype != kObjectType, "an output is not a tensor of numbers");
    results.push_back(TensorFor(value, y.dtype, y.shape));
  }
  graph_.nodes.push_back(std::move(node));
  return results;
}

Graph Tracer::Finish(Tensors outputs) {
  for (const Tensor& x : outputs) graph_.outputs.push_back(IdOf(x));
  return std::exchange(graph_, {});
}

}  // namespace opkiln
