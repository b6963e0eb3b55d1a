// The GPU's candidates, by the file that registers them. They are plain functions: the element type
// is chosen in the driver, where the templates over it are.
#pragma once

#include "backends/gpu/device.h"

namespace opkiln::gpu {

void RegisterMovement(GpuTable& table);
void RegisterGather(GpuTable& table);
void RegisterScatter(GpuTable& table);
void RegisterMap(GpuTable& table);
void RegisterAddN(GpuTable& table);
void RegisterReduce(GpuTable& table);
void RegisterScan(GpuTable& table);
void RegisterTopK(GpuTable& table);
void RegisterNormalize(GpuTable& table);
void RegisterAttention(GpuTable& table);
void RegisterResample(GpuTable& table);
void RegisterMatMul(GpuTable& table);
void RegisterQuantized(GpuTable& table);
void RegisterSoftmax(GpuTable& table);
void RegisterWindows(GpuTable& table);

inline void RegisterKernels(GpuTable& table) {
  RegisterMovement(table);
  RegisterGather(table);
  RegisterScatter(table);
  RegisterMap(table);
  RegisterAddN(table);
  RegisterReduce(table);
  RegisterScan(table);
  RegisterTopK(table);
  RegisterNormalize(table);
  RegisterAttention(table);
  RegisterResample(table);
  RegisterMatMul(table);
  RegisterQuantized(table);
  RegisterSoftmax(table);
  RegisterWindows(table);
}

}  // namespace opkiln::gpu
