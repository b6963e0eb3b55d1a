#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/move/rows.h"
#include "kernels/kernel_table.h"

namespace opkiln {

// What one iteration of a loop costs. The device takes the slower of the two.
struct Cost {
  int64_t bytes = 0;   // Read and written.
  int64_t cycles = 0;  // Of arithmetic.
  int64_t grain = 1;   // Blocks start at multiples of this many iterations.
};

// A grain that starts every block of elements on a cache line.
inline constexpr int64_t kLineGrain = 64;

// What a CPU functor runs on: an instruction set and a number of threads. It is a cheap value.
class CpuDevice {
 public:
  // Below about 1.5 us of work each, a second thread gains nothing (Zen 4).
  static constexpr int64_t kMinCyclesPerThread = 4096;
  // Non-temporal stores skip reading the output, but lose to ordinary ones while it fits in the
  // last-level cache. This is half of that cache on Zen 3 and Zen 4.
  static constexpr int64_t kMinStreamedBytes = int64_t{16} << 20;

  // `ignores_thresholds` lets small tests reach the paths of large jobs: every job is threaded,
  // about a third are streamed, and a candidate does not refuse a job for being small.
  CpuDevice(const SimdTables& tables, int threads, bool ignores_thresholds = false)
      : tables_(&tables), threads_(threads), ignores_thresholds_(ignores_thresholds) {}

  const char* isa() const { return tables_->isa; }
  // The row kernels, by family.
  const MoveKernels& move() const { return *tables_->move; }
  const MapKernels& map() const { return *tables_->map; }
  const ReduceKernels& reduce() const { return *tables_->reduce; }
  const MatMulKernels& matmul() const { return *tables_->matmul; }
  const WindowKernels& window() const { return *tables_->window; }

  int threads() const { return threads_; }
  CpuDevice WithThreads(int threads) const { return {*tables_, threads, ignores_thresholds_}; }
  CpuDevice Serial() const { return WithThreads(1); }
  bool ignores_thresholds() const { return ignores_thresholds_; }
  bool ShouldThread(double cycles) const {
    return threads_ > 1 && (cycles >= 2 * kMinCyclesPerThread || ignores_thresholds_);
  }
  bool ShouldStream(int64_t output_bytes) const {
    return output_bytes >= kMinStreamedBytes || (ignores_thresholds_ && output_bytes % 3 == 0);
  }

  // Calls body(first, last) on disjoint ranges that cover [0, count). It must not throw.
  template <typename Body>
  void ParallelFor(int64_t count, Cost cost, const Body& body) const {
    constexpr double kCyclesPerByte = 1.0 / 32;
    const double cycles =
        static_cast<double>(count) * std::max(static_cast<double>(cost.bytes) * kCyclesPerByte,
                                              static_cast<double>(cost.cycles));
    if (ShouldThread(cycles)) {
      const auto run = [](const void* closure, int64_t first, int64_t last) {
        (*static_cast<const Body*>(closure))(first, last);
      };
      if (TryThreads(count, cost.grain, cycles, run, &body)) return;
    }
    if (count > 0) body(0, count);
  }

 private:
  bool TryThreads(int64_t count, int64_t grain, double cycles,
                  void (*run)(const void*, int64_t, int64_t), const void* body) const;

  const SimdTables* tables_;
  int threads_;
  bool ignores_thresholds_;
};

template <typename T = std::byte>
T* Data(const Tensor& x) {
  return reinterpret_cast<T*>(HostAddress(x));
}

using CpuTable = KernelTable<CpuDevice>;

}  // namespace opkiln
