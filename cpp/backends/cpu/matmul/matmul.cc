#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/gemm.h"

namespace opkiln::cpu {
namespace {

// The client of Gemm whose A is a plain matrix.
template <typename T>
class StridedMatrices {
 public:
  using Real = Accumulator<T>;

  StridedMatrices(const CpuDevice& device, const MatMulPlan& plan)
      : move_(device.move()), simd_(device.matmul().gemm.For<T>()), plan_(plan) {}

  GemmItem ItemAt(int64_t index) const {
    const Odometer at(plan_.batch, index);
    return {.a = at.offset(0) / int64_t{sizeof(T)},
            .b = at.offset(1) / int64_t{sizeof(T)},
            .c = index * plan_.m * plan_.n,
            .bias = 0,
            .packed = 0};
  }

  bool gathers() const { return kIsHalf<T> || plan_.a_step != 1; }

  void FindRows(const T* a, Range rows, const DepthBlock& depth, GemmScratch<Real>& scratch) const {
    a += rows.first * plan_.lda + depth.start * plan_.a_step;
    if constexpr (kIsHalf<T>) {
      const bool is_one_run = plan_.lda == depth.length;
      if (is_one_run) simd_.widen(a, rows.size() * depth.length, scratch.gathered);
      for (int64_t i = 0; i < rows.size(); ++i) {
        Real* widened = scratch.gathered + i * depth.length;
        if (!is_one_run) simd_.widen(a + i * plan_.lda, depth.length, widened);
        scratch.rows[i] = widened;
      }
    } else {
      int64_t lda = plan_.lda;
      if (constexpr int64_t kSize = sizeof(T); plan_.a_step != 1) {
        TransposeTile(move_, {reinterpret_cast<const std::byte*>(a), plan_.a_step * kSize},
                      {reinterpret_cast<std::byte*>(scratch.gathered), depth.length * kSize}, kSize,
                      depth.length, rows.size());
        a = scratch.gathered;
        lda = depth.length;
      }
      for (int64_t i = 0; i < rows.size(); ++i) scratch.rows[i] = a + i * lda;
    }
  }

 private:
  const MoveKernels& move_;
  const GemmKernels<T>& simd_;
  const MatMulPlan& plan_;
};

template <typename Device, typename T>
struct MatMulFunctor {
  using Plan = MatMulPlan;

  static Packing<T> PackingOf(const Device& device, const Plan& plan) {
    return {device, plan.k, plan.n, 1, plan.weights.half_type};
  }
  static Prepared Prepare(const Device& device, const Plan& plan, const DenseWeights& weights) {
    return PackingOf(device, plan).Pack(weights().get());
  }
  static Prepared Restore(const Device& device, const Plan& plan, const void* packed) {
    return PackingOf(device, plan).Unpack(packed);
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const GemmShape shape{.batch = IterationCount(plan.batch),
                          .m = plan.m,
                          .n = plan.n,
                          .k = plan.k,
                          .segment_length = plan.k,
                          .ldb = plan.ldb,
                          .ldc = plan.ldc > 0 ? plan.ldc : plan.n,
                          .epilogue = plan.epilogue,
                          .half_type = plan.weights.half_type,
                          .b_step = plan.b_step};
    const StridedMatrices<T> client(device, plan);
    Gemm<T, StridedMatrices<T>>(device, shape, client, io).Run();
  }
};

// Many products, each too small to repay the loops around a tile. A sum takes its terms in the same
// order as there.
template <typename Device, typename T>
struct SmallMatMulFunctor {
  using Plan = MatMulPlan;
  static constexpr int64_t kMaxSide = 16;

  static Refusal Check(const Device& device, const Plan& plan) {
    if (plan.batch.empty()) return "there is one product";
    if (plan.n > device.matmul().gemm.template For<T>().lanes ||
        std::max(plan.m, plan.k) > kMaxSide)
      return "the matrices are not small";
    if (plan.a_step != 1 || plan.b_step != 1) return "a matrix is transposed";
    const Epilogue& epilogue = plan.epilogue;
    const bool is_plain =
        !epilogue.has_bias && !epilogue.has_residual && epilogue.activation == Activation::kNone;
    return is_plain ? kAccept : "there is an epilogue";
  }

  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const Loop& line = plan.batch.back();
    const Cost cost{.cycles = plan.m * plan.k + 8};
    device.ParallelFor(IterationCount(plan.batch), cost, [&](int64_t first, int64_t last) {
      T* c = Data<T>(io.outputs[0]) + first * plan.m * plan.n;
      ForEachLine(plan.batch.first(plan.batch.size() - 1), line.size, first, last,
                  [&](const Odometer& at, int64_t start, int64_t count) {
                    const auto operand = [&](int i) {
                      return reinterpret_cast<const T*>(Data(io.inputs[i]) + at.offset(i) +
                                                        start * line.stride[i]);
                    };
                    device.matmul().gemm.template For<T>().small(
                        plan, {count, {line.stride[0], line.stride[1]}}, operand(0), operand(1), c);
                    c += count * plan.m * plan.n;
                  });
    });
  }
};

}  // namespace

void RegisterMatMul(CpuTable& table) {
  table.Add<SmallMatMulFunctor>("small", kProductTypes);
  table.Add<MatMulFunctor>("tiles", kProductTypes);
}

}  // namespace opkiln::cpu
