#include "backends/cpu/simd/target.h"

namespace opkiln::HWY_NAMESPACE {

void AddKernels(SimdTables& tables) {
  AddMoveKernels(tables);
  AddShuffleKernels(tables);
  AddTransposeKernels(tables);
  AddSumKernels(tables);
  AddElementwiseKernels(tables);
  AddSoftmaxKernels(tables);
  AddPoolKernels(tables);
  AddDepthwiseKernels(tables);
  AddConvKernels(tables);
  AddWinogradKernels(tables);
}

}  // namespace opkiln::HWY_NAMESPACE
