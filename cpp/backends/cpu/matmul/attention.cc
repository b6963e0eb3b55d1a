#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/rows.h"
#include "backends/cpu/move/copier.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

template <typename T>
void TransposeItems(const MoveKernels& move, const T* src, int64_t src_step, T* dst,
                    int64_t dst_step, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  TransposeTile(move, {reinterpret_cast<const std::byte*>(src), src_step * kSize},
                {reinterpret_cast<std::byte*>(dst), dst_step * kSize}, kSize, rows, columns);
}

// Calls the kernel for each `step` queries of each head.
template <typename T>
void Attend(const CpuDevice& device, const AttentionPlan& plan, const Operands& io, int64_t step,
            void (*kernel)(const AttentionPlan&, const Queries<T>&, T*)) {
  using enum AttentionPlan::Input;
  const int64_t blocks = CeilDiv(plan.queries, step);
  const Cost cost{.cycles = plan.keys * (plan.depth + plan.value_depth) * step / 8 + 256};
  device.ParallelFor(IterationCount(plan.heads) * blocks, cost, [&](int64_t task, int64_t last) {
    for (; task < last; ++task) {
      const int64_t head = task / blocks;
      const int64_t first = task % blocks * step;
      const NestOdometer at(plan.heads, head);
      const auto start = [&](size_t input, int64_t row) {
        return Data(io.inputs[input]) + at.offset(input) +
               row * plan.row_strides[input] * io.inputs[input].dtype.bytes;
      };
      kernel(plan,
             {.first = first,
              .count = std::min(step, plan.queries - first),
              .q = reinterpret_cast<const T*>(start(kQ, first)),
              .k = reinterpret_cast<const T*>(start(kK, 0)),
              .v = reinterpret_cast<const T*>(start(kV, 0)),
              .mask = plan.mask == MaskKind::kNone ? nullptr : start(kMask, first),
              .out = Data<T>(io.outputs[0]) + (head * plan.queries + first) * plan.value_depth,
              .move = device.move(),
              .transpose = TransposeItems<T>},
             ThreadScratch<T>());
    }
  });
}

template <typename Device, typename T>
struct AttentionPanelsFunctor {
  using Plan = AttentionPlan;

  static int64_t MostPanels(const Plan& plan, int64_t width) {
    return (kMaxScratchBytes / (width * int64_t{sizeof(T)}) - kAttentionKeys) / PanelRows(plan);
  }
  static Refusal Check(const Device& device, const Plan& plan) {
    const int64_t width = device.matmul().attention.template For<T>().panel_queries;
    // From five on, even a vector of 16 lanes beats taking them one by one (Ice Lake).
    if (plan.queries <= std::min<int64_t>(width / 4, 4)) return "there are few queries";
    return MostPanels(plan, width) > 0 ? kAccept : "the heads are deep";
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const AttentionKernels<T>& simd = device.matmul().attention.template For<T>();
    // Panels that go together share the reading of K and V, but each thread needs several tasks.
    const int64_t width = simd.panel_queries;
    const int64_t all = IterationCount(plan.heads) * CeilDiv(plan.queries, width);
    const int64_t together = std::clamp<int64_t>(all / (int64_t{16} * device.threads()), 1,
                                                 std::min<int64_t>(MostPanels(plan, width), 4));
    Attend<T>(device, plan, io, together * width, simd.by_panel);
  }
};

template <typename Device, typename T>
struct AttentionRowsFunctor {
  using Plan = AttentionPlan;
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    Attend<T>(device, plan, io, 1, device.matmul().attention.template For<T>().by_row);
  }
};

}  // namespace

void RegisterAttention(CpuTable& table) {
  table.Add<AttentionPanelsFunctor>("panels", kWideFloatTypes);
  table.Add<AttentionRowsFunctor>("rows", kWideFloatTypes);
}

}  // namespace opkiln::cpu
