// The files that include this are compiled once per instruction set, each time into a namespace of
// that set's own. Only code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE may use its
// instructions, so nothing that the linker shares between the copies does.
#pragma once

#include "backends/cpu/simd/tables.h"
#include "core/dims.h"
#include "hwy/cache_control.h"
#include "hwy/highway.h"

namespace opkiln::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr int64_t kVector = HWY_MAX_BYTES;
inline constexpr int kRegisters = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32;
inline constexpr int64_t kLine = 64;  // Bytes in a cache line.

inline const uint8_t* U8(const std::byte* p) { return reinterpret_cast<const uint8_t*>(p); }
inline uint8_t* U8(std::byte* p) { return reinterpret_cast<uint8_t*>(p); }

}  // namespace opkiln::HWY_NAMESPACE
