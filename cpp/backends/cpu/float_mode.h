#pragma once

#include <cstdint>

namespace opkiln {

// Rounds to nearest, keeps subnormals and masks traps while it lives, and then restores the
// thread's mode. Other libraries leave flush-to-zero on; results must not depend on that, nor on
// which thread ran a block.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(Read()) {
    if (IsUnusual()) [[unlikely]] {
      Write(kDefault);
    }
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (IsUnusual()) [[unlikely]] {
      Write(saved_);
    }
  }

 private:
#if defined(__x86_64__)
  using Register = uint32_t;  // MXCSR
  static constexpr Register kDefault = 0x1F80;
  static constexpr Register kStatusBits = 0x3F;
  static Register Read() {
    Register value = 0;
    asm volatile("stmxcsr %0" : "=m"(value));
    return value;
  }
  static void Write(Register value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#elif defined(__aarch64__)
  using Register = uint64_t;  // FPCR
  static constexpr Register kDefault = 0;
  static constexpr Register kStatusBits = 0;
  static Register Read() {
    Register value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void Write(Register value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "opkiln supports x86-64 and AArch64"
#endif

  bool IsUnusual() const { return (saved_ & ~kStatusBits) != kDefault; }

  Register saved_;
};

}  // namespace opkiln
