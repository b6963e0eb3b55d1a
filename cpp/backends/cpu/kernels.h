// The CPU's functors, by the file that registers them.
#pragma once

#include "backends/cpu/device.h"

namespace opkiln::cpu {

void RegisterFill(CpuTable& table);
void RegisterCopy(CpuTable& table);
void RegisterConcatAndSplit(CpuTable& table);
void RegisterAddN(CpuTable& table);

inline void RegisterKernels(CpuTable& table) {
  RegisterFill(table);
  RegisterCopy(table);
  RegisterConcatAndSplit(table);
  RegisterAddN(table);
}

}  // namespace opkiln::cpu
