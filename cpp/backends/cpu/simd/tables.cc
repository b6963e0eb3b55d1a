#include "backends/cpu/simd/tables.h"

#include "hwy/targets.h"

namespace opkiln {

// Defined by target.cc, for each target that CMakeLists.txt lists.
namespace N_AVX3 {
void AddKernels(SimdTables& tables);
}
namespace N_AVX3_DL {
void AddShuffleKernels(SimdTables& tables);
}
namespace N_AVX2 {
void AddKernels(SimdTables& tables);
}
namespace N_SSE2 {
void AddKernels(SimdTables& tables);
}
namespace N_NEON_WITHOUT_AES {
void AddKernels(SimdTables& tables);
}

const std::vector<SimdTables>& SupportedSimdTables() {
  // Never destroyed: daemon threads may run kernels while the process exits.
  static const auto* const supported = [] {
    auto* all = new std::vector<SimdTables>;
    const auto add = [&](const char* isa, void (*add_kernels)(SimdTables&)) {
      all->emplace_back().isa = isa;
      add_kernels(all->back());
    };
#if HWY_ARCH_X86_64
    const int64_t targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0) add("avx512", N_AVX3::AddKernels);
    if ((targets & HWY_AVX3_DL) != 0) N_AVX3_DL::AddShuffleKernels(all->back());
    if ((targets & HWY_AVX2) != 0) add("avx2", N_AVX2::AddKernels);
    add("sse2", N_SSE2::AddKernels);
#else
    add("neon", N_NEON_WITHOUT_AES::AddKernels);
#endif
    return all;
  }();
  return *supported;
}

}  // namespace opkiln
