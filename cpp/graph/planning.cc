#include "graph/planning.h"

#include "core/memory.h"

namespace opkiln {
namespace {

// Larger values are left to the schedule, where they share the workspace and are not kept for each
// set of shapes.
constexpr int64_t kMaxEvaluatedBytes = 4096;
constexpr double kMaxEvaluatedWork = 65536;
constexpr double kUnitsPerLaunch = 512;  // About the memory that one takes here.

void OwnLists(Arena& arena, Plan& plan) {
  const auto own = [&](auto&... lists) { ((lists = arena.Copy(lists)), ...); };
  std::visit(
      [&]<typename P>(P& p) {
        if constexpr (std::is_same_v<P, FillPlan>) own(p.item);
        if constexpr (std::is_same_v<P, CopyPlan>) own(p.loops);
        if constexpr (std::is_base_of_v<JoinedRows, P>) own(p.pieces);
        if constexpr (std::is_same_v<P, MapPlan>) own(p.inputs, p.constants, p.code, p.loops);
        if constexpr (std::is_same_v<P, ReducePlan>)
          own(p.terms.inputs, p.terms.constants, p.terms.code, p.terms.loops);
        if constexpr (std::is_same_v<P, AttentionPlan>) own(p.heads);
        if constexpr (std::is_same_v<P, MatMulPlan>) own(p.batch);
        if constexpr (std::is_same_v<P, AddNPlan>)
          own(p.row_strides, p.row_lengths, p.weights, p.imaginary_weights);
      },
      plan);
}

void GiveStorage(PlannedBuffer& buffer) {
  buffer.role = PlannedBuffer::kConstant;
  buffer.storage = std::make_shared<Storage>(Bytes(AllocateAligned(buffer.bytes)), buffer.bytes);
}

}  // namespace

WeightFacts* WeightFactsOf(Plan& plan) {
  if (auto* conv = std::get_if<ConvPlan>(&plan)) return &conv->weights;
  if (auto* integer = std::get_if<IntegerConvPlan>(&plan)) return &integer->conv.weights;
  auto* product = std::get_if<MatMulPlan>(&plan);
  return product != nullptr && product->batch.empty() ? &product->weights : nullptr;
}

Tensor PlanningContext::Lasting(const Tensor& x) const {
  return x.View(lasting->Copy(x.shape.span()),
                lasting->Copy(Dims(x.strides, x.rank()).span()).data());
}

std::span<Tensor> PlanningContext::Lasting(Tensors tensors) const {
  const std::span<Tensor> copies = lasting->New<Tensor>(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) copies[i] = Lasting(tensors[i]);
  return copies;
}

Tensor PlanningContext::Output(DType dtype, Dims shape, InPlace) { return Scratch(dtype, shape); }

Tensor PlanningContext::Scratch(DType dtype, Dims shape) {
  const int64_t bytes = CheckedBytes(shape, dtype.bytes);
  PlannedBuffer& buffer = buffers_.emplace_back();
  buffer.bytes = bytes;
  buffer.serial = buffers_.size() - 1;
  return DenseTensor(arena(), static_cast<gpu::Memory*>(&buffer), dtype, shape);
}

Tensor PlanningContext::Literal(DType dtype, Dims shape, const Writer& write) {
  const Tensor literal = Scratch(dtype, shape);
  budget_.Spend(static_cast<double>(literal.bytes()));
  GiveStorage(BufferOf(literal));
  write(const_cast<std::byte*>(BufferOf(literal).storage->held()));
  return literal;
}

Tensor PlanningContext::NewInput(DType dtype, Dims shape, int64_t index) {
  const Tensor input = Scratch(dtype, shape);
  BufferOf(input).role = PlannedBuffer::kInput;
  BufferOf(input).place = index;
  return input;
}

Tensor PlanningContext::NewConstant(const Constant& constant) {
  PlannedBuffer& buffer = buffers_.emplace_back();
  buffer.role = PlannedBuffer::kConstant;
  buffer.storage = constant.storage;
  return Lasting(constant.At(static_cast<gpu::Memory*>(&buffer)));
}

void PlanningContext::Launch(const Plan& plan, Tensors inputs, Tensors outputs) {
  budget_.Spend(kUnitsPerLaunch);
  interrupt_.After(kUnitsPerLaunch);
  launches.push_back({plan, Lasting(inputs), Lasting(outputs), {}, {}});
  OwnLists(*lasting, launches.back().plan);
  if (WeightFacts* facts = WeightFactsOf(launches.back().plan)) facts->precision = precision;
}

const std::byte* PlanningContext::Peek(const Tensor& x) const {
  const PlannedBuffer& buffer = BufferOf(x);
  if (buffer.role != PlannedBuffer::kConstant) return nullptr;
  if (buffer.storage->held() != nullptr) return buffer.storage->held() + x.offset;
  // A dense copy of a constant is made only on demand, and a setting may be one.
  constexpr int64_t kMaxPeekedBytes = int64_t{8} << 20;
  if (buffer.storage->size() > kMaxPeekedBytes) return nullptr;
  budget_.Spend(static_cast<double>(buffer.storage->size()));
  return static_cast<const std::byte*>(peeked_.emplace_back(buffer.storage->OnHost()).get()) +
         x.offset;
}

std::optional<Tensor> PlanningContext::FindCopy(const Tensor& x, DType dtype) {
  const PlannedBuffer& buffer = BufferOf(x);
  if (buffer.role == PlannedBuffer::kConstant)
    return NewConstant(Constant::Of(buffer.storage, x).AsDense(dtype));
  for (const auto& [source, dense] : buffer.copies.items()) {
    if (dense.dtype == dtype && source.dtype == x.dtype && source.offset == x.offset &&
        source.shape == x.shape && Dims(source.strides, x.rank()) == Dims(x.strides, x.rank()))
      return dense;
  }
  return std::nullopt;
}

void PlanningContext::KeepCopy(const Tensor& x, const Tensor& copy) {
  constexpr size_t kMaxCopies = 8;  // Keeps the search short.
  ArenaList<PlannedBuffer::Copy>& copies = BufferOf(x).copies;
  if (copies.items().size() < kMaxCopies) copies.Append(*lasting, {Lasting(x), Lasting(copy)});
}

void PlanningContext::Name(Mark mark, std::string_view op, std::string_view label) {
  if (mark.launches == launches.size()) return;
  for (std::string_view* text : {&op, &label})
    *text = {lasting->Copy(std::span(*text)).data(), text->size()};
  for (PlannedLaunch& launch : std::span(launches).subspan(mark.launches)) {
    launch.op = op;
    launch.label = label;
  }
}

void PlanningContext::Label(Mark mark, std::string_view label) {
  if (mark.launches == launches.size()) return;
  label = {lasting->Copy(std::span(label)).data(), label.size()};
  for (PlannedLaunch& launch : std::span(launches).subspan(mark.launches)) {
    if (launch.label.empty()) launch.label = label;
  }
}

void PlanningContext::EvaluateIfKnown(Mark mark, bool always) {
  const std::span<PlannedLaunch> pending = std::span(launches).subspan(mark.launches);
  const auto is_new = [&](const PlannedBuffer& buffer) {
    return buffer.role == PlannedBuffer::kTemporary && buffer.serial >= mark.buffers;
  };
  const auto for_each_new = [&](auto visit) {
    for (size_t i = mark.buffers; i < buffers_.size(); ++i) {
      if (buffers_[i].role == PlannedBuffer::kTemporary) visit(buffers_[i]);
    }
  };
  double bytes = 0;
  for_each_new([&](const PlannedBuffer& buffer) { bytes += static_cast<double>(buffer.bytes); });
  bool is_known = always || bytes <= kMaxEvaluatedBytes;
  double work = 0;
  for (size_t i = 0; is_known && i < pending.size(); ++i) {
    for (const Tensor& x : pending[i].inputs) {
      const PlannedBuffer& buffer = BufferOf(x);
      is_known = is_known && (buffer.role == PlannedBuffer::kConstant || is_new(buffer));
      if (is_known && !is_new(buffer) && buffer.storage->held() == nullptr)
        work += static_cast<double>(buffer.storage->size());
    }
    work += WorkOf(pending[i].plan, pending[i].operands());
  }
  if (!is_known || (!always && work > kMaxEvaluatedWork)) return;

  budget_.Spend(bytes + work);
  for_each_new(GiveStorage);
  for (const PlannedLaunch& launch : pending) {
    const double launch_work = WorkOf(launch.plan, launch.operands());
    std::vector<Bytes> computed;
    for (const std::span<Tensor> tensors : {launch.inputs, launch.outputs}) {
      for (Tensor& x : tensors) {
        Storage& storage = *BufferOf(x).storage;
        x.buffer = const_cast<void*>(storage.held() != nullptr
                                         ? storage.held()
                                         : computed.emplace_back(storage.OnHost()).get());
      }
    }
    RunPlan(nullptr, launch.plan, launch.operands());
    interrupt_.After(launch_work);
  }
  launches.resize(mark.launches);
}

}  // namespace opkiln
