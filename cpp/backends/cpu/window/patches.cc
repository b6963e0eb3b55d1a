#include "backends/cpu/window/patches.h"

namespace opkiln::cpu {

void ForEachRun(const CpuDevice& device, const Window& window, int64_t pixel_vectors,
                const RunVisitor& visit) {
  const Loop rows[] = {{window.batch, {0, 0}}, {window.rows.output, {0, 0}}};
  const int64_t width = window.columns.output;
  const Cost cost{.cycles = std::min<int64_t>(window.MostTaps() + 2, 1 << 20) *
                            std::min<int64_t>(pixel_vectors, 1 << 20),
                  .grain = std::min<int64_t>(width, 1024)};
  device.ParallelFor(IterationCount(rows) * width, cost, [&](int64_t first, int64_t last) {
    ForEachLine(rows, width, first, last, [&](const Odometer& at, int64_t start, int64_t count) {
      visit({at.index(0), at.index(1), {start, start + count}, window.rows.Taps(at.index(1)), {}});
    });
  });
}

}  // namespace opkiln::cpu
