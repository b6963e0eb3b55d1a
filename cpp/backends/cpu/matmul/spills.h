// Exact 8-bit products from an instruction that saturates.
//
// vpmaddubsw adds the products of two adjacent terms in 16 bits. For any A up to 255, that is exact
// if the two weights add up to at most 128 in size. Few trained weights fail that. Where a pair
// does, the second weights of that vector's pairs *spill*: they are zero in packed B, and their
// products are added afterwards.
#pragma once

#include <vector>

#include "backends/cpu/matmul/dot_product.h"

namespace opkiln::cpu {

// The share of the pairs of a [depth][filters] matrix that can saturate. An XOR with `flip` makes
// the weights signed.
double ShareThatSaturates(const uint8_t* weights, int64_t depth, int64_t filters, uint8_t flip);

class Spills {
 public:
  Spills() = default;
  // Takes them out of `packed`.
  Spills(const DotProduct& product, int64_t lanes, void* packed);

  // Completes the sums of a panel. `column` is its first, among all the padded ones.
  void AddTo(const NarrowKernels& simd, const DotBlock& block, int64_t column) const;

 private:
  std::vector<int64_t> starts_;  // In `words_`, for each vector of columns and for the end.
  std::vector<int32_t> words_;
  std::vector<int8_t> weights_;
};

}  // namespace opkiln::cpu
