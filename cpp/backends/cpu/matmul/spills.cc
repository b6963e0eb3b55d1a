#include "backends/cpu/matmul/spills.h"

namespace opkiln::cpu {
namespace {

bool CanSaturate(int8_t first, int8_t second) {
  return static_cast<uint16_t>(first + second + 128) > 256;
}

}  // namespace

double ShareThatSaturates(const uint8_t* weights, int64_t depth, int64_t filters, uint8_t flip) {
  int64_t count = 0;
  for (int64_t term = 1; term < depth; term += 2, weights += 2 * filters) {
    for (int64_t i = 0; i < filters; ++i) {
      count += CanSaturate(static_cast<int8_t>(weights[i] ^ flip),
                           static_cast<int8_t>(weights[filters + i] ^ flip))
                   ? 1
                   : 0;
    }
  }
  return count == 0 ? 0 : 2 * static_cast<double>(count) / static_cast<double>(depth * filters);
}

Spills::Spills(const DotProduct& product, int64_t lanes, void* packed) : starts_{0} {
  const int64_t size = 4 * lanes;
  product.ForEachPackedVector(packed, [&](std::byte* first, int64_t words, int64_t step) {
    for (int32_t word = 0; word < words; ++word) {
      auto* weights = reinterpret_cast<int8_t*>(first + word * step);
      uint8_t spills = 0;
      for (int64_t i = 0; i < size; i += 2)
        spills |= CanSaturate(weights[i], weights[i + 1]) ? 1 : 0;
      if (spills == 0) continue;
      words_.push_back(word);
      weights_.resize(weights_.size() + size);
      int8_t* spilled = &weights_[weights_.size() - size];
      for (int64_t i = 1; i < size; i += 2) std::swap(weights[i], spilled[i]);
    }
    starts_.push_back(std::ssize(words_));
  });
  weights_.shrink_to_fit();
}

void Spills::AddTo(const NarrowKernels& simd, const DotBlock& block, int64_t column) const {
  if (words_.empty()) return;
  const int64_t lanes = simd.saturating.lanes;
  const int64_t* starts = &starts_[column / lanes];
  for (int64_t v = 0; v < block.vectors; ++v) {
    if (starts[v] == starts[v + 1]) continue;
    simd.add_spills(block, {.vector = v,
                            .count = starts[v + 1] - starts[v],
                            .words = &words_[starts[v]],
                            .weights = &weights_[starts[v] * 4 * lanes]});
  }
}

}  // namespace opkiln::cpu
