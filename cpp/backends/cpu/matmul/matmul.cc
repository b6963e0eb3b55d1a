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
      : simd_(device.matmul().gemm.For<T>()), plan_(plan) {}

  GemmItem ItemAt(int64_t index) const {
    const Odometer at(plan_.batch, index);
    return {.a = at.offset(0) / int64_t{sizeof(T)},
            .b = at.offset(1) / int64_t{sizeof(T)},
            .c = index * plan_.m * plan_.n,
            .bias = 0,
            .packed = 0};
  }

  bool gathers() const { return kIsHalf<T>; }

  void FindRows(const T* a, Range rows, const DepthBlock& depth, GemmScratch<Real>& scratch) const {
    a += rows.first * plan_.lda + depth.start;
    if constexpr (kIsHalf<T>) {
      const bool is_one_run = plan_.lda == depth.length;
      if (is_one_run) simd_.widen(a, rows.size() * depth.length, scratch.gathered);
      for (int64_t i = 0; i < rows.size(); ++i) {
        Real* widened = scratch.gathered + i * depth.length;
        if (!is_one_run) simd_.widen(a + i * plan_.lda, depth.length, widened);
        scratch.rows[i] = widened;
      }
    } else {
      const int64_t lda = plan_.lda;
      for (int64_t i = 0; i < rows.size(); ++i) scratch.rows[i] = a + i * lda;
    }
  }

 private:
  const GemmKernels<T>& simd_;
  const MatMulPlan& plan_;
};

template <typename Device, typename T>
struct MatMulFunctor {
  using Plan = MatMulPlan;

  static Prepared Prepare(const Device& device, const Plan& plan, const DenseWeights& weights) {
    return PackB(device, static_cast<const T*>(weights().get()), plan.k, plan.n, 1);
  }
  void operator()(const Device& device, const Plan& plan, const Operands& io) const {
    const GemmShape shape{.batch = IterationCount(plan.batch),
                          .m = plan.m,
                          .n = plan.n,
                          .k = plan.k,
                          .segment_length = plan.k,
                          .ldb = plan.ldb,
                          .ldc = plan.n,
                          .epilogue = plan.epilogue};
    const StridedMatrices<T> client(device, plan);
    Gemm<T, StridedMatrices<T>>(device, shape, client, io).Run();
  }
};

}  // namespace

void RegisterMatMul(CpuTable& table) { table.Add<MatMulFunctor>("tiles", kFloatTypes); }

}  // namespace opkiln::cpu
