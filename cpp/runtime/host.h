// The CPU as the process sees it: its settings, its kernel table, and how a plan gets run.
#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/device.h"

namespace opkiln {

class Host {
 public:
  // A plan's kernel, with the settings that it was chosen for.
  class Kernel {
   public:
    // The thread must be in the DefaultFloatMode.
    void Run(const Plan& plan, const Operands& io) const { candidate_->run(device_, plan, io); }
    bool prepares() const { return candidate_->prepare != nullptr; }
    // Only if it does.
    Prepared Prepare(const Plan& plan, const DenseWeights& weights) const {
      return candidate_->prepare(device_, plan, weights);
    }
    bool restores() const { return candidate_->restore != nullptr; }
    // The dense weights that were prepared.
    Prepared Restore(const Plan& plan, const void* prepared) const {
      return candidate_->restore(device_, plan, prepared);
    }
    Kernel Serial() const { return {device_.Serial(), candidate_}; }
    const std::string& name() const { return candidate_->name; }
    const char* isa() const { return device_.isa(); }

   private:
    friend class Host;
    Kernel(CpuDevice device, const CpuTable::Candidate* candidate)
        : device_(device), candidate_(candidate) {}

    CpuDevice device_;
    const CpuTable::Candidate* candidate_;
  };

  static constexpr const char* kCastName = "cast.numpy";  // What runs a CastPlan.

  // Never destroyed: daemon threads may run kernels while the process exits.
  static Host& Get() {
    static Host* const host = new Host;
    return *host;
  }

  Kernel Select(const Plan& plan, ScalarType scalar) const;
  Kernel WithCurrentThreads(const Kernel& kernel) const {
    return {kernel.device_.WithThreads(threads()), kernel.candidate_};
  }

  // The kernel that Select would choose, and below it why each earlier candidate refused.
  std::string Explain(const Plan& plan, const Operands& io) const;

  CpuDevice device() const { return {*tables_, threads(), ignores_thresholds_}; }
  int threads() const { return own_threads > 0 ? own_threads : threads_.load(); }
  // Gives the calling thread a count of its own, or with 0 none. Returns the one before.
  static int LimitThreads(int threads);
  void set_threads(int64_t threads);
  const char* isa() const { return tables_.load()->isa; }
  void set_isa(std::string_view name);
  void IgnoreThresholds(bool ignores) { ignores_thresholds_ = ignores; }
  CpuTable& table() { return table_; }

 private:
  Host();

  static inline constinit thread_local int own_threads = 0;
  CpuTable table_;
  std::atomic<const SimdTables*> tables_;
  std::atomic<int> threads_{1};
  std::atomic<bool> ignores_thresholds_{false};
};

std::vector<std::string> SupportedIsas();

// "2 inputs -> float32(8, 8)"
std::string DescribeOperands(const Operands& io);

}  // namespace opkiln
