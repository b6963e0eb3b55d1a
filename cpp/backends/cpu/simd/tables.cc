#include "backends/cpu/simd/tables.h"

#include "hwy/targets.h"

namespace opkiln {

// Each family defines its function for each target that CMakeLists.txt lists.
#define OPKILN_DECLARE_TARGET(target, isa)                                                       \
  namespace target {                                                                             \
  MoveKernels* NewMoveKernels();                                                                 \
  MapKernels* NewMapKernels();                                                                   \
  ReduceKernels* NewReduceKernels();                                                             \
  MatMulKernels* NewMatMulKernels();                                                             \
  WindowKernels* NewWindowKernels();                                                             \
  inline SimdTables NewTables(const MoveKernels* move = NewMoveKernels()) {                      \
    return {                                                                                     \
        isa, move, NewMapKernels(), NewReduceKernels(), NewMatMulKernels(), NewWindowKernels()}; \
  }                                                                                              \
  }

#if HWY_ARCH_X86_64
OPKILN_DECLARE_TARGET(N_AVX3, "avx512")
OPKILN_DECLARE_TARGET(N_AVX2, "avx2")
OPKILN_DECLARE_TARGET(N_SSE2, "sse2")
namespace N_AVX3_DL {
void AddShuffleKernels(MoveKernels& move);
}
#else
OPKILN_DECLARE_TARGET(N_NEON_WITHOUT_AES, "neon")
#endif

const std::vector<SimdTables>& SupportedSimdTables() {
  // Never destroyed: daemon threads may run kernels while the process exits.
  static const auto* const supported = [] {
    auto* all = new std::vector<SimdTables>;
#if HWY_ARCH_X86_64
    const int64_t targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0) {
      MoveKernels* move = N_AVX3::NewMoveKernels();
      if ((targets & HWY_AVX3_DL) != 0) N_AVX3_DL::AddShuffleKernels(*move);
      all->push_back(N_AVX3::NewTables(move));
    }
    if ((targets & HWY_AVX2) != 0) all->push_back(N_AVX2::NewTables());
    all->push_back(N_SSE2::NewTables());
#else
    all->push_back(N_NEON_WITHOUT_AES::NewTables());
#endif
    return all;
  }();
  return *supported;
}

}  // namespace opkiln
