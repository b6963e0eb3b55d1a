// Weight decay leaves the weights that read an unused channel subnormal. Intel's cores take over a
// hundred cycles to multiply by one, so a few such layers can be most of a model's time.
#include <atomic>
#include <bit>
#include <cmath>

#include "core/memory.h"
#include "graph/rewrite.h"
#include "runtime/host.h"

namespace opkiln {
namespace {

// Beside a weight of this size, a subnormal one is far below the rounding error of their sum.
constexpr float kLeastLiveWeight = 0x1p-60F;

bool IsSubnormal(float x) { return (std::bit_cast<uint32_t>(x) << 1) - 1 < (1U << 24) - 1; }

bool HoldsSubnormal(const float* items, int64_t count) {
  constexpr int64_t kRun = 256;  // The compiler vectorises a loop of known length.
  std::atomic<bool> found = std::any_of(items + count / kRun * kRun, items + count, IsSubnormal);
  Host::Get().device().ParallelFor(count / kRun, {.cycles = kRun / 2},
                                   [&](int64_t run, int64_t last) {
                                     uint32_t any = 0;
                                     for (; run < last; ++run) {
                                       for (int64_t i = 0; i < kRun; ++i)
                                         any |= IsSubnormal(items[run * kRun + i]) ? 1 : 0;
                                     }
                                     if (any != 0) found = true;
                                   });
  return found;
}

// Dense weights have a filter in each row for a convolution, and in each column for a matrix. The
// result is computed when a schedule packs or uploads it.
Constant WithoutDeadWeights(const Constant& given, bool filters_are_rows) {
  const int64_t bytes = CheckedBytes(given.dims(), sizeof(float));
  const auto compute = [weights = given.AsDense(given.dtype), filters_are_rows, bytes] {
    const Bytes held = weights.storage->OnHost();
    const auto* src = reinterpret_cast<const float*>(HostAddress(weights.At(held.get())));
    const std::shared_ptr<void> memory = AllocateAligned(bytes);
    auto* dst = static_cast<float*>(memory.get());
    const int64_t rows = weights.shape[0];
    const int64_t columns = weights.dims().From(1).Product();
    std::vector<uint8_t> is_live(filters_are_rows ? rows : columns);
    const auto for_each_weight = [&](auto visit) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column)
          visit(row * columns + column, is_live[filters_are_rows ? row : column]);
      }
    };
    for_each_weight([&](int64_t i, uint8_t& live) {
      if (std::abs(src[i]) >= kLeastLiveWeight) live = 1;
    });
    for_each_weight([&](int64_t i, uint8_t live) {
      dst[i] = live != 0 && IsSubnormal(src[i]) ? std::copysign(0.0F, src[i]) : src[i];
    });
    return Bytes(memory);
  };
  return Constant::Dense(std::make_shared<Storage>(compute, bytes), given.dtype, given.dims());
}

}  // namespace

void FlushDeadWeights(Graph& graph, Budget& budget) {
  std::unordered_map<std::shared_ptr<Storage>, bool> holds_subnormal;
  std::map<std::pair<ValueId, bool>, ValueId> flushed;
  for (Node& node : graph.nodes) {
    const bool is_conv = node.Is("onnx.conv2d");
    if (!is_conv && !node.Is("matmul")) continue;
    const Constant* weights = graph.ConstantAt(node.inputs[1]);
    if (weights == nullptr || weights->dtype.scalar != ScalarType::kFloat32 ||
        weights->half_type() != ScalarType::kOpaque || weights->dims().Product() == 0 ||
        (is_conv ? weights->dims().rank() < 3 : weights->dims().rank() != 2)) {
      continue;
    }
    const auto [holds, is_unread] = holds_subnormal.try_emplace(weights->storage);
    if (Storage& storage = *weights->storage; is_unread) {
      budget.Spend(static_cast<double>(storage.size()));
      holds->second =
          HoldsSubnormal(static_cast<const float*>(storage.OnHost().get()), storage.size() / 4);
    }
    if (!holds->second) continue;
    const auto [entry, is_new] = flushed.try_emplace({node.inputs[1], is_conv});
    if (is_new) entry->second = graph.NewValue(WithoutDeadWeights(*weights, is_conv));
    node.inputs[1] = entry->second;
  }
}

}  // namespace opkiln
