// The op table, by family.
#include <vector>

#include "ops/map.h"
#include "ops/op.h"

namespace opkiln {

std::span<const OpDef> ArrayOps();
std::span<const OpDef> ViewOps();
std::span<const OpDef> ArithmeticOps();
std::span<const OpDef> LogicOps();
std::span<const OpDef> ActivationOps();
std::span<const OpDef> ReductionOps();
std::span<const OpDef> NetworkOps();
namespace onnx {
std::span<const OpDef> ShapeOps();
std::span<const OpDef> MovementOps();
std::span<const OpDef> IndexingOps();
std::span<const OpDef> WindowOps();
std::span<const OpDef> ResizeOps();
std::span<const OpDef> RowOps();
std::span<const OpDef> NormOps();
std::span<const OpDef> AttentionOps();
std::span<const OpDef> RecurrentOps();
std::span<const OpDef> QuantizeOps();
std::span<const OpDef> IntegerProductOps();
}  // namespace onnx

std::span<const OpDef* const> AllOps() {
  static const auto* const all = [] {
    auto* ops = new std::vector<const OpDef*>;
    for (const std::span<const OpDef> family :
         {ArrayOps(), ViewOps(), ArithmeticOps(), LogicOps(), ActivationOps(), ReductionOps(),
          NetworkOps(), onnx::ShapeOps(), onnx::MovementOps(), onnx::IndexingOps(),
          onnx::WindowOps(), onnx::ResizeOps(), onnx::RowOps(), onnx::NormOps(),
          onnx::AttentionOps(), onnx::RecurrentOps(), onnx::QuantizeOps(),
          onnx::IntegerProductOps()}) {
      for (const OpDef& op : family) ops->push_back(&op);
    }
    return ops;
  }();
  return *all;
}

const OpDef& FindOp(std::string_view name) {
  for (const OpDef* op : AllOps()) {
    if (op->name == name) return *op;
  }
  throw std::logic_error(Join("there is no op named ", name));
}

Tensors Lower(Context& ctx, const OpDef& op, const Arguments& args) {
  return op.lower != nullptr ? op.lower(ctx, args) : Results(ctx, Map(ctx, op, args));
}

}  // namespace opkiln
