#include "sweep.h"

#include <algorithm>
#include <stdexcept>
#include <string_view>

#include "backends/cpu/kernels.h"

namespace opkiln::test {

void ForEachIsaAndEdge(const std::function<void(const SimdTables&, Edge)>& body) {
  for (const SimdTables& tables : SupportedSimdTables()) {
    for (const Edge edge : kEdges) {
      if (testing::Test::HasFailure()) return;
      SCOPED_TRACE(std::string(tables.isa) + (edge == Edge::kStart ? ", start" : ", end"));
      body(tables, edge);
    }
  }
}

Tensor GuardedContext::Place(const Array& x) {
  return x.At(buffers_.emplace_back(x.storage, edge_).data());
}

std::vector<Tensor> GuardedContext::Place(const std::vector<Array>& arrays) {
  std::vector<Tensor> tensors;
  tensors.reserve(arrays.size());
  for (const Array& x : arrays) tensors.push_back(Place(x));
  return tensors;
}

Tensor GuardedContext::Output(DType dtype, Dims shape, InPlace) {
  return outputs_.emplace_back(Scratch(dtype, shape));
}

Tensor GuardedContext::Scratch(DType dtype, Dims shape) {
  const GuardedBuffer& buffer = buffers_.emplace_back(CheckedBytes(shape, dtype.bytes), edge_);
  return {buffer.data(), 0, dtype, arena().Copy(shape.span()),
          DenseStrides(arena(), shape, dtype.bytes)};
}

Tensor GuardedContext::Literal(DType dtype, Dims shape, const Writer& write) {
  const Tensor literal = Scratch(dtype, shape);
  write(HostAddress(literal));
  return literal;
}

void GuardedContext::Launch(const Plan& plan, Tensors inputs, Tensors outputs) {
  Operands io{inputs, outputs};
  const CpuTable::Candidate* candidate =
      table_.Select(device_, plan, io.scalar(), [](const CpuTable::Candidate&, Refusal) {});
  if (candidate == nullptr) throw std::logic_error("no kernel accepts the plan");
  launched_.push_back(candidate->name);
  const auto* conv = std::get_if<ConvPlan>(&plan);
  const DenseWeights weights = [&] { return Prepared(Prepared(), HostAddress(inputs[1])); };
  const bool prepares =
      conv != nullptr ? conv->weights.is_constant : packs && candidate->prepare != nullptr;
  const Prepared prepared = prepares ? candidate->prepare(device_, plan, weights) : nullptr;
  io.prepared = prepared.get();
  candidate->run(device_, plan, io);
}

Sweep::Sweep(const std::string& kernel) {
  cpu::RegisterKernels(table_);
  for (const std::string& name : table_.names()) {
    if (name.starts_with(kernel + ".")) candidates_.push_back(name);
  }
  EXPECT_FALSE(candidates_.empty()) << "there is no kernel named " << kernel;
}

void Sweep::Run(const std::string& what, const std::function<void(GuardedContext&)>& body) {
  SCOPED_TRACE(what);
  ForEachIsaAndEdge([&](const SimdTables& tables, Edge edge) {
    for (const std::string& candidate : candidates_) {
      table_.Prefer(candidate);
      for (const int threads : {1, 3}) {
        SCOPED_TRACE(candidate + (threads == 1 ? " preferred" : " preferred, three threads"));
        GuardedContext ctx(table_, CpuDevice(tables, threads, /*ignores_thresholds=*/threads > 1),
                           edge);
        body(ctx);
        launched_.insert(ctx.launched().begin(), ctx.launched().end());
      }
    }
  });
}

void Sweep::ExpectEveryCandidateRan(const std::string& except) const {
  if (testing::Test::HasFailure()) return;
  // The byte permutations are missing from the x86 baseline.
  if (std::string_view(SupportedSimdTables().front().isa) == "sse2") return;
  for (const std::string& candidate : candidates_) {
    if (candidate == except) continue;
    EXPECT_TRUE(launched_.contains(candidate)) << "no case reached " << candidate;
  }
}

}  // namespace opkiln::test
