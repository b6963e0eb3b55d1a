// The CPU's functors, by the file that registers them.
#pragma once

#include "backends/cpu/device.h"

namespace opkiln::cpu {

void RegisterFill(CpuTable& table);
void RegisterCopy(CpuTable& table);
void RegisterConcatAndSplit(CpuTable& table);
void RegisterAddN(CpuTable& table);
void RegisterGather(CpuTable& table);
void RegisterScatter(CpuTable& table);
void RegisterMap(CpuTable& table);
void RegisterReduce(CpuTable& table);
void RegisterScan(CpuTable& table);
void RegisterTopK(CpuTable& table);
void RegisterNormalize(CpuTable& table);
void RegisterAttention(CpuTable& table);
void RegisterResample(CpuTable& table);
void RegisterMatMul(CpuTable& table);
void RegisterBFloat16(CpuTable& table);
void RegisterIntegerConv(CpuTable& table);
void RegisterBlockMatMul(CpuTable& table);
void RegisterSoftmax(CpuTable& table);
void RegisterPool(CpuTable& table);
void RegisterDepthwise(CpuTable& table);
void RegisterWinograd(CpuTable& table);
void RegisterConv(CpuTable& table);

inline void RegisterKernels(CpuTable& table) {
  RegisterFill(table);
  RegisterCopy(table);
  RegisterConcatAndSplit(table);
  RegisterAddN(table);
  RegisterGather(table);
  RegisterScatter(table);
  RegisterMap(table);
  RegisterReduce(table);
  RegisterScan(table);
  RegisterTopK(table);
  RegisterNormalize(table);
  RegisterAttention(table);
  RegisterResample(table);
  RegisterSoftmax(table);
  RegisterPool(table);
  RegisterDepthwise(table);
  RegisterWinograd(table);
  RegisterBFloat16(table);
  RegisterMatMul(table);
  RegisterConv(table);
  RegisterIntegerConv(table);
  RegisterBlockMatMul(table);
}

}  // namespace opkiln::cpu
