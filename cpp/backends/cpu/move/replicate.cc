#include "backends/cpu/move/replicate.h"

#include "backends/cpu/move/copier.h"
#include "backends/cpu/scratch.h"

namespace opkiln::cpu {
namespace {

// The loop that is cut into blocks: the outermost whose iterations fit one. If there is none, the
// run itself is cut, and the result is loops.size().
size_t FindCut(const CopyPlan& plan) {
  size_t cut = 0;
  while (cut < plan.loops.size() && plan.loops[cut].stride[kDst] > kStagingBytes) ++cut;
  return cut;
}

}  // namespace

Refusal CheckReplicate(const CopyPlan& plan) {
  if (TotalBytes(plan) < 2 * kStagingBytes) return "the output is small";
  if (FirstDenseLoop(plan) > 0) return "the output is not dense";
  const Loops outer = plan.loops.first(std::min(FindCut(plan) + 1, plan.loops.size()));
  const bool repeats = std::ranges::any_of(outer, [](const Loop& loop) {
    return loop.stride[kSrc] == 0 && loop.size * loop.stride[kDst] > kStagingBytes;
  });
  return repeats ? kAccept : "no large block is repeated";
}

void Replicate(const CpuDevice& device, const CopyPlan& plan, const std::byte* src,
               std::byte* dst) {
  const size_t cut_index = FindCut(plan);
  const bool cuts_run = cut_index == plan.loops.size();
  const Loop cut = cuts_run ? Loop{plan.run_bytes, {1, 1}} : plan.loops[cut_index];
  int64_t step = std::min(kStagingBytes / cut.stride[kDst], cut.size);
  if (step > kLineGrain && step < cut.size) step -= step % kLineGrain;

  Loop block_loops[kMaxRank];
  CopyPlan block{.run_bytes = step, .loops = {}};
  if (!cuts_run) {
    const Loops inner = plan.loops.subspan(cut_index);
    std::ranges::copy(inner, block_loops);
    block_loops[0].size = step;
    block = {.run_bytes = plan.run_bytes, .loops = {block_loops, inner.size()}};
  }

  // The loops over blocks, with the repeating ones innermost, so that equal blocks are neighbours.
  Loop order[kMaxRank + 1];
  size_t count = 0;
  size_t chunk_loop = 0;
  for (const bool repeating : {false, true}) {
    for (const Loop& loop : plan.loops.first(cut_index)) {
      if ((loop.stride[kSrc] == 0) == repeating) order[count++] = loop;
    }
    if ((cut.stride[kSrc] == 0) == repeating) {
      chunk_loop = count;
      order[count++] = {CeilDiv(cut.size, step),
                        {step * cut.stride[kSrc], step * cut.stride[kDst]}};
    }
  }
  const Loops blocks(order, count);

  int64_t distinct_blocks = 1;
  for (const Loop& loop : blocks) distinct_blocks *= loop.stride[kSrc] == 0 ? 1 : loop.size;
  const Copier build(Copier::FirstToAccept(device, block, distinct_blocks), device, block);
  const int64_t units_per_index = build.unit_count() / step;

  const MoveKernels& kernels = device.move();
  const bool stream = device.ShouldStream(TotalBytes(plan));
  const auto store = stream ? kernels.stream : kernels.copy;
  device.ParallelFor(IterationCount(blocks), {.bytes = 2 * step * cut.stride[kDst]},
                     [&](int64_t first, int64_t last) {
                       alignas(64) std::byte buffer[kStagingBytes];
                       int64_t built_from = 0;
                       int64_t built_indices = 0;
                       for (Odometer at(blocks, first); first < last; ++first, at.Next()) {
                         const int64_t indices =
                             std::min(step, cut.size - at.index(chunk_loop) * step);
                         if (at.offset(kSrc) != built_from || indices > built_indices) {
                           build(src + at.offset(kSrc), buffer, 0, indices * units_per_index);
                           built_from = at.offset(kSrc);
                           built_indices = indices;
                         }
                         store(buffer, dst + at.offset(kDst), indices * cut.stride[kDst]);
                       }
                       if (stream) kernels.fence();
                     });
}

}  // namespace opkiln::cpu
