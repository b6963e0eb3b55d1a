#include "graph/direct_concat.h"

#include <unordered_map>
#include <utility>

namespace opkiln {
namespace {

// The `ldc` of a product whose rows are the piece's, if it can take another.
int64_t* PitchOf(Plan& plan, int64_t rows) {
  if (auto* conv = std::get_if<ConvPlan>(&plan))
    return conv->pixels() == rows && !conv->epilogue.has_residual ? &conv->ldc : nullptr;
  auto* product = std::get_if<MatMulPlan>(&plan);
  const bool fits = product != nullptr && product->batch.empty() && product->m == rows &&
                    !product->epilogue.has_residual;
  return fits ? &product->ldc : nullptr;
}

}  // namespace

void WriteIntoConcats(std::vector<Schedule::Step>& steps, Arena& arena) {
  std::unordered_map<const void*, Schedule::Step*> products;  // By what they write.
  for (Schedule::Step& step : steps) {
    const Tensor& joined = step.outputs[0];
    if (std::holds_alternative<ConvPlan>(step.plan) ||
        std::holds_alternative<MatMulPlan>(step.plan))
      products[joined.buffer] = &step;
    auto* concat = std::get_if<ConcatPlan>(&step.plan);
    if (concat == nullptr || concat->row_stride % joined.dtype.bytes != 0) continue;
    const std::span<Piece> pieces = arena.Copy(concat->pieces);
    concat->pieces = pieces;
    for (size_t i = 0; i < pieces.size(); ++i) {
      Piece& piece = pieces[i];
      Tensor& x = step.inputs[i];
      const PlannedBuffer& buffer = BufferOf(x);
      const auto found = products.find(x.buffer);
      if (found == products.end() || buffer.role != PlannedBuffer::kTemporary || buffer.uses != 2 ||
          piece.row_stride != piece.bytes || buffer.bytes != piece.bytes * concat->row_count ||
          found->second->outputs[0].bytes() != buffer.bytes) {
        continue;
      }
      int64_t* ldc = PitchOf(found->second->plan, concat->row_count);
      if (ldc == nullptr) continue;
      *ldc = concat->row_stride / joined.dtype.bytes;
      for (Tensor* moved : {&found->second->outputs[0], &x}) {
        moved->buffer = joined.buffer;
        moved->offset = joined.offset + piece.offset;
        ++BufferOf(joined).uses;
      }
      concat->row_bytes -= std::exchange(piece.bytes, 0);
    }
  }
  std::erase_if(steps, [](const Schedule::Step& step) {
    const auto* concat = std::get_if<ConcatPlan>(&step.plan);
    if (concat == nullptr || concat->row_bytes > 0) return false;
    for (const Tensors tensors : {step.inputs, step.outputs}) {
      for (const Tensor& x : tensors) --BufferOf(x).uses;
    }
    return true;
  });
}

}  // namespace opkiln
