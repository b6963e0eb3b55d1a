#include "backends/cpu/device.h"

#include "backends/cpu/thread_pool.h"

namespace opkiln {
namespace {

// More blocks even out threads that start late or run slowly; each costs an atomic and a restart
// of the kernel's loop.
constexpr double kMinCyclesPerBlock = 24576;
constexpr double kMaxBlocksPerThread = 16;

struct Ranges {
  void (*run)(const void*, int64_t, int64_t);
  const void* body;
  int64_t count;
  int64_t grain;
  int64_t grains_per_block;
  int64_t longer_blocks;  // The first so many have one grain more.

  int64_t Start(int64_t block) const {
    return std::min(count, (block * grains_per_block + std::min(block, longer_blocks)) * grain);
  }
};

}  // namespace

bool CpuDevice::TryThreads(int64_t count, int64_t grain, double cycles,
                           void (*run)(const void*, int64_t, int64_t), const void* body) const {
  const int64_t grains = CeilDiv(count, grain);
  const double worth =
      ignores_thresholds_ ? threads_ : std::min<double>(threads_, cycles / kMinCyclesPerThread);
  const int64_t threads = std::min(static_cast<int64_t>(worth), grains);
  if (threads < 2) return false;

  const auto per_thread = static_cast<int64_t>(std::clamp(
      cycles / static_cast<double>(threads) / kMinCyclesPerBlock, 1.0, kMaxBlocksPerThread));
  const int64_t blocks = std::min(threads * per_thread, grains);
  const Ranges ranges{run, body, count, grain, grains / blocks, grains % blocks};
  ThreadPool::Shared().Run({
      .run =
          [](const void* closure, int64_t block) noexcept {
            const Ranges& r = *static_cast<const Ranges*>(closure);
            r.run(r.body, r.Start(block), r.Start(block + 1));
          },
      .closure = &ranges,
      .block_count = blocks,
      .threads = static_cast<int>(threads),
      .limit = threads_,
  });
  return true;
}

}  // namespace opkiln
