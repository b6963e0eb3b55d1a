#include "backends/cpu/matmul/blocking.h"

namespace opkiln::cpu {

// The threads share out (row block, item, panel), and there are as many blocks as even that out.
void ForEachRowBlock(const CpuDevice& device, int64_t m, int64_t most_rows, const Panels& panels,
                     int64_t batch, int64_t k, const RowBlockVisitor& visit) {
  const int64_t per_block = batch * panels.count();
  const int64_t row_cycles = panels.most_vectors() * (k + 4);
  const auto cycles_for = [&](int64_t rows) { return std::max<int64_t>(rows, 4) * row_cycles; };
  // A job too small for threads is not cut for them: each block would pack B again.
  if (m <= most_rows && !device.ShouldThread(static_cast<double>(cycles_for(m) * per_block))) {
    for (int64_t item = 0; item < batch; ++item) visit({0, m}, item, {0, panels.count()});
    return;
  }

  const int64_t tiles = CeilDiv(m, kTileRows);
  const int64_t threads = device.threads();
  int64_t blocks = CeilDiv(tiles, most_rows / kTileRows);
  while (blocks * per_block % threads != 0 && blocks * per_block < 8 * threads && blocks < tiles)
    ++blocks;
  // With only a few tiles to a block, whole ones would be shared unevenly.
  const int64_t unit = tiles < 8 * blocks ? 1 : kTileRows;
  Cost cost{.cycles = cycles_for(m / blocks)};
  if (m <= kFewRows) {  // Bound by memory, which long runs of B's rows read best.
    cost.grain = CeilDiv(blocks * per_block, threads);
  } else if (blocks % threads == 0 || blocks >= 8 * threads) {
    cost.grain = per_block;
  }
  device.ParallelFor(blocks * per_block, cost, [&](int64_t first, int64_t last) {
    while (first < last) {
      const Range units = ShareOf(CeilDiv(m, unit), blocks, first / per_block);
      const int64_t panel = first % panels.count();
      const int64_t count = std::min(panels.count() - panel, last - first);
      visit({units.first * unit, std::min(units.last * unit, m)},
            first % per_block / panels.count(), {panel, panel + count});
      first += count;
    }
  });
}

}  // namespace opkiln::cpu
