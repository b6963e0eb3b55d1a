// Weight decay leaves the weights and biases of unused channels subnormal. Intel's cores take over
// a hundred cycles for a multiply that meets one, which made a text detector three times as slow.
#include <atomic>
#include <bit>
#include <cmath>

#include "graph/rewrite.h"
#include "runtime/host.h"

namespace opkiln {
namespace {

// Beside a smaller weight than this, a subnormal one might count.
constexpr double kLeastLiveWeight = 0x1p-60;

bool HoldsSubnormal(const float* items, int64_t count) {
  const auto is_subnormal = [](float x) {
    return (std::bit_cast<uint32_t>(x) << 1) - 1 < (uint32_t{1} << 24) - 1;
  };
  constexpr int64_t kRun = 256;  // The compiler vectorises a loop of known length.
  std::atomic<bool> found = std::any_of(items + count / kRun * kRun, items + count, is_subnormal);
  Host::Get().device().ParallelFor(count / kRun, {.cycles = kRun / 2},
                                   [&](int64_t run, int64_t last) {
                                     uint32_t any = 0;
                                     for (; run < last; ++run) {
                                       for (int64_t i = 0; i < kRun; ++i)
                                         any |= is_subnormal(items[run * kRun + i]) ? 1 : 0;
                                     }
                                     if (any != 0) found = true;
                                   });
  return found;
}

std::optional<Constant> WithoutSubnormals(const Constant& weights) {
  std::vector<double> values = weights.ToDoubles();
  if (std::ranges::none_of(values, [](double x) { return std::abs(x) >= kLeastLiveWeight; }))
    return std::nullopt;
  for (double& x : values) {
    if (std::abs(x) < std::numeric_limits<float>::min()) x = std::copysign(0.0, x);
  }
  Constant flushed = Constant::FromValues(values, weights.dims(), weights.dtype);
  flushed.storage = Storage::Yielding(flushed.storage->OnHost(), flushed.storage->size());
  return flushed;
}

}  // namespace

void FlushDeadWeights(Graph& graph, Budget& budget) {
  std::unordered_map<std::shared_ptr<Storage>, bool> holds_subnormal;
  std::unordered_map<ValueId, ValueId> flushed;
  const auto flush = [&](ValueId& value) {
    const Constant* constant = graph.ConstantAt(value);
    if (constant == nullptr || constant->dtype.scalar != ScalarType::kFloat32 ||
        constant->half_type() != ScalarType::kOpaque)
      return;
    const auto [holds, is_unread] = holds_subnormal.try_emplace(constant->storage);
    if (Storage& storage = *constant->storage; is_unread) {
      budget.Spend(static_cast<double>(storage.size()));
      holds->second =
          HoldsSubnormal(static_cast<const float*>(storage.OnHost().get()), storage.size() / 4);
    }
    if (!holds->second) return;
    const auto [entry, is_new] = flushed.try_emplace(value, value);
    if (is_new) {
      budget.Spend(12 * static_cast<double>(constant->dims().Product()));
      if (const auto without = WithoutSubnormals(*constant))
        entry->second = graph.NewValue(*without);
    }
    value = entry->second;
  };

  const Links links(graph);
  for (Node& node : graph.nodes) {
    const bool is_float_product =
        node.Is("matmul") || node.Is("onnx.conv2d") || node.Is("onnx.conv_transpose2d");
    if (!is_float_product || graph.ConstantAt(node.inputs[1]) == nullptr) continue;
    std::for_each(node.inputs.begin() + 1, node.inputs.end(), flush);
    Node* bias = links.OnlyReaderOf(node.outputs[0]);
    if (bias != nullptr && bias->Is("add")) std::ranges::for_each(bias->inputs, flush);
  }
}

}  // namespace opkiln
